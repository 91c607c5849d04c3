"""Crops, resizes and flips, with torchvision's rules."""

import math
from dataclasses import dataclass

from PIL.Image import Resampling

from loaders.pixels.augment.choices import Range, between, pick
from loaders.pixels.drawn import Chance, Drawn
from loaders.pixels.pictures import Size
from prep.kernel import steps
from prep.kernel.steps import Crop, Flip, Padding


def random_window(size: Size, scale: Range, ratio: Range, chance: Chance) -> tuple[int, int]:
    """A height and a width, which may not fit: a part of the area, with a width by height within `ratio`."""
    (least, most), narrowest, widest = scale, math.log(ratio[0]), math.log(ratio[1])
    area = size.height * size.width * (least + (most - least) * chance())
    shape = math.exp(narrowest + (widest - narrowest) * chance())
    return round(math.sqrt(area / shape)), round(math.sqrt(area * shape))


def anywhere(height: int, width: int, size: Size, chance: Chance) -> tuple[int, int]:
    """The top and the left of a window that fits."""
    return int(chance() * (size.height - height + 1)), int(chance() * (size.width - width + 1))


@dataclass(frozen=True)
class RandomResizedCrop:
    size: Size
    scale: Range = (0.08, 1.0)
    ratio: Range = (3 / 4, 4 / 3)
    filters: tuple[Resampling, ...] = (Resampling.BILINEAR,)
    """One of them is taken at random."""

    def draw(self, image: Drawn) -> None:
        image.crop(self._crop(image.size, image.framing))
        filters = self.filters
        image.resize(self.size, pick(filters, image.chance) if len(filters) > 1 else filters[0])

    def _crop(self, size: Size, chance: Chance) -> Crop:
        for _ in range(10):
            height, width = random_window(size, self.scale, self.ratio, chance)
            if 0 < height <= size.height and 0 < width <= size.width:
                return Crop(*anywhere(height, width, size, chance), height, width)
        # No draw fitted: take the largest central window of an allowed shape.
        height = max(1, min(size.height, round(size.width / min(self.ratio))))
        width = max(1, min(size.width, round(size.height * max(self.ratio))))
        return Crop((size.height - height) // 2, (size.width - width) // 2, height, width)


@dataclass(frozen=True)
class Resize:
    """To an exact size, or to a shorter side with the longer one at most `max_size`."""

    size: Size | int
    max_size: int | None = None
    filter: Resampling = Resampling.BILINEAR

    def draw(self, image: Drawn) -> None:
        image.resize(self._target(image.size), self.filter)

    def _target(self, size: Size) -> Size:
        if isinstance(self.size, Size):
            return self.size
        short, long = self.size, int(self.size * max(size) / min(size))
        if self.max_size is not None and long > self.max_size:
            short, long = max(1, int(self.max_size * short / long)), self.max_size
        return Size(long, short) if size.width <= size.height else Size(short, long)


@dataclass(frozen=True)
class ScaleJitter:
    """To fit `size`, times a random scale."""

    size: Size
    scale: Range
    filter: Resampling

    def draw(self, image: Drawn) -> None:
        fitting = min(want / have for want, have in zip(self.size, image.size, strict=True))
        image.resize(_scaled(image.size, fitting * between(self.scale, image.framing)), self.filter)


@dataclass(frozen=True)
class RandomShortestSize:
    sides: tuple[int, ...]
    longest: float
    filter: Resampling

    def draw(self, image: Drawn) -> None:
        scale = min(pick(self.sides, image.framing) / min(image.size), self.longest / max(image.size))
        image.resize(_scaled(image.size, scale), self.filter)


def _scaled(size: Size, scale: float) -> Size:
    return Size(max(1, int(size.height * scale)), max(1, int(size.width * scale)))


@dataclass(frozen=True)
class CenterCrop:
    size: Size

    def draw(self, image: Drawn) -> None:
        image.crop(self.window(image.size))

    def window(self, size: Size) -> Crop:
        top, left = (
            round((have - want) / 2) if have >= want else -((want - have) // 2)
            for have, want in zip(size, self.size, strict=True)
        )
        return Crop(top, left, *self.size)


@dataclass(frozen=True)
class Cover:
    """The largest central part of this shape, at this size."""

    size: Size

    def draw(self, image: Drawn) -> None:
        scale = min(have / want for have, want in zip(image.size, self.size, strict=True))
        CenterCrop(Size(*(max(1, round(side * scale)) for side in self.size))).draw(image)
        image.resize(self.size, Resampling.BICUBIC)


@dataclass(frozen=True)
class RandomCrop:
    size: Size
    margins: tuple[int, int, int, int] = (0, 0, 0, 0)
    """Of padding, at the left, top, right and bottom."""
    pad_if_needed: bool = False
    """What the image then still lacks is added on both sides."""
    padding: Padding = Padding.CONSTANT
    fill: steps.Colour = (0, 0, 0)

    def draw(self, image: Drawn) -> None:
        (left, top, right, bottom), (height, width) = self.margins, self.size
        padded = Size(top + image.size.height + bottom, left + image.size.width + right)
        down, across = max(height - padded.height, 0), max(width - padded.width, 0)
        if (down or across) and not self.pad_if_needed:
            raise ValueError(
                f"RandomCrop{tuple(self.size)} is larger than an image of {tuple(padded)}: "
                "resize first, or pass pad_if_needed=True."
            )
        room = Size(padded.height + 2 * down, padded.width + 2 * across)
        y, x = anywhere(height, width, room, image.framing)
        image.crop(Crop(y - top - down, x - left - across, height, width, self.padding, *self.fill))


@dataclass(frozen=True)
class RandomFlip:
    flip: Flip
    probability: float = 0.5

    def draw(self, image: Drawn) -> None:
        if image.framing() < self.probability:
            image.steps.append(self.flip)
