"""Stored bytes to RGB pixels, doing no more work than the crop needs."""

import io

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[np.uint8]
"""Height by width by RGB."""

Padded = NDArray[np.uint8]
"""`Pixels` that may have an unused fourth channel, which makes a pixel one machine word."""

_JPEG_START = b"\xff\xd8"
_BASELINE_FRAME, _SCAN = 0xC0, 0xDA
_CHROMA_MARGIN = 1  # colour is interpolated from the row below, so that must be decoded too
_SLACK = bytes(4096)  # libjpeg-turbo falls back on a slower decoder when its input is near the end


def decode(data: bytes, rows: int | None = None, *, padded: bool = False) -> Padded:
    """Decode an image, of which only the top `rows` need be there. Check the bytes beforehand.

    Stopping early leaves data unread, which the decoder must be told to overlook. It would then
    overlook damage as well.
    """
    if rows is not None:
        data = shortened(data, rows)
    if data.startswith(_JPEG_START):
        try:
            pixels: Padded = simplejpeg.decode_jpeg(data, "RGBX" if padded else "RGB", strict=False)
            return pixels
        except ValueError:
            pass  # TurboJPEG refuses rare chroma layouts that Pillow reads
    with Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "WEBP")) as image:
        return np.array(image.convert("RGB"))


def shortened(data: bytes, rows: int) -> bytes:
    """The image with a smaller height in its header, if it is a JPEG stored top to bottom in one scan."""
    if not data.startswith(_JPEG_START):
        return data
    rows += _CHROMA_MARGIN
    at, height_at = len(_JPEG_START), None
    while at + 10 <= len(data) and data[at] == 0xFF:
        marker = data[at + 1]
        if marker == _BASELINE_FRAME:
            height_at = at + 5
        elif marker == _SCAN:
            if height_at is None or data[at + 4] != data[height_at + 4]:
                break  # progressive, or a scan for each component
            rows = min(rows, int.from_bytes(data[height_at : height_at + 2]))
            view = memoryview(data)
            return b"".join((view[:height_at], rows.to_bytes(2), view[height_at + 2 :], _SLACK))
        at += 1 if marker == 0xFF else 2 + (data[at + 2] << 8 | data[at + 3])
    return data
