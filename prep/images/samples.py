"""Bring a file's samples to the form that is resampled: bytes, in one channel or four.

This happens band by band, before shrinking, because none of it commutes with averaging: a palette index is no
brightness, a window clips, and the colour hidden under a transparent pixel must not bleed into its
neighbours.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from PIL import Image

from prep.images.decode.source import BAND_PIXELS, Band, Notes, Source
from prep.images.model import NEARLY_BLACK, Window

Form = Literal["L", "RGB", "RGBa", "CMYK", "LAB"]
"""`RGBa` is multiplied by its alpha. `RGB` and `LAB` have an unused fourth channel."""

_AUTO_PERCENTILES = (0.1, 99.9)  # A few dead or hot pixels must not set the range.
_NEARLY_BLACK = 32  # Where 13 bits in 16 end.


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


def read_samples(source: Source, reduction: int, window: Window, notes: Notes) -> Iterator[Band]:
    """Decode the source into bands of its `form_of`."""
    form = form_of(source)
    colours = {"L": 1, "LA": 1, "La": 1, "P": 1, "CMYK": 4}.get(source.mode, 3)
    if source.full_scale == 255:
        for stored in source.read(reduction):
            yield _arrange(stored, _alpha(stored, source, colours), source, form)
        return

    low, high = _limits(source, colours, window, notes)
    seen = lit = 0
    for stored in source.read(reduction):
        band = _to_bytes(stored[..., :colours], *((high, low) if source.white_is_zero else (low, high)))
        alpha = _alpha(stored, source, colours)
        visible = band if alpha is None else np.maximum(band, ~alpha[..., None])
        seen, lit = seen + band.size, lit + int(np.count_nonzero(visible > _NEARLY_BLACK))
        yield _arrange(band, alpha, source, form)
    if lit < seen / 200 and window != "auto" and form != "CMYK":
        notes.append(NEARLY_BLACK)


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
    with np.errstate(all="ignore"):
        scaled = (samples.astype(np.float64) - low) * (255 / (high - low))
        result: Band = np.rint(np.fmin(np.fmax(scaled, 0), 255)).astype(np.uint8)  # fmax also turns NaN to 0.
    return result


def _limits(source: Source, colours: int, window: Window, notes: Notes) -> tuple[float, float]:
    """The values that become 0 and 255. Finding them from the data takes a pass of its own."""
    if isinstance(window, tuple):
        return window
    if window is None and not source.unbounded:
        return 0, source.full_scale
    step = 1 + source.size[0] * source.size[1] * colours // BAND_PIXELS
    low, high, picked = np.inf, -np.inf, []
    for band in source.read(1):
        values = band[..., :colours].ravel()
        values = values[np.isfinite(values)] if values.dtype.kind == "f" else values
        if len(values):
            low, high = min(low, float(values.min())), max(high, float(values.max()))
            picked.append(values[::step].astype(np.float64))
    if window == "auto" and low < high:
        inner_low, inner_high = np.percentile(np.concatenate(picked), _AUTO_PERCENTILES, method="nearest")
        return (float(inner_low), float(inner_high)) if inner_low < inner_high else (low, high)
    if window is None and (low < 0 or high > source.full_scale):
        notes.append(
            f"the values run from {low:g} to {high:g}, past 0 to {source.full_scale:g}, so this image was"
            " scaled to fit; pass --window LO:HI to scale all images alike"
        )
    return min(0, low), max(source.full_scale, high)
