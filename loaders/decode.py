"""Stored bytes to RGB pixels."""

import io

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image

from loaders import jpeg

Pixels = NDArray[np.uint8]
"""Height by width by RGB."""

Padded = NDArray[np.uint8]
"""`Pixels` that may have an unused fourth channel, which makes a pixel one machine word."""


def decode(data: bytes, rows: int | None = None, *, padded: bool = False) -> Padded:
    """Decode an image, of which only the top `rows` need be there. Check the bytes beforehand.

    A JPEG that has been cut down holds unread data, which the decoder must be told to overlook. It then
    overlooks damage as well.
    """
    if rows is not None:
        data, _ = jpeg.cut_down(data, jpeg.Box(0, 0, rows, jpeg.LONGEST_SIDE))
    if data.startswith(jpeg.START):
        try:
            pixels: Padded = simplejpeg.decode_jpeg(data, "RGBX" if padded else "RGB", strict=False)
            return pixels
        except ValueError:
            pass  # TurboJPEG refuses rare chroma layouts that Pillow reads
    with Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "WEBP")) as image:
        return np.array(image.convert("RGB"))
