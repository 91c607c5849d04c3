"""Antialiased resizing, by the fastest route that stays within a level or two of Pillow.

Enlarging cannot alias, so OpenCV's plain bilinear filter does it. Shrinking takes torch's separable filter,
which runs along the rows and then down them. Down the rows, one SIMD instruction weighs 32 bytes alike;
along them every pixel has weights of its own, which costs several times as much, and more than transposing.
So both passes are made to run down, with the same result:

    (h, w, 3)  transpose  (w, 3, h)  filter  (W, 3, h)  transpose  (h, W, 3)  filter  (H, W, 3)
                                                    or  transpose  (3, h, W)  filter  (3, H, W)

The second ending gives planes at no cost, and writes them straight into the batch.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from loaders.pixels.pictures import Padded, Pixels

Filter = str | Image.Resampling
"""One of torch's antialiased modes, or one of Pillow's filters."""

Planes = NDArray[np.uint8]
"""RGB by height by width, contiguous."""

_Size = tuple[int, int]
_Rows = NDArray[np.uint8]
"""A matrix of bytes."""

# These builds warp with Intel's IPP, which beats `cv2.resize`. The others are slower, and the older coarser.
_WARPS_FAST = tuple(map(int, cv2.__version__.split(".")[:2])) >= (5, 1) and cv2.ipp.useIPP()
_LONGEST_WARP = 4096
_WARP_FLAGS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
# What `interpolate(antialias=True)` calls, after checks that take as long as the filter itself.
_FILTERS: dict[str, Callable[..., torch.Tensor]] = {
    "bilinear": torch._C._nn._upsample_bilinear2d_aa,
    "bicubic": torch._C._nn._upsample_bicubic2d_aa,
}
# A row of a plane seldom divides into threes. torch's x86 kernel takes its bytes in fours too.
_FILTERS_FOURS = torch.backends.cpu.get_cpu_capability().startswith("AVX")


class Resampler:
    """One route to one size. It is chosen and set up before the pixels are at hand."""

    wants_padding = False
    """Whether a fourth channel makes it faster."""

    def apply(self, pixels: Padded) -> Padded:
        raise NotImplementedError

    def write(self, pixels: Padded, out: Planes) -> None:
        """Write what `apply` returns, byte for byte, into planes."""
        write_planes(self.apply(pixels), out)


def resampler(old: _Size, new: _Size, interpolation: Filter, *, mirror: bool = False) -> Resampler:
    """From one (height, width) to another, swapping left and right if `mirror`."""
    height, width = new
    if not isinstance(interpolation, str):
        return _Plain(height, width, interpolation, mirror)
    if interpolation != "bilinear" or height < old[0] or width < old[1]:
        return _Separable(height, width, interpolation, mirror)
    if _WARPS_FAST and height <= _LONGEST_WARP and width <= _LONGEST_WARP:
        return _Warp(old, height, width, mirror)
    return _Plain(height, width, None, mirror)


def unpadded(pixels: Padded) -> Pixels:
    return pixels if pixels.shape[2] == 3 else np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB))


def write_planes(pixels: Padded, out: Planes) -> None:
    """Several times faster than a transposed copy."""
    unused = [np.empty(out.shape[1:], np.uint8)] if pixels.shape[2] == 4 else []
    cv2.split(pixels, [out[0], out[1], out[2], *unused])


def to_planes(pixels: Padded) -> torch.Tensor:
    planes = np.empty((3, *pixels.shape[:2]), np.uint8)
    write_planes(pixels, planes)
    return torch.from_numpy(planes)


@dataclass
class _Plain(Resampler):
    height: int
    width: int
    pillows: Image.Resampling | None
    """None for OpenCV's bilinear filter."""
    mirror: bool

    def apply(self, pixels: Padded) -> Pixels:
        pixels, size = unpadded(pixels), (self.width, self.height)
        if self.pillows is None:
            resized = np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR))
        else:
            resized = np.array(Image.fromarray(pixels).resize(size, self.pillows))
        return np.asarray(cv2.flip(resized, 1) if self.mirror else resized)


class _Warp(Resampler):
    wants_padding = True

    def __init__(self, old: _Size, height: int, width: int, mirror: bool) -> None:
        down, across = old[0] / height, old[1] / width
        x = (-across, 0.0, old[1] - (across + 1) / 2) if mirror else (across, 0.0, (across - 1) / 2)
        self._sources, self._size = np.array((x, (0.0, down, (down - 1) / 2))), (width, height)

    def apply(self, pixels: Padded) -> Padded:
        padded = pixels if pixels.shape[2] == 4 else cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)
        warped = cv2.warpAffine(padded, self._sources, self._size, None, _WARP_FLAGS, cv2.BORDER_REPLICATE)
        return np.asarray(warped)


@dataclass
class _Separable(Resampler):
    height: int
    width: int
    mode: str
    mirror: bool

    def apply(self, pixels: Padded) -> Pixels:
        rows = _transposed(self._columns(pixels).reshape(3 * self.width, -1))
        return self._down(rows, self.height).reshape(self.height, self.width, 3)

    def write(self, pixels: Padded, out: Planes) -> None:
        if self.width % 4 or not _FILTERS_FOURS:
            super().write(pixels, out)
            return
        planes = _as_batch(_transposed(self._columns(pixels)), 3, len(pixels), 4)
        target = _as_batch(out, 3, self.height, 4)
        _FILTERS[self.mode](planes, (self.height, self.width // 4), False, None, out=target)

    def _columns(self, pixels: Padded) -> _Rows:
        """Resize across. Each row of the result is a column of the picture: its reds, greens and blues."""
        # Copied first, because transposing a crop that is not in the CPU's cache stalls on every line.
        lines = _transposed(np.ascontiguousarray(unpadded(pixels)).reshape(len(pixels), -1))
        columns = self._down(lines.reshape(pixels.shape[1], -1), self.width)
        return np.asarray(cv2.flip(columns, 0, columns)) if self.mirror else columns

    def _down(self, rows: _Rows, count: int) -> _Rows:
        if count == len(rows):
            return rows
        batch = _as_batch(rows, 1, len(rows), 3)
        resized = _FILTERS[self.mode](batch, (count, rows.shape[1] // 3), False, None)
        return resized.numpy().transpose(0, 2, 3, 1).reshape(count, -1)


def _transposed(rows: _Rows) -> _Rows:
    return np.asarray(cv2.transpose(rows))


def _as_batch(data: NDArray[np.uint8], images: int, height: int, channels: int) -> torch.Tensor:
    """torch's SIMD kernel wants a channels-last batch, though down the rows it treats all bytes alike."""
    return torch.from_numpy(data.reshape(images, height, -1, channels).transpose(0, 3, 1, 2))
