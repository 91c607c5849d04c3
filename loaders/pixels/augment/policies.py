"""The operations that AutoAugment, RandAugment and TrivialAugment choose from.

An operation is an effect, and a way to draw its amount. torchvision and timm differ only in the amounts.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from PIL.Image import Resampling

from loaders.pixels.augment.choices import pick
from loaders.pixels.drawn import Drawn
from loaders.pixels.pictures import Size
from prep.kernel.steps import Affine, Colour, Posterise, Step

Matrix = tuple[float, float, float, float, float, float]


class Effect(Protocol):
    def __call__(self, amount: float, image: Drawn, /) -> Step: ...


@dataclass(frozen=True)
class Operation:
    effect: Effect
    amount: Callable[[Drawn], float]

    def draw(self, image: Drawn) -> None:
        image.steps.append(self.effect(self.amount(image), image))


@dataclass(frozen=True)
class Plain:
    """An effect that needs nothing but its amount."""

    step: Callable[[float], Step]

    def __call__(self, amount: float, image: Drawn) -> Step:
        return self.step(amount)


@dataclass(frozen=True)
class Warp:
    matrix: Callable[[float, Size], Matrix]
    filters: tuple[Resampling, ...]
    """One of them is taken at random."""
    fill: Colour

    def __call__(self, amount: float, image: Drawn) -> Step:
        return Affine(*self.matrix(amount, image.size), pick(self.filters, image.chance), *self.fill)


def shear_x(slope: float, size: Size) -> Matrix:
    return 1, slope, 0, 0, 1, 0


def shear_y(slope: float, size: Size) -> Matrix:
    return 1, 0, 0, slope, 1, 0


def shift_x(pixels: float, size: Size) -> Matrix:
    return 1, 0, pixels, 0, 1, 0


def shift_y(pixels: float, size: Size) -> Matrix:
    return 1, 0, 0, 0, 1, pixels


def rotate(degrees: float, size: Size) -> Matrix:
    """Against the clock, about the centre."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    x, y = size.width / 2, size.height / 2
    return cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y


def posterise(bits: float) -> Step:
    return Posterise(min(int(bits), 8))


def either_way(amount: float, image: Drawn) -> float:
    return amount if image.chance() < 0.5 else -amount
