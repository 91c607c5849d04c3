"""Augmentations that are made of others, and the draws that all of them use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from loaders.pixels.drawn import Augmentation, Chance, Drawn
from prep.kernel.steps import Step

T = TypeVar("T")
Range = tuple[float, float]


def between(limits: Range, chance: Chance) -> float:
    return limits[0] + (limits[1] - limits[0]) * chance()


def pick(options: Sequence[T], chance: Chance) -> T:
    return options[int(chance() * len(options))]


@dataclass(frozen=True)
class Always:
    """A step that leaves the size as it is."""

    step: Step

    def draw(self, image: Drawn) -> None:
        image.steps.append(self.step)


@dataclass(frozen=True)
class InOrder:
    parts: tuple[Augmentation, ...]

    def draw(self, image: Drawn) -> None:
        for part in self.parts:
            part.draw(image)


@dataclass(frozen=True)
class Sometimes:
    probability: float
    part: Augmentation

    def draw(self, image: Drawn) -> None:
        if image.chance() < self.probability:
            self.part.draw(image)


@dataclass(frozen=True)
class AnyOf:
    """So many equally likely parts, which may repeat."""

    parts: tuple[Augmentation, ...]
    count: int = 1

    def draw(self, image: Drawn) -> None:
        for _ in range(self.count):
            pick(self.parts, image.chance).draw(image)


@dataclass(frozen=True)
class SomeOf:
    """So many different parts, each drawn by its weight from those that are left."""

    parts: tuple[Augmentation, ...]
    weights: tuple[float, ...]
    count: int = 1

    def draw(self, image: Drawn) -> None:
        # A race, in which each part takes a random time that its weight shortens.
        chance = image.chance
        times = [-math.log(1 - chance()) / weight if weight else math.inf for weight in self.weights]
        for number in sorted(range(len(times)), key=times.__getitem__)[: self.count]:
            self.parts[number].draw(image)
