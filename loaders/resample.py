"""Antialiased resizing, as two passes down the rows.

A separable filter runs along the rows and then down them. Down the rows, a SIMD instruction weighs 32
neighbouring bytes alike; along them, every pixel has weights of its own, which costs four times as much.
Transposing costs far less than the difference, so both passes are made to run down:

    (h, w, 3)  transpose  (w, 3, h)  filter  (W, 3, h)  transpose  (h, W, 3)  filter  (H, W, 3)

The bytes are those of torch's own two passes, which follow Pillow's.
"""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from loaders.decode import Pixels

Filter = str | Image.Resampling
"""One of torch's antialiased modes, or one of Pillow's filters."""

_Rows = NDArray[np.uint8]
"""A matrix of bytes whose width is a multiple of 3."""


def resample(pixels: Pixels, size: tuple[int, int], interpolation: Filter) -> Pixels:
    """Resize to (height, width)."""
    if isinstance(interpolation, Image.Resampling):
        return np.array(Image.fromarray(pixels).resize(size[::-1], interpolation))
    height, width = size
    rows = pixels.reshape(len(pixels), -1)
    if width != pixels.shape[1]:
        columns = _filter(_transposed(rows).reshape(pixels.shape[1], -1), width, interpolation)
        rows = _transposed(columns.reshape(3 * width, -1))
    if height != len(pixels):
        rows = _filter(np.ascontiguousarray(rows), height, interpolation)
    return rows.reshape(height, width, 3)


def _transposed(rows: _Rows) -> _Rows:
    return np.asarray(cv2.transpose(rows))


def _filter(rows: _Rows, count: int, mode: str) -> _Rows:
    # torch's SIMD kernel wants a channels-last RGB batch, though down the rows it treats all bytes alike.
    batch = torch.from_numpy(rows.reshape(1, len(rows), -1, 3).transpose(0, 3, 1, 2))
    resized = torch.nn.functional.interpolate(batch, (count, batch.shape[3]), mode=mode, antialias=True)
    return resized.numpy().transpose(0, 2, 3, 1).reshape(count, -1)
