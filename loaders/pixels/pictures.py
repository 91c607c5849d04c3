"""An image that has been read, of which any box can be had as RGB pixels."""

import io
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image

from loaders.pixels.jpeg import START, Box, cut_down

FORMATS = ("JPEG", "PNG", "WEBP")

Pixels = NDArray[np.uint8]
"""Height by width by RGB."""

Padded = NDArray[np.uint8]
"""`Pixels` that may have an unused fourth channel, which makes a pixel one machine word."""


class Size(NamedTuple):
    height: int
    width: int


class Encoded(NamedTuple):
    """Bytes that have been checked."""

    data: bytes
    size: Size
    error: Callable[[str], Exception]
    """Names the sample, given what is wrong with it."""

    def decoder(self, box: Box, padded: bool) -> Callable[[], Padded]:
        """A function that decodes the box, `padded` if that is free, and does nothing else."""
        return partial(self._decode, *cut_down(self.data, box), padded)

    def pixels(self) -> Pixels:
        return self.decoder(Box(0, 0, *self.size), False)()

    def _decode(self, data: bytes, box: Box, padded: bool) -> Padded:
        try:
            return box.of(decode(data, padded=padded))
        except OSError as error:
            raise self.error(f"cannot be decoded ({error})") from error


class Decoded:
    """Pixels that nobody may write to."""

    def __init__(self, pixels: Pixels) -> None:
        self._pixels, self.size = pixels, Size(*pixels.shape[:2])

    def decoder(self, box: Box, padded: bool) -> Callable[[], Padded]:
        return partial(box.of, self._pixels)

    def pixels(self) -> Pixels:
        return self._pixels


Picture = Encoded | Decoded


def decode(data: bytes, *, padded: bool = False) -> Padded:
    """A JPEG that has been cut down holds unread data, so the decoder overlooks that, and damage too."""
    if data.startswith(START):
        try:
            pixels: Padded = simplejpeg.decode_jpeg(data, "RGBX" if padded else "RGB", strict=False)
            return pixels
        except ValueError:
            pass  # TurboJPEG refuses rare chroma layouts that Pillow reads
    with Image.open(io.BytesIO(data), formats=FORMATS) as image:
        return np.array(image.convert("RGB"))
