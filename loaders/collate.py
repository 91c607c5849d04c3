"""Putting samples together as a batch, and cutting one to no rows."""

from collections.abc import MutableMapping, Sequence
from dataclasses import fields, is_dataclass
from numbers import Number
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from loaders.nested import rebuilt, with_parts
from loaders.pipeline import mask_tensor
from loaders.planes import to_planes

IGNORE_INDEX = -100  # what torch's losses skip by default


def mixed_sizes(first: Sequence[int], other: Sequence[int]) -> ValueError:
    return ValueError(
        f"A batch holds the shapes {tuple(first)} and {tuple(other)}: crop or resize to one size in the "
        "transform, or pass collate_fn=loaders.pad_collate."
    )


def _stack(tensors: Sequence[torch.Tensor], **_: Any) -> torch.Tensor:
    for tensor in tensors:
        if tensor.shape != tensors[0].shape:
            raise mixed_sizes(tensors[0].shape, tensor.shape)
    return torch.stack(tuple(tensors))


def stack_samples(samples: Sequence[Any]) -> Any:
    """torch's `default_collate`, except that in a worker it takes no room in /dev/shm."""
    return collate(samples, collate_fn_map={**default_collate_fn_map, torch.Tensor: _stack})


def stack_field(name: str, values: Sequence[Any]) -> Any:
    # Metadata has nulls and lists of any length, which do not stack.
    return list(values) if name == "meta" else stack_samples(values)


def pad_collate(
    samples: Sequence[Sequence[Any]],
    *,
    fill: float = 0,
    mask_fill: int = IGNORE_INDEX,
    multiple: int = 1,
    with_sizes: bool = False,
) -> list[Any]:
    """A `collate_fn` that pads images and masks, below and to the right, to the batch's largest.

    Set the options with `functools.partial`.

    Args:
        fill: The padding of images.
        mask_fill: The padding of masks, which are the int64 tensors.
        multiple: Round height and width up to a multiple of this, such as a model's stride.
        with_sizes: Append an (N, 2) tensor of each image's height and width before padding.
    """
    batch: list[Any] = []
    sizes: list[torch.Size] = []
    for column in zip(*samples, strict=True):
        values: Sequence[Any] = column
        if isinstance(values[0], Image.Image):
            is_mask = bool(sizes) or values[0].mode != "RGB"
            values = [mask_tensor(image) if is_mask else to_planes(np.asarray(image)) for image in values]
        if isinstance(values[0], torch.Tensor) and values[0].ndim >= 2:
            sizes = sizes or [value.shape[-2:] for value in values]
            batch.append(_padded(values, mask_fill if values[0].dtype == torch.int64 else fill, multiple))
        else:
            batch.append(list(values) if isinstance(values[0], dict) else stack_samples(values))
    return [*batch, torch.tensor(sizes)] if with_sizes else batch


def _padded(tensors: Sequence[torch.Tensor], fill: float, multiple: int) -> torch.Tensor:
    largest = [max(tensor.shape[axis] for tensor in tensors) for axis in (-2, -1)]
    shape = (len(tensors), *tensors[0].shape[:-2], *(side + -side % multiple for side in largest))
    batch = torch.full(shape, fill, dtype=tensors[0].dtype)
    for row, tensor in zip(batch, tensors, strict=True):
        row[..., : tensor.shape[-2], : tensor.shape[-1]] = tensor
    return batch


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
        return rebuilt(batch, list(map(_cut_part, batch)))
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
