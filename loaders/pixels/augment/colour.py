"""Changes of colour and focus whose strength is random."""

from collections.abc import Callable
from dataclasses import dataclass

from loaders.pixels.augment.choices import Range, between
from loaders.pixels.drawn import Drawn
from prep.kernel.steps import Blur, Step


@dataclass(frozen=True)
class Jitter:
    """Each step with a number from its range, in a random order."""

    ranges: tuple[tuple[Callable[[float], Step], Range], ...]

    def draw(self, image: Drawn) -> None:
        chance, steps = image.chance, list[Step]()
        for step, limits in self.ranges:
            steps.insert(int(chance() * (len(steps) + 1)), step(between(limits, chance)))
        image.steps += steps


@dataclass(frozen=True)
class RandomBlur:
    down: int
    across: int
    sigma: Range

    def draw(self, image: Drawn) -> None:
        image.steps.append(Blur(self.down, self.across, between(self.sigma, image.chance)))
