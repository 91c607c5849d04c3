"""Crops, resizes and flips, with torchvision's rules.

A step does not touch pixels. Given a size it draws an `Edit`, which can be applied to an image and to
its mask alike, and which tells the decoder which part it needs.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from random import Random
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from loaders.decode import Padded, Pixels
from loaders.jpeg import Box
from loaders.planes import Planes, write_planes
from loaders.resample import Filter, Resampler, resampler, unpadded


class Size(NamedTuple):
    height: int
    width: int


class Edit(NamedTuple):
    """Cut out a window, which is black where it overhangs; resize it; flip it."""

    top: int
    left: int
    window: Size
    size: Size
    interpolation: Filter = "bilinear"
    flip_axis: int | None = None

    @property
    def rows(self) -> int:
        """How many rows of the input, from the top, it reads."""
        return self.box.bottom

    @property
    def box(self) -> Box:
        """What it reads of the input. The bottom and the right may overhang."""
        top, left, (height, width) = self[:3]
        return Box(top if top > 0 else 0, left if left > 0 else 0, top + height, left + width)

    @property
    def resampler(self) -> Resampler | None:
        """What resizes the window, if anything must. It also flips left and right."""
        _, _, window, size, interpolation, axis = self
        return None if size == window else resampler(window, size, interpolation, mirror=axis == 1)

    def apply(self, pixels: Pixels) -> Pixels:
        return unpadded(self.apply_to_box(self.box.of(pixels)))

    def apply_to_box(self, part: Padded) -> Padded:
        """As `apply`, given the pixels of `box` alone, for a caller that can ignore a fourth channel."""
        pixels, axis = self._filled(part), self.flip_axis
        if resize := self.resampler:
            pixels, axis = resize.apply(pixels), None if axis == 1 else axis
        return pixels if axis is None else np.asarray(cv2.flip(pixels, axis))

    def apply_to_mask(self, mask: NDArray[Any]) -> NDArray[Any]:
        mask = self._filled(self.box.of(mask))
        for axis, (old, new) in enumerate(zip(self.window, self.size, strict=True)):
            if old != new:  # the value under each new pixel's centre
                mask = mask.take((2 * np.arange(new) + 1) * old // (2 * new), axis)
        return mask if self.flip_axis is None else np.flip(mask, self.flip_axis)

    def _filled(self, part: NDArray[Any]) -> NDArray[Any]:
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


Decoder = Callable[[Box, bool], Callable[[], Padded]]
"""Reads an image, and returns a function that decodes a box of it, padded if asked and if that is free."""


def decoded_already(pixels: Padded) -> Decoder:
    return lambda box, padded: partial(box.of, pixels)


class Edited:
    """An image that has been read, and the edits that it is to get. As little as they need is decoded."""

    def __init__(self, edits: Sequence[Edit], decoder: Decoder) -> None:
        first, resize = edits[0], edits[0].resampler
        self._decode = decoder(first.box, resize is not None and resize.wants_padding)
        self._edits, self.size = edits, edits[-1].size
        self._only_step = resize if len(edits) == 1 and first.flip_axis != 0 else None

    def pixels(self) -> Padded:
        return self._edited(self._decode())

    def write(self, out: Planes) -> None:
        """Write what `pixels` returns into planes."""
        part = self._decode()
        if self._only_step is not None and part.shape[:2] == self._edits[0].window:
            self._only_step.write(part, out)
        else:
            write_planes(self._edited(part), out)

    def _edited(self, part: Padded) -> Padded:
        first, *others = self._edits
        pixels = first.apply_to_box(part)
        for edit in others:
            pixels = edit.apply_to_box(edit.box.of(pixels))
        return pixels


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
