"""Running what was drawn: decode, crop, resize, flip and normalise. `write` does it for a batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
import torch

from loaders.pixels.geometry import Edit
from loaders.pixels.pictures import Padded, Picture, Pixels
from loaders.pixels.resample import Planes, Resampler, resampler, unpadded, write_planes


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
        if self.dtype == torch.uint8:
            return images
        out = torch.empty_like(images, dtype=self.dtype, memory_format=memory_format)
        self.write(images, out)
        return out

    def write(self, images: torch.Tensor, out: torch.Tensor) -> None:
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


class Drawn:
    """A picture and all that is still to be done to it. As little is decoded as the first edit needs."""

    def __init__(self, picture: Picture, edits: Sequence[Edit], finish: Finish) -> None:
        self.edits, self.finish, self.size = edits, finish, edits[-1].size
        self._resamplers = list(map(_resampler, edits))
        resize = self._resamplers[0]
        self._decode = picture.decoder(edits[0].box, resize is not None and resize.wants_padding)

    def pixels(self) -> Pixels:
        """The edited image, without the finish."""
        return unpadded(self._edited(self._decode()))

    def write(self, out: Planes) -> None:
        """Write what `pixels` returns into planes."""
        part, first, resize = self._decode(), self.edits[0], self._resamplers[0]
        if resize and len(self.edits) == 1 and first.flip_axis != 0:
            resize.write(first.filled(part), out)
        else:
            write_planes(self._edited(part), out)

    def _edited(self, pixels: Padded) -> Padded:
        for number, (edit, resize) in enumerate(zip(self.edits, self._resamplers, strict=True)):
            pixels = edit.filled(edit.box.of(pixels) if number else pixels)
            if resize:
                pixels = resize.apply(pixels)
            if edit.flip_axis == 0 or (edit.flip_axis == 1 and not resize):
                pixels = np.asarray(cv2.flip(pixels, edit.flip_axis))
        return pixels


def _resampler(edit: Edit) -> Resampler | None:
    """What resizes the window, if anything must. It also flips left and right."""
    _, _, window, size, interpolation, axis = edit
    return None if size == window else resampler(window, size, interpolation, mirror=axis == 1)


def write(images: Sequence[Drawn], finish: Finish, out: torch.Tensor) -> None:
    """Run images of one size into the rows of `out`, finishing each while it is in the CPU's cache."""
    if finish.dtype == torch.uint8:
        for image, planes in zip(images, out.numpy(), strict=True):
            image.write(planes)
        return
    planes = np.empty(out.shape[1:], np.uint8)
    tensor = torch.from_numpy(planes)
    for number, image in enumerate(images):
        image.write(planes)
        finish.write(tensor, out[number])


def finished(value: Any) -> Any:
    """A drawn image as a tensor of its own, and anything else as it is."""
    if not isinstance(value, Drawn):
        return value
    planes = np.empty((3, *value.size), np.uint8)
    value.write(planes)
    return value.finish.apply(torch.from_numpy(planes))
