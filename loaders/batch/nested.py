"""Walking a batch of any make: lists, tuples, mappings, dataclasses and other objects that hold tensors."""

import copy
from collections import deque
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from dataclasses import fields, is_dataclass
from numbers import Number
from typing import Any

import numpy as np
import torch

_HOLD_NOTHING = (str, bytes, int, float, type(None), type, torch.Tensor)


def attributes(thing: object) -> dict[str, Any]:
    """What an object has in its `__dict__` and its slots."""
    try:
        state = object.__getstate__(thing)
    except TypeError:  # written in C
        return {}
    parts = state if isinstance(state, tuple) else (state,)
    return {name: value for part in parts if part for name, value in part.items()}


def tensors_in(data: Any, above: tuple[int, ...] = ()) -> Iterator[torch.Tensor]:
    if isinstance(data, torch.Tensor):
        yield data
    elif id(data) not in above:
        for part in _parts(data).values():
            yield from tensors_in(part, (*above, id(data)))


def map_tensors(
    function: Callable[[Any], Any], data: Any, method: str | None = None, above: tuple[int, ...] = ()
) -> Any:
    """The batch with a function applied to each tensor, and to each object that has this `method`."""
    if isinstance(data, torch.Tensor) or (method and callable(getattr(type(data), method, None))):
        return function(data)
    if id(data) in above:
        return data
    parts, above = _parts(data), (*above, id(data))
    changed = {
        key: mapped
        for key, part in parts.items()
        if type(part) is not str and (mapped := map_tensors(function, part, method, above)) is not part
    }
    return with_parts(data, changed) if changed else data


def with_parts(data: Any, changes: Mapping[Any, Any]) -> Any:
    """A copy with other values at these places, keys or attributes."""
    if isinstance(data, list | tuple | deque):
        return _rebuilt(data, [changes.get(at, item) for at, item in enumerate(data)])
    if isinstance(data, MutableMapping):
        copied = copy.copy(data)
        copied.update(changes)
        return copied
    if isinstance(data, Mapping):
        try:
            return type(data)({**data, **changes})  # type: ignore[call-arg]
        except TypeError:
            return {**data, **changes}
    copied = copy.copy(data)
    for name, value in changes.items():  # not `replace`, which would run __post_init__ on finished values
        object.__setattr__(copied, name, value)
    return copied


def _rebuilt(like: Any, items: list[Any]) -> Any:
    """The items in the same kind of list, tuple or named tuple."""
    return type(like)(*items) if hasattr(like, "_fields") else type(like)(items)


def _parts(data: Any) -> Mapping[Any, Any]:
    if isinstance(data, list | tuple | deque):
        return dict(enumerate(data))
    if isinstance(data, Mapping):
        return data
    return {} if isinstance(data, _HOLD_NOTHING) or callable(data) else attributes(data)


def without_rows(batch: Any, *, custom: bool) -> Any:
    """A batch of one sample, cut to none. `custom` says that the user's `collate_fn` made it."""
    if custom and type(batch) in (list, tuple) and len(batch) == 1:
        is_column = isinstance(batch[0], torch.Tensor | np.ndarray) and batch[0].shape[:1] == (1,)
        if not is_column:  # the list of samples itself
            return batch[:0]
    return _cut(batch)


def _cut(batch: Any) -> Any:
    if isinstance(batch, torch.Tensor | np.ndarray) and batch.ndim:
        return batch[:0]
    if isinstance(batch, MutableMapping):
        return {key: _cut_part(value) for key, value in batch.items()}
    if isinstance(batch, list | tuple):
        return _rebuilt(batch, list(map(_cut_part, batch)))
    if is_dataclass(batch):
        return with_parts(batch, {one.name: _cut_part(getattr(batch, one.name)) for one in fields(batch)})
    raise TypeError(
        f"This rank has no sample in the last step, and a {type(batch).__name__} cannot be cut to zero "
        "rows: have collate_fn return tensors in lists, dicts or dataclasses, or pass drop_last=True."
    )


def _cut_part(part: Any) -> Any:
    """Inside a batch, a list of one holds the sample's value, and a scalar describes the whole batch."""
    if isinstance(part, list | tuple) and len(part) == 1:
        return part[:0]
    if part is None or isinstance(part, Number | str) or getattr(part, "ndim", None) == 0:
        return part
    return _cut(part)
