"""The two standard ImageNet transforms. `ShardDataset` fuses them with decoding."""

from dataclasses import dataclass
from typing import TypeGuard, overload

import numpy as np
import torch
from PIL import Image

from loaders.geometry import CenterCrop, Geometry, RandomFlip, RandomResizedCrop, Resize, Size
from loaders.pipeline import Finish, Pipeline
from loaders.seeding import draw_seed
from loaders.thin import ResizeAndCrop

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
_EVAL_CROP = 0.875


@dataclass(frozen=True)
class BuiltInTransform:
    size: int = 224
    dtype: torch.dtype = torch.float32

    def __post_init__(self) -> None:
        if not isinstance(self.size, int) or self.size < 1:
            raise ValueError(f"size must be a whole number of pixels, not {self.size!r}.")
        if self.dtype != torch.uint8 and not getattr(self.dtype, "is_floating_point", False):
            raise ValueError(f"dtype must be torch.uint8 or a torch float type, not {self.dtype}.")

    def _geometry(self) -> tuple[Geometry, ...]:
        raise NotImplementedError

    def next_seed(self) -> int:
        """The seed for a call outside `ShardLoader`."""
        return 0

    @property
    def resize_and_crop(self) -> ResizeAndCrop | None:
        return None

    @property
    def pipeline(self) -> Pipeline:
        finish = Finish(self.dtype, IMAGENET_MEAN, IMAGENET_STD)
        return Pipeline(self._geometry(), finish, summary=f"fused {self!r}")

    @overload
    def __call__(self, image: Image.Image) -> torch.Tensor: ...

    @overload
    def __call__(self, image: Image.Image, mask: Image.Image) -> tuple[torch.Tensor, torch.Tensor]: ...

    def __call__(self, image: Image.Image, mask: Image.Image | None = None) -> object:
        """Transform any PIL image, as at inference time, and its mask if given."""
        plan, image = self.resize_and_crop, image.convert("RGB")
        if plan and (trim := plan.trim(Size(image.height, image.width), self.next_seed)):
            image, mask = trim.of(image), None if mask is None else trim.of(mask)
        pixels, pipeline = np.array(image), self.pipeline
        size = Size(image.height, image.width)
        result, labels = pipeline.run(size, lambda _: pixels, mask, self.next_seed())
        return pipeline.finished(result) if mask is None else (pipeline.finished(result), labels)


class TrainTransform(BuiltInTransform):
    """Random resized crop, horizontal flip and ImageNet normalisation.

    `dtype=torch.uint8` leaves the pixels unnormalised.
    """

    def _geometry(self) -> tuple[Geometry, ...]:
        return RandomResizedCrop(Size(self.size, self.size)), RandomFlip(axis=1)

    def next_seed(self) -> int:
        return draw_seed()


class EvalTransform(BuiltInTransform):
    """Resize the shorter side to `size / 0.875`, centre crop and ImageNet normalisation.

    `dtype=torch.uint8` leaves the pixels unnormalised.
    """

    def _geometry(self) -> tuple[Geometry, ...]:
        return Resize(int(self.size / _EVAL_CROP)), CenterCrop(Size(self.size, self.size))

    @property
    def resize_and_crop(self) -> ResizeAndCrop:
        return ResizeAndCrop(int(self.size / _EVAL_CROP), self.size)


def is_built_in(transform: object) -> TypeGuard[BuiltInTransform]:
    """A subclass is not: it may do more than its pipeline says."""
    return type(transform) in (TrainTransform, EvalTransform)
