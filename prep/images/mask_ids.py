"""Give a stored mask other ids, by a table as `--mask-ids` spells it."""

import io
from collections.abc import Mapping

import numpy as np
from PIL import Image

from prep.images.mask_forms import GREY

Value = tuple[int | None, int | None]
"""What a pixel holds: its id, which a colour lacks unless it is a grey, and its colour as 0xRRGGBB."""


def of_colour(colour: int) -> Value:
    return (colour & 255 if colour == (colour & 255) * GREY else None), colour


def names_of(value: Value) -> list[str]:
    own, colour = value
    return [*([] if own is None else [str(own)]), *([] if colour is None else [f"#{colour:06x}"])]


def new_id(ids: Mapping[str, int], value: Value) -> int | None:
    """None for a colour that the table lacks."""
    return next((ids[name] for name in (*names_of(value), "*") if name in ids), value[0])


def with_ids(ids: Mapping[str, int], stored: bytes) -> bytes:
    """A grey PNG, of 16 bits if an id may need them."""
    with Image.open(io.BytesIO(stored), formats=["PNG"]) as image:
        has_ids, palette = len(image.getbands()) == 1, image.getpalette()
        is_deep = max(ids.values()) > 255 or (image.mode.startswith("I") and "*" not in ids)
        samples = np.asarray(image if has_ids else image.convert("RGB")).astype(np.int32)
    if not has_ids:
        samples = samples @ np.array([1 << 16, 1 << 8, 1], np.int32)
    flat = samples.ravel()
    held = np.unique(np.append(flat[:1], flat[1:][flat[1:] != flat[:-1]])).tolist()  # a mask is made of runs
    if palette:
        values: list[Value] = [(own, int.from_bytes(palette[3 * own : 3 * own + 3])) for own in held]
    else:
        values = [(own, own * GREY) if has_ids else of_colour(own) for own in held]
    table = np.array([new_id(ids, value) for value in values], np.uint16 if is_deep else np.uint8)
    out = io.BytesIO()
    Image.fromarray(table[np.searchsorted(held, samples)]).save(out, "PNG")
    return out.getvalue()
