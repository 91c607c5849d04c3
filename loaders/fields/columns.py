"""Gathering values into a batch."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from loaders.read.memory import Bytes


class Room(NamedTuple):
    """What a batch offers to a field that writes its values in place."""

    rows: int
    allocate: Callable[[int], Bytes]
    """Memory that reaches the training process without a copy. There is one such block to a batch."""
    finish_on_device: bool


class Column:
    """Takes a batch's values a few at a time, and stacks them when all have come."""

    def __init__(self, stack: Callable[[list[Any]], Any]) -> None:
        self._stack = stack
        self._values: list[Any] = []

    def extend(self, values: Sequence[Any]) -> None:
        self._values += values

    def stacked(self) -> Any:
        return self._stack(self._values)


def stack_samples(samples: Sequence[Any]) -> Any:
    """torch's `default_collate`, except that in a worker it takes no room in /dev/shm."""
    return collate(samples, collate_fn_map={**default_collate_fn_map, torch.Tensor: _stack})


def _stack(tensors: Sequence[torch.Tensor], **_: Any) -> torch.Tensor:
    for tensor in tensors:
        check_shape(tensors[0].shape, tensor.shape)
    return torch.stack(tuple(tensors))


def check_shape(first: tuple[int, ...], other: tuple[int, ...]) -> None:
    if first != other:
        raise ValueError(
            f"A batch holds the shapes {tuple(first)} and {tuple(other)}: crop or resize to one size in the "
            "transform, or pass collate_fn=loaders.pad_collate."
        )
