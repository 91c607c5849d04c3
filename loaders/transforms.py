"""The two standard ImageNet transforms. `ShardDataset` fuses them with decoding."""

from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np
import torch
from PIL import Image

from loaders.fields.base import IMAGE
from loaders.fields.mask import MASK
from loaders.fields.together import Together
from loaders.order.seeding import draw_seed
from loaders.pixels.augment.geometry import CenterCrop, RandomFlip, RandomResizedCrop, Resize
from loaders.pixels.drawn import Augmentation
from loaders.pixels.finish import Finish
from loaders.pixels.pictures import Decoded, Size
from loaders.pixels.pipeline import BuiltIn, Pipeline
from loaders.pixels.run import finished
from loaders.pixels.thin import ResizeAndCrop
from prep.kernel.steps import Flip

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
_EVAL_CROP = 0.875


@dataclass(frozen=True)
class _Standard(BuiltIn):
    size: int = 224
    dtype: torch.dtype = torch.float32

    def __post_init__(self) -> None:
        if not isinstance(self.size, int) or self.size < 1:
            raise ValueError(f"size must be a whole number of pixels, not {self.size!r}.")
        if self.dtype != torch.uint8 and not getattr(self.dtype, "is_floating_point", False):
            raise ValueError(f"dtype must be torch.uint8 or a torch float type, not {self.dtype}.")

    def _pipeline(self, *steps: Augmentation) -> Pipeline:
        return Pipeline(steps, Finish(self.dtype, IMAGENET_MEAN, IMAGENET_STD), summary=f"fused {self!r}")

    @overload
    def __call__(self, image: Image.Image) -> torch.Tensor: ...

    @overload
    def __call__(self, image: Image.Image, mask: Image.Image) -> tuple[torch.Tensor, torch.Tensor]: ...

    def __call__(self, image: Image.Image, mask: Image.Image | None = None) -> object:
        """Transform any PIL image, as at inference time, and its mask if given."""
        values: dict[str, Any] = {IMAGE: Decoded(np.array(image.convert("RGB"))), MASK.name: mask}
        Together(self, self.pipeline, [] if mask is None else [MASK]).apply(values, self.next_seed())
        return finished(values[IMAGE]) if mask is None else (finished(values[IMAGE]), values[MASK.name])


class TrainTransform(_Standard):
    """Random resized crop, horizontal flip and ImageNet normalisation.

    `dtype=torch.uint8` leaves the pixels unnormalised.
    """

    @property
    def pipeline(self) -> Pipeline:
        return self._pipeline(
            RandomResizedCrop(Size(self.size, self.size)), RandomFlip(Flip(is_horizontal=True))
        )

    def next_seed(self) -> int:
        return draw_seed()


class EvalTransform(_Standard):
    """Resize the shorter side to `size / 0.875`, centre crop and ImageNet normalisation.

    `dtype=torch.uint8` leaves the pixels unnormalised.
    """

    @property
    def pipeline(self) -> Pipeline:
        side, size = int(self.size / _EVAL_CROP), self.size
        pipeline = self._pipeline(Resize(side), CenterCrop(Size(size, size)))
        return replace(pipeline, resize_and_crop=ResizeAndCrop(side, size))
