"""Bring a file's samples to the form that is resampled: bytes, in one channel or four.

This happens band by band, before shrinking, because none of it commutes with averaging: a palette index is no
brightness, a window clips, and the colour hidden under a transparent pixel must not bleed into its
neighbours.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from PIL import Image

from prep.images.conventions import Span
from prep.images.decode.source import Band, Source, mapped
from prep.images.levels import Meter, colours_of

Form = Literal["L", "RGB", "RGBa", "CMYK", "LAB"]
"""`RGBa` is multiplied by its alpha. `RGB` and `LAB` have an unused fourth channel."""


def form_of(source: Source) -> Form:
    """What `read_samples` gives for this source."""
    if source.transparent is not None:
        return "RGBa"
    match source.mode:
        case "P":
            table = _table(source)
            return (
                "RGBa" if table[:, 3].min() < 255 else "L" if (table[:, :3] == table[:, :1]).all() else "RGB"
            )
        case "LA" | "La" | "RGBA":
            return "RGBa"
        case mode:
            return mode


def read_samples(source: Source, reduction: int, window: Span, meter: Meter | None) -> Iterator[Band]:
    """Decode the source into bands of its `form_of`, and show `meter` the values of a deep one."""
    form, colours = form_of(source), colours_of(source)
    black, white = window[::-1] if source.white_is_zero else window
    for stored in source.read(reduction):
        if meter:
            meter.add(stored)
        band = stored if source.full_scale == 255 else _to_bytes(stored[..., :colours], black, white)
        yield _arrange(band, _alpha(stored, source, colours), source, form)


def _arrange(band: Band, alpha: Band | None, source: Source, form: Form) -> Band:
    if source.mode == "P":
        table = _table(source)
        band = table[:, 0].take(band) if form == "L" else table.view(np.uint32).take(band).view(np.uint8)
    if form == "L":
        return band
    if band.shape[2] < 4 or alpha is not None:
        wide = np.empty((*band.shape[:2], 4), np.uint8)
        for channel in range(3):
            wide[..., channel] = band[..., channel if band.shape[2] > 2 else 0]
        wide[..., 3] = 255 if alpha is None else alpha
        band = wide
    return _multiplied(band) if form == "RGBa" and source.mode not in ("La", "RGBa") else band


def _table(source: Source) -> Band:
    """The palette, with black for the indices that it lacks."""
    table = np.zeros((256, 4), np.uint8)
    table[:, 3] = 255
    if source.palette is not None:
        table[: len(source.palette)] = source.palette
    return table


def _alpha(stored: Band, source: Source, colours: int) -> Band | None:
    """The opacity of each pixel, unless the band already holds it as its fourth byte or has none."""
    if source.transparent is not None:
        opaque = (stored[..., :colours] != source.transparent).any(axis=2)
        return np.where(opaque, np.uint8(255), np.uint8(0))
    if source.mode in ("LA", "La", "RGBA", "RGBa") and source.full_scale != 255:
        return _to_bytes(stored[..., -1], 0, source.full_scale)
    return stored[..., 1] if source.mode in ("LA", "La") else None


def _multiplied(band: Band) -> Band:
    if band[..., 3].min() == 255:
        return band
    image = Image.frombuffer("RGBA", band.shape[1::-1], np.ascontiguousarray(band), "raw", "RGBA", 0, 1)
    return np.asarray(image.convert("RGBa"))


def _to_bytes(samples: Band, low: float, high: float) -> Band:
    def curve(values: Band) -> Band:
        scaled = (values.astype(np.float64) - low) * (255 / (high - low))
        result: Band = np.rint(np.fmin(np.fmax(scaled, 0), 255)).astype(np.uint8)  # fmax also turns NaN to 0.
        return result

    with np.errstate(all="ignore"):
        return mapped(samples, curve)
