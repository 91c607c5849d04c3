"""Lanczos resampling with SIMD, on one thread, of a picture that arrives in bands.

The filter is separable: each band is narrowed as it comes, and the narrow picture is shortened at the end. So
memory follows the stored width, not the original's. Pixels are bytes, in one channel or in four that are
filtered alike.
"""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np
import PIL
from PIL import Image

from prep.images.decode.source import Band
from prep.images.model import FloatBox, Size

PILLOW_IS_SIMD = ".post" in PIL.__version__  # How pillow-simd numbers its releases.
_LANCZOS_REACH = 3


def resampler_name() -> str:
    """The library that resamples, with its version."""
    from importlib.metadata import version

    return (
        f"pillow-simd {PIL.__version__}" if PILLOW_IS_SIMD else f"cykooz-resizer {version('cykooz-resizer')}"
    )


def resample(bands: Iterable[Band], height: int, box: FloatBox, size: Size) -> Band:
    """Resample `box` of a picture of `height` rows to `size`."""
    left, top, right, bottom = box
    reach = _LANCZOS_REACH * max(1, (bottom - top) / size[1])
    first, last = max(0, math.floor(top - reach)), min(height, math.ceil(bottom + reach))
    narrow, row = None, 0
    for band in bands:  # Always to the end, where a decoder may yet find the file damaged.
        if len(band) == height:
            narrow, first, left, right = band, 0, box[0], box[2]
            continue
        needed = band[max(0, first - row) : max(0, last - row)]
        if narrow is None:
            narrow, left, right = np.empty((last - first, size[0], band.shape[2]), np.uint8), 0, size[0]
        if len(needed):
            start = max(0, row - first)
            narrow[start : start + len(needed)] = _resize(
                needed, (box[0], 0, box[2], len(needed)), (size[0], len(needed))
            )
        row += len(band)
    assert narrow is not None
    return _resize(narrow, (left, top - first, right, bottom - first), size)


def _resize(pixels: Band, box: FloatBox, size: Size) -> Band:
    left, top, right, bottom = box
    if (right - left, bottom - top) == size and left % 1 == top % 1 == 0:
        return pixels[int(top) : int(bottom), int(left) : int(right)]
    height, width, channels = pixels.shape
    # To both libraries CMYK means four bytes with no alpha to weigh by, and Pillow wraps it without a copy.
    mode = "L" if channels == 1 else "CMYK"
    image = Image.frombuffer(mode, (width, height), np.ascontiguousarray(pixels), "raw", mode, 0, 1)
    if PILLOW_IS_SIMD:
        resized = image.resize(size, Image.Resampling.LANCZOS, box).tobytes()
        return np.frombuffer(resized, np.uint8).reshape(size[1], size[0], channels)
    result = np.empty((size[1], size[0], channels), np.uint8)
    target = Image.frombuffer(mode, size, result, "raw", mode, 0, 1)
    target.readonly = 0  # or Pillow may write to a copy
    _rust_resizer(box)(image, target)
    return result


@lru_cache(maxsize=256)
def _rust_resizer(box: FloatBox) -> Callable[[Image.Image, Image.Image], None]:
    """Kept, since photos come in few sizes and the options are slow to build."""
    from cykooz_resizer import CropBox, FilterType, ResizeAlg, ResizeOptions, Resizer

    left, top, right, bottom = box
    crop = CropBox(left, top, right - left, bottom - top)
    options = ResizeOptions(ResizeAlg.convolution(FilterType.lanczos3), crop_box=crop)
    return lambda image, target: Resizer().resize_pil(image, target, options)
