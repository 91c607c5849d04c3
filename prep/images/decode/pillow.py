"""Pillow's images as modes, palettes and bands."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image, features

from prep.images.decode.source import Band, Mode, grey_palette, spans
from prep.images.decode.strict import overridden
from prep.images.model import Undecodable

_MODES: dict[str, Mode] = {
    **{mode: mode for mode in ("L", "LA", "P", "RGB", "RGBA", "RGBa", "CMYK")},
    **dict.fromkeys(("I", "F", "I;16", "I;16B"), "L"),
    "1": "P",
    "RGBX": "RGB",
}


def require(feature: str, kind: str) -> None:
    """A Pillow built from source, as pillow-simd is, has only the codecs whose headers were installed."""
    if not features.check(feature):
        raise Undecodable(f"this build of Pillow cannot read {kind}; install one with {feature} support")


def mode_of(image: Image.Image) -> Mode:
    """The mode of this image's bands."""
    if image.mode not in _MODES:
        raise Undecodable(f"pixels of type {image.mode} are not read; convert the file to PNG")
    return _MODES[image.mode]


def palette_of(image: Image.Image) -> NDArray[np.uint8] | None:
    """The RGBA palette of an image, which need not be loaded."""
    if image.mode == "1":
        return grey_palette(2)
    if image.mode != "P" or image.palette is None:
        return None
    layout, entries = image.palette.getdata()
    holder = Image.new("P", (1, 1))
    holder.putpalette(entries, layout)
    return np.array(holder.getpalette("RGBA"), np.uint8).reshape(-1, 4)


def as_band(image: Image.Image) -> Band:
    """A loaded image's samples."""
    if image.mode == "RGB":  # Pillow holds four bytes a pixel, and so does the resampler.
        samples = np.frombuffer(image.tobytes("raw", "RGBX"), np.uint8)
    elif image.mode == "1":
        samples = np.minimum(np.frombuffer(image.tobytes("raw", "L"), np.uint8), 1)
    else:
        samples = np.asarray(image)
    return samples.reshape(image.height, image.width, -1)


def bands_of(image: Image.Image, top: int = 0, bottom: int | None = None) -> Iterator[Band]:
    """The samples of a loaded image, or of some of its rows, without a second copy of them all."""
    for first, last in spans((image.width, (bottom or image.height) - top)):
        box = (0, top + first, image.width, top + last)
        with overridden(Image, "MAX_IMAGE_PIXELS", None):
            part = image if last - first == image.height else image.crop(box)
        yield as_band(part)
