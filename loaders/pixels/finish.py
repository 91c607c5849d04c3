"""From bytes to the model's input: scaling, and the patches that are erased afterwards.

The kernel does the scaling as it writes float32. Everything here also runs on a GPU.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import torch

from prep.kernel import Scaling


@dataclass(frozen=True)
class Finish:
    """`(x / 255 - mean) / std`, or nothing for `torch.uint8`."""

    dtype: torch.dtype = torch.uint8
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)

    @cached_property
    def scaling(self) -> Scaling:
        mean, std = np.broadcast_to(self.mean, 3), np.broadcast_to(self.std, 3)
        return Scaling(tuple((1 / (255 * std)).tolist()), tuple((-mean / std).tolist()))

    def apply(
        self, images: torch.Tensor, memory_format: torch.memory_format = torch.contiguous_format
    ) -> torch.Tensor:
        """Finish an image or a batch, on whichever device it is."""
        if self.dtype == torch.uint8:
            return images
        out = torch.empty_like(images, dtype=self.dtype, memory_format=memory_format)
        self.write(images, out)
        return out

    def write(self, images: torch.Tensor, out: torch.Tensor) -> None:
        scales, biases = _on_device(self, images.device)
        if self.dtype == scales.dtype:
            out.copy_(images).mul_(scales).add_(biases)
        else:  # half precision rounds once, at the end
            out.copy_(images.to(scales.dtype).mul_(scales).add_(biases))


@lru_cache(maxsize=32)
def _on_device(finish: Finish, device: torch.device) -> tuple[torch.Tensor, ...]:
    dtype = torch.promote_types(finish.dtype, torch.float32)
    return torch.tensor(finish.scaling, dtype=dtype, device=device)[..., None, None].unbind()


class Patch(NamedTuple):
    """A rectangle of a finished image, and what takes its place."""

    top: int
    left: int
    height: int
    width: int
    values: torch.Tensor
    """They broadcast to (3, height, width). Being made by the workers, they are the same on any device."""


def erase(images: torch.Tensor, patches: Iterable[tuple[int, Patch]]) -> torch.Tensor:
    """In place. Each patch comes with its row of the batch."""
    for row, (top, left, height, width, values) in patches:
        images[row, :, top : top + height, left : left + width] = values
    return images


class Unfinished(NamedTuple):
    """A batch of uint8 images, and what they still need on the device."""

    images: torch.Tensor
    finish: Finish
    patches: list[tuple[int, Patch]]

    def finished(
        self, dtype: torch.dtype | None = None, memory_format: torch.memory_format = torch.contiguous_format
    ) -> torch.Tensor:
        finish = Finish(dtype or self.finish.dtype, self.finish.mean, self.finish.std)
        return erase(finish.apply(self.images, memory_format), self.patches)
