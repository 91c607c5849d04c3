"""A transform in the form that runs fast.

    picture -> steps, on uint8 pixels -> finish: to a tensor, normalised, erased -> the user's last steps

A step is an augmentation or a run of the user's own. Augmentations are only drawn, and are run when the
pixels are needed: by the user's steps, or else at last by the batch that they are written into.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image

from loaders.pixels.drawn import Augmentation, Boxes, Drawn
from loaders.pixels.finish import Finish
from loaders.pixels.pictures import Decoded, Picture, Pixels, Size, from_planes, to_planes
from loaders.pixels.run import finished, pixels_of
from loaders.pixels.thin import ResizeAndCrop
from prep.kernel.steps import Step

Transform = Callable[..., Any]


def run_steps(steps: Iterable[Transform], image: Any) -> Any:
    for step in steps:
        image = step(image)
    return image


@dataclass(frozen=True)
class UserSteps:
    """Steps that run as they are, on the kind of image that they would get without fusion."""

    steps: tuple[Transform, ...]
    tensor_type: type | None
    """None for a PIL image."""
    following: tuple[Transform, ...]
    """The rest of the original transform, in case the result is no longer RGB bytes."""

    def run(self, pixels: Pixels) -> tuple[Any, Pixels | None]:
        """The steps' result, and its pixels if it is still the same kind of image."""
        if self.tensor_type is None:
            image = run_steps(self.steps, Image.fromarray(pixels))
            is_rgb = isinstance(image, Image.Image) and image.mode == "RGB"
            return image, np.array(image) if is_rgb else None
        image = run_steps(self.steps, to_planes(pixels).as_subclass(self.tensor_type))
        if isinstance(image, torch.Tensor) and image.dtype == torch.uint8 and image.shape[:-2] == (3,):
            return image, from_planes(image)
        return image, None


@dataclass(frozen=True)
class Pipeline:
    steps: tuple[Augmentation | UserSteps, ...]
    finish: Finish
    after: tuple[Transform, ...] = ()
    summary: str = ""
    resize_and_crop: ResizeAndCrop | None = None
    """If the transform states it."""

    @property
    def user_steps(self) -> list[Transform]:
        runs = [step.steps for step in self.steps if isinstance(step, UserSteps)]
        return [step for run in (*runs, self.after) for step in run]

    @property
    def shorter_side(self) -> int | None:
        """The size that the first crop or resize asks of a stored image."""
        sizes = (getattr(step, "size", None) for step in self.steps)
        wanted: Size | int | None = next(filter(None, sizes), None)
        return min(wanted) if isinstance(wanted, Size) else wanted

    def draw(
        self, picture: Picture, seed: int, first: Augmentation | None = None, boxes: Boxes | None = None
    ) -> tuple[Any, list[Step] | None]:
        """The image, still `Drawn` if the user's steps allow, and all the steps that were drawn for it.

        Those are None if a step of the user's changed its kind, so that the rest had to run as given.
        """
        image = Drawn(picture, self.finish, seed, boxes)
        for step in (first, *self.steps) if first else self.steps:
            if not isinstance(step, UserSteps):
                step.draw(image)
                continue
            result, pixels = step.run(pixels_of(image))
            if pixels is None:
                return run_steps(step.following, result), None
            image.go_on_from(Decoded(pixels))
        return run_steps(self.after, finished(image)) if self.after else image, image.done + image.steps


class BuiltIn(ABC):
    """A transform that states its own pipeline."""

    @property
    @abstractmethod
    def pipeline(self) -> Pipeline: ...

    def next_seed(self) -> int:
        """The seed for a call outside `ShardLoader`."""
        return 0
