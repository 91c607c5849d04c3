"""From interleaved pixels, as decoders give them, to the three planes that a model takes."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from loaders.decode import Padded

Planes = NDArray[np.uint8]
"""RGB by height by width, contiguous."""


def write_planes(pixels: Padded, out: Planes) -> None:
    """Several times faster than a transposed copy."""
    unused = [np.empty(out.shape[1:], np.uint8)] if pixels.shape[2] == 4 else []
    cv2.split(pixels, [out[0], out[1], out[2], *unused])


def to_planes(pixels: Padded) -> torch.Tensor:
    planes = np.empty((3, *pixels.shape[:2]), np.uint8)
    write_planes(pixels, planes)
    return torch.from_numpy(planes)
