"""Turn resampled pixels into opaque sRGB. Colour management is slow, so it comes after shrinking."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from PIL import Image, features

from prep.images.decode.source import Band, Notes, Source, spans
from prep.images.gamut import from_wide_gamut
from prep.images.lights import by_lights
from prep.images.model import Undecodable
from prep.images.samples import Form

_SAME_LEVELS = 2
"""sRGB profiles come in dozens of editions, which disagree by about this much."""
_MODES = {"RGB ": "RGB", "GRAY": "L", "CMYK": "CMYK", "Lab ": "LAB"}
_WRONG_MODEL = "the ICC profile is for another colour model and was ignored"

_Transform = Callable[[Image.Image], Image.Image]


@dataclass(frozen=True)
class Conversion:
    """From pixels of one Pillow mode to sRGB."""

    mode: str
    apply: _Transform
    quick: Callable[[Band], Band] | None = None
    """The same for opaque RGB pixels, without Pillow."""


def conversion_for(source: Source, form: Form, notes: Notes) -> Conversion | None:
    """What the file's colour space calls for; None if it is sRGB, unsaid or unusable."""
    if source.primaries:
        return Conversion("RGB", partial(from_wide_gamut, source.primaries))
    profile = source.profile
    if form == "LAB":  # Lab means the same everywhere.
        profile = None
    elif profile is None:
        return None
    conversion, note = _build(profile, form)
    if note:
        notes.append(note)
    return conversion


@lru_cache(maxsize=64)
def _build(profile: bytes | None, form: Form) -> tuple[Conversion | None, str | None]:
    if not features.check_module("littlecms2"):
        if profile and b"sRGB" in profile:
            return None, None
        raise Undecodable(
            "this build of Pillow cannot convert its colours; install one with littlecms support"
        )
    from PIL import ImageCms

    try:
        origin = ImageCms.ImageCmsProfile(io.BytesIO(profile) if profile else ImageCms.createProfile("LAB"))
        mode = _MODES.get(origin.profile.xcolor_space, "")
        if mode not in (("CMYK",) if form == "CMYK" else ("LAB",) if profile is None else ("RGB", "L")):
            return None, _WRONG_MODEL
        transform = ImageCms.buildTransform(origin, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None, "the ICC profile is damaged and was ignored"
    quick = None
    if profile and mode in ("RGB", "L"):
        probe = _probe().convert(mode)
        before, after = np.asarray(probe.convert("RGB")), np.asarray(transform.apply(probe))
        if np.abs(after.astype(np.int16) - before).max() <= _SAME_LEVELS:
            return None, None
        if form == mode == "RGB":
            quick = by_lights(profile, before, after)
    return Conversion(mode, transform.apply, quick), None


def _probe() -> Image.Image:
    """Every grey, and a lattice of colours."""
    levels = np.arange(0, 256, 51)
    lattice = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(-1, 3)
    greys = np.arange(256).repeat(3).reshape(-1, 3)
    return Image.fromarray(np.concatenate([lattice, greys]).astype(np.uint8)[None])


def to_srgb(
    pixels: Band, form: Form, conversion: Conversion | None, background: tuple[int, int, int], notes: Notes
) -> Band:
    """Convert, then composite on the background. The result has an unused fourth channel."""
    if form == "RGB" and conversion is None:
        return pixels
    if form == "L" and conversion is None:
        return (pixels * np.uint32(0x01010101)).view(np.uint8)
    if conversion and conversion.quick:
        return conversion.quick(pixels)
    height, width = pixels.shape[:2]
    if conversion and conversion.mode == "L" and form != "L" and (pixels[..., 0] != pixels[..., 1]).any():
        notes.append(_WRONG_MODEL)
        conversion = None
    result = np.empty((height, width, 4), np.uint8)
    for top, bottom in spans((width, height)):
        image = _convert(pixels[top:bottom], form, conversion, background)
        result[top:bottom] = np.frombuffer(image.tobytes("raw", "RGBX"), np.uint8).reshape(-1, width, 4)
    return result


def _convert(
    band: Band, form: Form, conversion: Conversion | None, background: tuple[int, int, int]
) -> Image.Image:
    size = band.shape[1], band.shape[0]
    if form == "LAB":
        image = Image.merge("LAB", [Image.fromarray(band[..., channel]) for channel in range(3)])
    else:
        layout = "RGBX" if form == "RGB" else form
        image = Image.frombytes(form, size, np.ascontiguousarray(band).data, "raw", layout)
    alpha = None
    if form == "RGBa":
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
    if conversion:
        image = conversion.apply(_in_mode(image, conversion.mode))
    elif form == "LAB":
        image = image.getchannel("L")
    image = _in_mode(image, "RGB")
    return image if alpha is None else Image.composite(image, Image.new("RGB", size, background), alpha)


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)  # `convert` would copy it
