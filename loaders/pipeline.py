"""A transform in the form that runs fast.

    stored bytes -> stages, on uint8 pixels -> finish: to a tensor, normalised -> the steps after

A stage is a piece of geometry or a run of the user's own steps. The first one decides how much of the
image is decoded. The finish can be put off, so that it writes straight into the batch or runs on the
GPU.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from random import Random
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from loaders.decode import Padded, Pixels
from loaders.geometry import Decoder, Edited, Geometry, Size, decoded_already, draw_edits
from loaders.jpeg import Box
from loaders.planes import Planes, to_planes, write_planes
from loaders.resample import unpadded

Transform = Callable[..., Any]


@dataclass(frozen=True)
class Finish:
    """From uint8 to the model's input: `(x / 255 - mean) / std`, or nothing for `torch.uint8`."""

    dtype: torch.dtype = torch.uint8
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)

    def apply(
        self, images: torch.Tensor, memory_format: torch.memory_format = torch.contiguous_format
    ) -> torch.Tensor:
        """Finish an image or a batch, on whichever device it is."""
        out = torch.empty_like(images, dtype=self.dtype, memory_format=memory_format)
        self.write(images, out)
        return out

    def write(self, images: torch.Tensor, out: torch.Tensor) -> None:
        if self.dtype == torch.uint8:
            out.copy_(images)
            return
        gain, bias = _gain_and_bias(self, images.device)
        if self.dtype == gain.dtype:
            out.copy_(images).mul_(gain).add_(bias)
        else:  # half precision rounds once, at the end
            out.copy_(images.to(gain.dtype).mul_(gain).add_(bias))


@lru_cache(maxsize=32)
def _gain_and_bias(finish: Finish, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    mean, std = np.reshape(finish.mean, (-1, 1, 1)), np.reshape(finish.std, (-1, 1, 1))
    dtype = torch.promote_types(finish.dtype, torch.float32)
    return (
        torch.tensor(1 / (255 * std), dtype=dtype, device=device),
        torch.tensor(-mean / std, dtype=dtype, device=device),
    )


def mask_tensor(mask: Image.Image | NDArray[Any]) -> torch.Tensor:
    """Class ids as losses take them: int64 (H, W), or (3, H, W) for a mask in colours."""
    values = np.asarray(mask)
    if values.ndim == 3:
        values = values.transpose(2, 0, 1)
    return torch.from_numpy(np.array(values, np.int64, order="C"))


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
        if (
            type(image) is self.tensor_type
            and isinstance(image, torch.Tensor)
            and image.dtype == torch.uint8
            and image.shape[:-2] == (3,)
        ):
            return image, np.asarray(cv2.merge(list(image.contiguous().numpy())))
        return image, None


class Unfinished(NamedTuple):
    """Pixels that lack only the pipeline's finish."""

    pixels: Padded

    @property
    def size(self) -> Size:
        return Size(*self.pixels.shape[:2])

    def write(self, out: Planes) -> None:
        write_planes(self.pixels, out)


@dataclass(frozen=True)
class Pipeline:
    stages: tuple[Geometry | UserSteps, ...]
    finish: Finish
    after: tuple[Transform, ...] = ()
    summary: str = ""

    @property
    def runs_user_code(self) -> bool:
        return bool(self.after) or any(isinstance(stage, UserSteps) for stage in self.stages)

    @cached_property
    def _runs(self) -> list[list[Geometry] | UserSteps]:
        """The stages, with consecutive geometry taken together."""
        runs: list[list[Geometry] | UserSteps] = []
        for stage in self.stages:
            if isinstance(stage, UserSteps):
                runs.append(stage)
            elif runs and isinstance(runs[-1], list):
                runs[-1].append(stage)
            else:
                runs.append([stage])
        return runs

    @property
    def geometry(self) -> list[Geometry]:
        return [stage for stage in self.stages if not isinstance(stage, UserSteps)]

    @property
    def shorter_side(self) -> int | None:
        """The size that the first crop or resize asks of a stored image."""
        sizes = (getattr(stage, "size", None) for stage in self.stages)
        wanted: Size | int | None = next(filter(None, sizes), None)
        return min(wanted) if isinstance(wanted, Size) else wanted

    def run(
        self, size: Size, read: Callable[[int], Pixels], mask: Image.Image | None, seed: int
    ) -> tuple[Any, torch.Tensor | None]:
        """Transform the image whose top rows `read` returns. It may come back `Unfinished`."""
        return self.decode_and_run(size, decoded_already(read(size.height)), mask, seed)

    def decode_and_run(
        self, size: Size, decoder: Decoder, mask: Image.Image | None, seed: int
    ) -> tuple[Any, torch.Tensor | None]:
        """As `run`, decoding only what the first stage needs."""
        rng = Random(seed)
        labels = None if mask is None else np.asarray(mask)
        for stage in self._runs:
            if isinstance(stage, UserSteps):
                image, pixels = stage.run(unpadded(decoder(Box(0, 0, *size), False)()))
                if pixels is None:
                    image = run_steps(stage.following, image)
                    break
            else:
                edits = draw_edits(stage, size, rng)
                pixels = Edited(edits, decoder).pixels()
                for edit in edits:
                    labels = None if labels is None else edit.apply_to_mask(labels)
            size, decoder = Size(*pixels.shape[:2]), decoded_already(pixels)
        else:
            image = Unfinished(decoder(Box(0, 0, *size), False)())
            if self.after:
                image = run_steps(self.after, self.finished(image))
        return image, None if labels is None else mask_tensor(labels)

    def finished(self, image: Any) -> Any:
        if not isinstance(image, Unfinished):
            return image
        planes = to_planes(image.pixels)
        return planes if self.finish.dtype == torch.uint8 else self.finish.apply(planes)
