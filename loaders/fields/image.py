"""The image, which is what the transform takes. A batch is a tensor (N, C, H, W)."""

import math
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import torch

from loaders.fields.base import Kind
from loaders.fields.columns import Column, Room, check_shape, stack_samples
from loaders.pixels.pictures import Picture
from loaders.pixels.run import Drawn, Finish, finished, write
from loaders.read.records import Record


class MainImage(Kind):
    def value(self, record: Record) -> Picture:
        return record.picture()

    def column(self, room: Room) -> Column:
        return _Images(room)


class Unfinished(NamedTuple):
    """A batch of uint8 images, and what they still need on the device."""

    images: torch.Tensor
    finish: Finish


class _Images(Column):
    """Runs drawn images straight into the batch. From the first that is anything else, they are stacked."""

    def __init__(self, room: Room) -> None:
        super().__init__(lambda values: stack_samples(tuple(values)))
        self._room, self._written = room, 0
        self._later: Finish | None = None

    def extend(self, values: Sequence[Any]) -> None:
        drawn = [] if self._values else list(takewhile(lambda image: isinstance(image, Drawn), values))
        if drawn:
            self._write(drawn)
        self._values += map(finished, values[len(drawn) :])

    def stacked(self) -> Any:
        if not self._written:
            return super().stacked()
        if self._values:  # a step of the user's changes the kind of only some images
            written = self._batch[: self._written]
            return self._stack([*(self._later.apply(written) if self._later else written), *self._values])
        return Unfinished(self._batch, self._later) if self._later else self._batch

    def _write(self, images: list[Drawn]) -> None:
        if not self._written:
            self._start(images[0])
        for image in images:
            check_shape(self._shape, (3, *image.size))
        write(images, self._now, self._batch[self._written : self._written + len(images)])
        self._written += len(images)

    def _start(self, first: Drawn) -> None:
        rows, allocate, finish_on_device = self._room
        is_put_off = finish_on_device and first.finish.dtype != torch.uint8
        self._now, self._later = (Finish(), first.finish) if is_put_off else (first.finish, None)
        self._shape, dtype = (3, *first.size), self._now.dtype
        block = allocate(rows * math.prod(self._shape) * dtype.itemsize)
        self._batch = torch.from_numpy(block).view(dtype).view(rows, *self._shape)
