"""What is to be done to one image, with every random choice made and no pixel touched."""

from collections.abc import Callable, Sequence
from functools import cached_property
from random import Random
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Resampling

from loaders.pixels.finish import Finish, Patch
from loaders.pixels.pictures import Picture, Size
from prep.kernel.steps import Crop, Flip, Resize, Step

Chance = Callable[[], float]
"""`Random.random`, the one method whose stream Python keeps across releases."""

Move = Crop | Resize | Flip
"""The steps that the fields on an image can follow."""


class CropOfCentres(Crop):
    """One that also drops the objects whose centres lie outside it."""


Boxes = Callable[[Sequence[Step]], NDArray[np.float32]]
"""The corners of an image's boxes after these steps."""


class Drawn:
    """A picture, and the steps, finish and patches that are still to come."""

    def __init__(self, picture: Picture, finish: Finish, seed: int, boxes: Boxes | None = None) -> None:
        self._boxes, self.done = boxes, list[Step]()
        self.picture, self.size, self.finish, self._seed = picture, picture.size, finish, seed
        self.steps: list[Step] = []
        self.patches: list[Patch] = []
        self.framing: Chance = Random(seed).random
        """For crops and flips alone, so that they stay the same whatever else a recipe does."""

    @cached_property
    def chance(self) -> Chance:
        """For all other choices."""
        return Random(self._seed | 2 << 64).random  # `seed_globals` takes 1 << 64

    def crop(self, crop: Crop) -> None:
        if crop[:4] != (0, 0, *self.size):
            self.steps.append(crop)
            self.size = Size(crop.height, crop.width)

    def resize(self, size: Size, filter: Resampling) -> None:
        if size != self.size:
            self.steps.append(Resize(size.height, size.width, filter))
            self.size = size

    def boxes(self) -> NDArray[np.float32]:
        if self._boxes is None:
            raise TypeError("The transform crops by boxes: add objects to the fields.")
        return self._boxes(self.done + self.steps)

    def go_on_from(self, picture: Picture) -> None:
        """The steps so far have been run."""
        self.done += self.steps
        self.picture, self.size, self.steps = picture, picture.size, []


class Several(list[Any]):
    """The views of one picture, any of which may be `Drawn`."""


class Augmentation(Protocol):
    def draw(self, image: Drawn) -> None:
        """Make the random choices, and add the steps that they call for."""
