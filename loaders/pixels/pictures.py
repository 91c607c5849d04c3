"""An image that has been read, and may not have been decoded yet."""

import io
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg
import torch
from numpy.typing import NDArray
from PIL import Image

FORMATS = ("JPEG", "PNG", "WEBP")

Pixels = NDArray[np.uint8]
"""Height by width by RGB."""


class Size(NamedTuple):
    height: int
    width: int


class Encoded(NamedTuple):
    """Bytes that have been checked."""

    source: bytes
    size: Size
    error: Callable[[str], Exception]
    """Names the sample, given what is wrong with it."""

    def pixels(self) -> Pixels:
        with suppress(ValueError):  # another format, or a rare layout of chroma
            return np.asarray(simplejpeg.decode_jpeg(self.source))
        try:
            with Image.open(io.BytesIO(self.source), formats=FORMATS) as image:
                return np.array(image.convert("RGB"))
        except OSError as error:
            raise self.error(f"cannot be decoded ({error})") from error


class Decoded:
    """Pixels that nobody may write to."""

    def __init__(self, pixels: Pixels) -> None:
        self.source, self.size = pixels, Size(*pixels.shape[:2])

    def pixels(self) -> Pixels:
        return self.source


Picture = Encoded | Decoded


def size_of(image: object) -> Size | None:
    """Of whatever a transform has made, if that is one image."""
    if isinstance(image, Image.Image):
        return Size(image.height, image.width)
    if isinstance(image, np.ndarray | torch.Tensor) and image.ndim >= 2:
        return Size(*image.shape[:2] if isinstance(image, np.ndarray) else image.shape[-2:])
    return None


# OpenCV is several times faster at these two than a transposed copy.
def to_planes(pixels: Pixels) -> torch.Tensor:
    planes = np.empty((3, *pixels.shape[:2]), np.uint8)
    cv2.split(pixels, list(planes))
    return torch.from_numpy(planes)


def from_planes(planes: torch.Tensor) -> Pixels:
    return np.asarray(cv2.merge(list(planes.contiguous().numpy())))
