"""The image, which is what the transform takes. A batch is a tensor (N, C, H, W)."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from loaders.fields.base import Kind
from loaders.fields.columns import Column, Room, check_shape, stack_samples
from loaders.pixels.drawn import Drawn
from loaders.pixels.finish import Finish, Patch, Unfinished, erase
from loaders.pixels.pictures import Picture
from loaders.pixels.run import finished, write
from loaders.read.records import Record


class MainImage(Kind):
    def value(self, record: Record) -> Picture:
        return record.picture()

    def column(self, room: Room) -> Column:
        return _Images(room)


class _Images(Column):
    """Runs drawn images straight into the batch. Once any other value has come, the rest are stacked."""

    def __init__(self, room: Room) -> None:
        super().__init__(lambda values: stack_samples(tuple(values)))
        self._room, self._written = room, 0
        self._later: Finish | None = None
        self._patches: list[tuple[int, Patch]] = []

    def extend(self, values: Sequence[Any]) -> None:
        if self._values or set(map(type, values)) != {Drawn}:
            super().extend(list(map(finished, values)))
            return
        if not self._written:
            self._start(values[0])
        for size in dict.fromkeys([image.size for image in values]):
            check_shape(self._shape, (3, *size))
        write(values, self._now, self._batch[self._written : self._written + len(values)])
        rows = enumerate(values, self._written)
        self._patches += [(row, patch) for row, image in rows for patch in image.patches]
        self._written += len(values)

    def stacked(self) -> Any:
        if not self._written:
            return super().stacked()
        if self._later and not self._values:
            return Unfinished(self._batch, self._later, self._patches)
        written = self._batch[: self._written]
        images = erase(self._later.apply(written) if self._later else written, self._patches)
        # There are other values if a step of the user's changes the kind of only some images.
        return self._stack([*images, *self._values]) if self._values else images

    def _start(self, first: Drawn) -> None:
        rows, allocate, finish_on_device = self._room
        is_put_off = finish_on_device and first.finish.dtype != torch.uint8
        self._now, self._later = (Finish(), first.finish) if is_put_off else (first.finish, None)
        self._shape, dtype = (3, *first.size), self._now.dtype
        block = allocate(rows * math.prod(self._shape) * dtype.itemsize)
        self._batch = torch.from_numpy(block).view(dtype).view(rows, *self._shape)
