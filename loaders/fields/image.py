"""The image, which is what the transform takes. A batch is a tensor (N, C, H, W)."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch

from loaders.fields.base import Kind
from loaders.fields.columns import Column, Room, check_shape, stack_samples
from loaders.pixels.drawn import Drawn, Several
from loaders.pixels.finish import Finish, Patch, Unfinished, erase
from loaders.pixels.pictures import Picture
from loaders.pixels.run import Target, finished, write
from loaders.read.memory import Bytes
from loaders.read.records import Record

_ALIGNMENT = 64


class MainImage(Kind):
    def value(self, record: Record) -> Picture:
        return record.picture()

    def column(self, room: Room) -> Column:
        return _Views(room)


class _Views(Column):
    """The batch of an image, or with `Views` a list of batches. They share the room's one block."""

    def __init__(self, room: Room) -> None:
        self._room, self._is_list = room, False
        self._views: list[_Images] = []

    def extend(self, values: Sequence[Any]) -> None:
        self._is_list = isinstance(values[0], Several)
        columns = list(zip(*values, strict=True)) if self._is_list else [values]
        if not self._views:
            self._start([column[0] for column in columns])
        targets = [view.take(column) for view, column in zip(self._views, columns, strict=True)]
        if drawn := [target for target in targets if target is not None]:
            write(*drawn)

    def stacked(self) -> Any:
        batches = [view.stacked() for view in self._views]
        self.is_unfinished = any(isinstance(batch, Unfinished) for batch in batches)
        return batches if self._is_list else batches[0]

    def _start(self, firsts: list[Any]) -> None:
        self._views = [_Images(first, self._room) for first in firsts]
        edges = [0, *accumulate(view.bytes + -view.bytes % _ALIGNMENT for view in self._views)]
        block = self._room.allocate(edges[-1]) if edges[-1] else None
        for view, start in zip(self._views, edges, strict=False):
            if block is not None and view.bytes:
                view.place_in(block[start : start + view.bytes])


class _Images:
    """Takes drawn images straight into the batch. From the first of another kind, the rest are stacked."""

    def __init__(self, first: Any, room: Room) -> None:
        self._written, self.bytes = 0, 0
        self._others: list[Any] = []
        self._patches: list[tuple[int, Patch]] = []
        self._finish = first.finish if isinstance(first, Drawn) else None
        if self._finish is not None:
            self._now = Finish() if room.finish_on_device else first.finish
            self._shape = (room.rows, 3, *first.size)
            self.bytes = math.prod(self._shape) * self._now.dtype.itemsize

    def place_in(self, block: Bytes) -> None:
        self._batch = torch.from_numpy(block).view(self._now.dtype).view(self._shape)

    def take(self, values: Sequence[Any]) -> Target | None:
        """What is still to be written."""
        finish = self._finish
        if self._others or not all(
            type(one) is Drawn and (one.finish is finish or one.finish == finish) for one in values
        ):
            self._others += map(finished, values)
            return None
        for size in dict.fromkeys([image.size for image in values]):
            check_shape(self._shape[1:], (3, *size))
        start, self._written = self._written, self._written + len(values)
        self._patches += [(row, patch) for row, one in enumerate(values, start) for patch in one.patches]
        return Target(values, self._now, self._batch[start : self._written])

    def stacked(self) -> Any:
        if self._finish is None or not self._written:
            return stack_samples(tuple(self._others))
        images = self._batch[: self._written]
        if self._finish.dtype != self._now.dtype:
            unfinished = Unfinished(images, self._finish, self._patches)
            if not self._others:
                return unfinished
            images = unfinished.finished()
        else:
            erase(images, self._patches)
        return stack_samples((*images, *self._others)) if self._others else images
