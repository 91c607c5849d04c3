"""Write the stored image. It is encoded once and decoded every epoch, so the settings favour the decoder."""

import io
import struct
from functools import cache

import numpy as np
from PIL import Image

from prep import kernel
from prep.images.decode.jpeg_markers import BASELINE, SCAN, segments
from prep.images.decode.source import Band
from prep.images.model import Encoding, Size, Undecodable

_LONGEST_SIDE = {"jpg": 65_500, "webp": 16_383}
_BLOCK = 16
_BLOCKS_WORTH_TILING = 128


def check_encodable(size: Size, encoding: Encoding) -> None:
    """Refuse, before any decoding, a picture that the format cannot hold."""
    limit = _LONGEST_SIDE.get(encoding)
    if limit and max(size) > limit:
        raise Undecodable(
            f"the image would be stored at {size[0]}x{size[1]}, but --encode {encoding} holds"
            f" {limit} pixels a side; pass --encode png, or a --size with --fit longer"
        )


def encode(pixels: Band, encoding: Encoding, quality: int) -> bytes:
    """Encode sRGB pixels that have an unused fourth channel, with no metadata."""
    pixels, size = np.ascontiguousarray(pixels), (pixels.shape[1], pixels.shape[0])
    if encoding == "jpg":
        return kernel.encode(jpeg_head(size, quality), pixels) or _by_pillow(pixels, quality, _interval(size))
    image, out = Image.frombytes("RGB", size, pixels.data, "raw", "RGBX"), io.BytesIO()
    if encoding == "png":
        image.save(out, "PNG", compress_level=3)  # Higher levels take much longer to save a few percent.
    else:
        image.save(out, "WEBP", quality=quality)
    return out.getvalue()


def jpeg_head(size: Size, quality: int) -> bytes:
    """All that Pillow would write before the coded data. The kernel takes its tables from it."""
    before, after = _head_around_size(quality, _interval(size))
    return before + struct.pack(">HH", *size[::-1]) + after


def _interval(size: Size) -> int:
    """A JPEG comes in tiles if it is large enough to crop.

    Restart markers that fall at the same places in every row let the loader decode a crop's tiles alone.
    They change no pixel.
    """
    columns, rows = -(-size[0] // _BLOCK), -(-size[1] // _BLOCK)
    return 0 if rows * columns < _BLOCKS_WORTH_TILING else 1 if columns % 2 else 2


@cache
def _head_around_size(quality: int, interval: int) -> tuple[bytes, bytes]:
    model = _by_pillow(np.zeros((1, 1, 4), np.uint8), quality, interval)
    spans = {marker: (start, end) for marker, start, end in segments(model)}
    size, scan = spans[BASELINE][0] + 5, spans[SCAN][1]
    return model[:size], model[size + 4 : scan]


def _by_pillow(pixels: Band, quality: int, interval: int) -> bytes:
    """Sequential 4:2:0, which is the fastest to decode."""
    image, out = Image.frombuffer("RGBX", pixels.shape[1::-1], pixels, "raw", "RGBX", 0, 1), io.BytesIO()
    image.save(out, "JPEG", quality=quality, subsampling="4:2:0", restart_marker_blocks=interval)
    return out.getvalue()
