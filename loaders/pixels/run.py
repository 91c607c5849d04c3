"""Handing drawn images to the kernel."""

from collections.abc import Sequence
from typing import Any

import torch

from loaders.pixels.drawn import Drawn
from loaders.pixels.finish import Finish, erase
from loaders.pixels.pictures import Pixels, from_planes
from prep import kernel


def write(images: Sequence[Drawn], finish: Finish, out: torch.Tensor) -> None:
    """Run the steps of images of one size into the rows of `out`, with this finish and no patches."""
    if finish.dtype not in (torch.uint8, torch.float32):
        planes = torch.empty_like(out, dtype=torch.uint8)
        write(images, Finish(), planes)
        for row in range(len(out)):  # one at a time, so that each stays in the CPU's cache
            finish.write(planes[row], out[row])
        return
    kernel.fill(
        out.numpy(),
        [image.picture.source for image in images],
        [image.steps for image in images],
        lambda row: images[row].picture.pixels(),
        finish.scaling if finish.dtype == torch.float32 else None,
    )


def pixels_of(image: Drawn) -> Pixels:
    """After its steps, and before its finish."""
    return from_planes(_alone(image, Finish())[0]) if image.steps else image.picture.pixels()


def finished(value: Any) -> Any:
    """A drawn image as a tensor of its own, and anything else as it is."""
    if not isinstance(value, Drawn):
        return value
    return erase(_alone(value, value.finish), [(0, patch) for patch in value.patches])[0]


def _alone(image: Drawn, finish: Finish) -> torch.Tensor:
    batch = torch.empty((1, 3, *image.size), dtype=finish.dtype, device="cpu")
    write([image], finish, batch)
    return batch
