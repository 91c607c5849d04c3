"""Crops, resizes and flips, with torchvision's rules.

A step does not touch pixels. Given a size it draws an `Edit`, which can be applied to an image and to
the fields that follow it, and which tells the decoder which part it needs.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from random import Random
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from loaders.pixels.jpeg import Box
from loaders.pixels.pictures import Size
from loaders.pixels.resample import Filter


class Edit(NamedTuple):
    """Cut out a window, which is black where it overhangs; resize it; flip it."""

    top: int
    left: int
    window: Size
    size: Size
    interpolation: Filter = "bilinear"
    flip_axis: int | None = None

    @property
    def box(self) -> Box:
        """What it reads of the input. The bottom and the right may overhang."""
        top, left, (height, width) = self[:3]
        return Box(top if top > 0 else 0, left if left > 0 else 0, top + height, left + width)

    def filled(self, part: NDArray[Any]) -> NDArray[Any]:
        """The window, given what the input has of `box`."""
        if part.shape[:2] == self.window:
            return part
        window = np.zeros((*self.window, *part.shape[2:]), part.dtype)
        window[max(-self.top, 0) :, max(-self.left, 0) :][: part.shape[0], : part.shape[1]] = part
        return window


class Geometry(Protocol):
    def draw(self, size: Size, rng: Random) -> Edit:
        """The edit for an input of this size.

        Only `rng.random()` is used: it is the one method whose stream Python keeps across releases.
        """


def draw_edits(steps: Iterable[Geometry], size: Size, rng: Random) -> list[Edit]:
    """What consecutive steps do, in as few edits as give the same picture. There is at least one."""
    edits: list[Edit] = []
    for step in steps:
        edit = step.draw(size, rng)
        at_most_flips = edit[:4] == (0, 0, size, size)
        if not at_most_flips:
            edits.append(edit)
        elif edit.flip_axis is not None:
            if edits and edits[-1].flip_axis is None:
                edit = Edit(*edits.pop()[:5], edit.flip_axis)
            edits.append(edit)
        size = edit.size
    return edits or [Edit(0, 0, size, size)]


def _anywhere(window: Size, size: Size, rng: Random) -> tuple[int, int]:
    top = int(rng.random() * (size.height - window.height + 1))
    return top, int(rng.random() * (size.width - window.width + 1))


@dataclass(frozen=True)
class RandomResizedCrop:
    size: Size
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    interpolation: Filter = "bilinear"

    def draw(self, size: Size, rng: Random) -> Edit:
        (least, most), narrowest, widest = self.scale, math.log(self.ratio[0]), math.log(self.ratio[1])
        for _ in range(10):
            area = size.height * size.width * (least + (most - least) * rng.random())
            ratio = math.exp(narrowest + (widest - narrowest) * rng.random())
            height, width = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < height <= size.height and 0 < width <= size.width:
                window = Size(height, width)
                return Edit(*_anywhere(window, size, rng), window, self.size, self.interpolation)
        # No draw fitted: take the largest central window of an allowed shape.
        window = Size(
            max(1, min(size.height, round(size.width / min(self.ratio)))),
            max(1, min(size.width, round(size.height * max(self.ratio)))),
        )
        top, left = (size.height - window.height) // 2, (size.width - window.width) // 2
        return Edit(top, left, window, self.size, self.interpolation)


@dataclass(frozen=True)
class Resize:
    """To an exact size, or to a shorter side with the longer one at most `max_size`."""

    size: Size | int
    max_size: int | None = None
    interpolation: Filter = "bilinear"

    def draw(self, size: Size, rng: Random) -> Edit:
        if isinstance(self.size, Size):
            return Edit(0, 0, size, self.size, self.interpolation)
        short, long = self.size, int(self.size * max(size) / min(size))
        if self.max_size is not None and long > self.max_size:
            short, long = max(1, int(self.max_size * short / long)), self.max_size
        target = Size(long, short) if size.width <= size.height else Size(short, long)
        return Edit(0, 0, size, target, self.interpolation)


@dataclass(frozen=True)
class CenterCrop:
    size: Size

    def draw(self, size: Size, rng: Random) -> Edit:
        top, left = (
            round((have - want) / 2) if have >= want else -((want - have) // 2)
            for have, want in zip(size, self.size, strict=True)
        )
        return Edit(top, left, self.size, self.size)


@dataclass(frozen=True)
class RandomCrop:
    size: Size

    def draw(self, size: Size, rng: Random) -> Edit:
        if size.height < self.size.height or size.width < self.size.width:
            raise ValueError(
                f"RandomCrop{tuple(self.size)} is larger than an image of {tuple(size)}: "
                "resize first, or pass pad_if_needed=True."
            )
        return Edit(*_anywhere(self.size, size, rng), self.size, self.size)


@dataclass(frozen=True)
class RandomFlip:
    axis: int
    probability: float = 0.5

    def draw(self, size: Size, rng: Random) -> Edit:
        flipped = rng.random() < self.probability
        return _flip(size, self.axis if flipped else None)


@lru_cache(maxsize=64)
def _flip(size: Size, axis: int | None) -> Edit:
    return Edit(0, 0, size, size, flip_axis=axis)
