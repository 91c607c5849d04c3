"""Stored bytes to pixels: the cheap grey thumbnail that finds matches, and the colour that proves them."""

import io
from contextlib import suppress
from typing import Any

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image

from prep.images.bars import BORDER_LEVELS, plain_run

Pixels = NDArray[Any]
"""An image as OpenCV takes and returns it: rows, columns, and channels unless it is grey."""

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, the last two exclusive."""

_LEAST_INSIDE = 0.2


def decode_grey(data: bytes, least_side: int) -> Pixels:
    """Decode luminance, skipping detail that is finer than `least_side` pixels a side needs."""
    with suppress(ValueError):
        height, width, _, _ = simplejpeg.decode_jpeg_header(data, strict=False)
        # Only reductions by a power of two have fast transforms in libjpeg-turbo.
        step = next((s for s in (8, 4, 2) if min(height, width) >= s * least_side), 1)
        grey: Pixels = simplejpeg.decode_jpeg(
            data, "GRAY", min_height=-(-height // step), min_width=-(-width // step), strict=False
        )
        return grey[:, :, 0]
    return cv2.cvtColor(decode_colour(data), cv2.COLOR_RGB2GRAY)


def decode_colour(data: bytes) -> Pixels:
    """Decode all of a stored image to RGB."""
    with suppress(ValueError):  # It is no JPEG, or has a rare chroma layout that only Pillow reads.
        rgb: Pixels = simplejpeg.decode_jpeg(data, "RGB", strict=False)
        return rgb
    with Image.open(io.BytesIO(data)) as image:
        return np.asarray(image.convert("RGB"))


def rescale(image: Pixels, width: int, height: int) -> Pixels:
    """Resample without aliasing when shrinking and without blocks when enlarging."""
    shrinks = width <= image.shape[1] and height <= image.shape[0]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=method)


def inside_borders(grey: Pixels) -> Box:
    """Find the picture inside plain borders, bars and margins."""
    height, width = grey.shape
    top, bottom = _inside(grey)
    left, right = _inside(grey[top:bottom].T)
    if right - left < width:
        # Bars at the sides hide plain rows of another colour between them.
        first, last = _inside(grey[top:bottom, left:right])
        top, bottom = top + first, top + last
    box, everything = (left, top, right, bottom), (0, 0, width, height)
    if box == everything:
        return box
    # When little is left, or nothing but another plain area, the margins are part of the picture.
    inside = grey[top + 1 : bottom - 1, left + 1 : right - 1]
    is_little = inside.shape[0] <= _LEAST_INSIDE * height or inside.shape[1] <= _LEAST_INSIDE * width
    return everything if is_little or np.ptp(inside) <= BORDER_LEVELS else box


def _inside(rows: Pixels) -> tuple[int, int]:
    """The span of `rows` between plain margins, or beside one bar with a straight edge."""
    before, after = plain_run(rows), plain_run(rows[::-1])
    if before + after >= len(rows):
        return 0, len(rows)
    if not (before and after):
        # A clear sky is plain too, but where it ends is a matter of noise.
        before *= _ends_sharply(rows, before)
        after *= _ends_sharply(rows[::-1], after)
    return before, len(rows) - after


def _ends_sharply(rows: Pixels, run: int) -> bool:
    if not 0 < run < len(rows) - 1:
        return False
    step = np.abs(rows[run + 1].astype(np.int16) - rows[0])
    return bool(np.mean(step > BORDER_LEVELS) > 0.75)
