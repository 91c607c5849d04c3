"""The augmentations of SSD, which torchvision's recipes for detection use."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from loaders.pixels.augment.choices import Range, between, pick
from loaders.pixels.drawn import CropOfCentres, Drawn
from loaders.pixels.pictures import Size
from prep.kernel.steps import Brightness, Colour, Contrast, Crop, Padding, Permute, Saturation, Step

_PERMUTATIONS = [Permute(*order) for order in permutations(range(3))]


@dataclass(frozen=True)
class PhotometricDistort:
    probability: float
    brightness: Range
    contrast: Range
    saturation: Range
    hue: Range
    turn: Callable[[float], Step]

    def draw(self, image: Drawn) -> None:
        chance = image.chance
        ranges: list[tuple[Callable[[float], Step], Range]] = [
            (Brightness, self.brightness),
            (Saturation, self.saturation),
            (self.turn, self.hue),
        ]
        ranges.insert(pick((1, 3), chance), (Contrast, self.contrast))
        image.steps += [
            step(between(limits, chance)) for step, limits in ranges if chance() < self.probability
        ]
        if chance() < self.probability:
            image.steps.append(pick(_PERMUTATIONS, chance))


@dataclass(frozen=True)
class ZoomOut:
    """Lay the image anywhere on a larger canvas."""

    scale: Range
    fill: Colour

    def draw(self, image: Drawn) -> None:
        scale = between(self.scale, image.framing)
        canvas = Size(*(int(side * scale) for side in image.size))
        top, left = (int((new - old) * image.framing()) for new, old in zip(canvas, image.size, strict=True))
        image.crop(Crop(-top, -left, *canvas, Padding.CONSTANT, *self.fill))


@dataclass(frozen=True)
class OverlapCrop:
    """A crop that holds the centre of some box, and overlaps one of those by a share that is drawn first."""

    scale: Range
    ratio: Range
    overlaps: tuple[float, ...]
    """Intersection over union. 1 stands for no crop."""
    trials: int

    def draw(self, image: Drawn) -> None:
        boxes, chance, size = image.boxes(), image.framing, image.size
        centres, areas = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]).prod(1)
        while len(boxes) and (least := pick(self.overlaps, chance)) < 1:
            for _ in range(self.trials):
                height, width = (int(side * between(self.scale, chance)) for side in size)
                if not (height and width and self.ratio[0] <= width / height <= self.ratio[1]):
                    continue
                top, left = int((size.height - height) * chance()), int((size.width - width) * chance())
                first, last = np.array([[left, top], [left + width, top + height]])
                is_inside = ((first < centres) & (centres < last)).all(1)
                shared = (np.minimum(boxes[:, 2:], last) - np.maximum(boxes[:, :2], first)).prod(1)
                if (is_inside & (shared >= least * (areas + height * width - shared))).any():
                    image.crop(CropOfCentres(top, left, height, width))
                    return
