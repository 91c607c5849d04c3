"""Antialiased resizing, by the fastest route that stays within a level or two of Pillow.

Enlarging cannot alias, so OpenCV's plain bilinear filter does it. Shrinking takes torch's separable filter,
which runs along the rows and then down them. Down the rows, one SIMD instruction weighs 32 bytes alike;
along them every pixel has weights of its own, which costs several times as much, and more than transposing.
So both passes are made to run down, with the same result:

    (h, w, 3)  transpose  (w, 3, h)  filter  (W, 3, h)  transpose  (h, W, 3)  filter  (H, W, 3)
"""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from loaders.decode import Padded, Pixels

Filter = str | Image.Resampling
"""One of torch's antialiased modes, or one of Pillow's filters."""

_Size = tuple[int, int]
_Rows = NDArray[np.uint8]
"""A matrix of bytes whose width is a multiple of 3."""

# These builds warp with Intel's IPP, which beats `cv2.resize`. The others are slower, and the older coarser.
_WARPS_FAST = tuple(map(int, cv2.__version__.split(".")[:2])) >= (5, 1) and cv2.ipp.useIPP()
_LONGEST_WARP = 4096
# What `interpolate(antialias=True)` calls, after checks that take as long as the filter itself.
_FILTERS = {"bilinear": torch._C._nn._upsample_bilinear2d_aa, "bicubic": torch._C._nn._upsample_bicubic2d_aa}


def resample(pixels: Padded, size: _Size, interpolation: Filter, *, mirror: bool = False) -> Padded:
    """Resize to (height, width), and swap left and right if `mirror`."""
    (height, width), old = size, pixels.shape[:2]
    if is_warp(old, size, interpolation):
        return _warped(pixels, height, width, mirror)
    pixels = unpadded(pixels)
    if isinstance(interpolation, Image.Resampling):
        resized = np.array(Image.fromarray(pixels).resize((width, height), interpolation))
    elif _cannot_alias(old, size, interpolation):
        resized = np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR))
    else:
        return _filtered(pixels, height, width, interpolation, mirror)
    return np.asarray(cv2.flip(resized, 1)) if mirror else resized


def is_warp(old: _Size, new: _Size, interpolation: Filter) -> bool:
    """Whether this resize takes the route that wants a fourth channel."""
    return _WARPS_FAST and _cannot_alias(old, new, interpolation) and max(new) <= _LONGEST_WARP


def _cannot_alias(old: _Size, new: _Size, interpolation: Filter) -> bool:
    return interpolation == "bilinear" and new[0] >= old[0] and new[1] >= old[1]


def unpadded(pixels: Padded) -> Pixels:
    return pixels if pixels.shape[2] == 3 else np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB))


def _warped(pixels: Padded, height: int, width: int, mirror: bool) -> Padded:
    down, across = len(pixels) / height, pixels.shape[1] / width
    x = (-across, 0, pixels.shape[1] - (across + 1) / 2) if mirror else (across, 0, (across - 1) / 2)
    warped = cv2.warpAffine(
        pixels if pixels.shape[2] == 4 else cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA),
        np.array((x, (0, down, (down - 1) / 2))),
        (width, height),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return np.asarray(warped)


def _filtered(pixels: Pixels, height: int, width: int, mode: str, mirror: bool) -> Pixels:
    lines: _Rows = np.asarray(cv2.transpose(pixels.reshape(len(pixels), -1)))
    columns = _down_the_rows(lines.reshape(pixels.shape[1], -1), width, mode)
    if mirror:
        columns = np.asarray(cv2.flip(columns, 0))
    lines = np.asarray(cv2.transpose(columns.reshape(3 * width, -1)))
    return _down_the_rows(lines, height, mode).reshape(height, width, 3)


def _down_the_rows(rows: _Rows, count: int, mode: str) -> _Rows:
    if count == len(rows):
        return rows
    # torch's SIMD kernel wants a channels-last RGB batch, though down the rows it treats all bytes alike.
    batch = torch.from_numpy(rows.reshape(1, len(rows), -1, 3).transpose(0, 3, 1, 2))
    resized = _FILTERS[mode](batch, (count, rows.shape[1] // 3), False, None)
    return resized.numpy().transpose(0, 2, 3, 1).reshape(count, -1)
