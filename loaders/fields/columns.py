"""Gathering values into a batch."""

import copy
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import default_collate

from loaders.read.memory import Bytes


class Room(NamedTuple):
    """What a batch offers to a field that writes its values in place."""

    rows: int
    allocate: Callable[[int], Bytes]
    """Memory that reaches the training process without a copy. There is one such block to a batch."""
    finish_on_device: bool


class Column:
    """Takes a batch's values a few at a time, and stacks them when all have come."""

    is_unfinished = False
    """Whether what it has stacked still needs work on the device."""

    def __init__(self, stack: Callable[[list[Any]], Any]) -> None:
        self._stack = stack
        self._values: list[Any] = []

    def extend(self, values: Sequence[Any]) -> None:
        self._values += values

    def stacked(self) -> Any:
        return self._stack(self._values)


def stack_samples(samples: Sequence[Any]) -> Any:
    """torch's `default_collate`, but for the tensors, which that would stack into /dev/shm in a worker."""
    first = samples[0]
    if isinstance(first, torch.Tensor) or (isinstance(first, np.ndarray) and first.dtype.kind in "biufc"):
        for sample in samples:
            check_shape(first.shape, sample.shape)
        return torch.stack(list(map(torch.as_tensor, samples)))
    if isinstance(first, MutableMapping):
        batch = copy.copy(first)
        batch.update({key: stack_samples([sample[key] for sample in samples]) for key in first})
        return batch
    if isinstance(first, list | tuple):
        if any(len(sample) != len(first) for sample in samples):
            raise ValueError("The lists in a batch differ in length: pass a collate_fn that pads them.")
        columns = [stack_samples(column) for column in zip(*samples, strict=True)]
        if isinstance(first, list):
            batch_of_lists = copy.copy(first)
            batch_of_lists[:] = columns
            return batch_of_lists
        return type(first)(*columns) if hasattr(first, "_fields") else columns
    return default_collate(samples)  # type: ignore[arg-type]


def check_shape(first: tuple[int, ...], other: tuple[int, ...]) -> None:
    if first != other:
        raise ValueError(
            f"A batch holds the shapes {tuple(first)} and {tuple(other)}: crop or resize to one size in the "
            "transform, or pass collate_fn=loaders.pad_collate."
        )
