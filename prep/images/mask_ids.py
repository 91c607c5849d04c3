"""Count the values in a stored mask, and give it other ids by a table as `--mask-ids` spells it."""

import io
from collections.abc import Mapping

import numpy as np
from PIL import Image

from prep.images.mask_forms import GREY, Samples
from prep.kernel import occurring

Value = tuple[int | None, int | None]
"""What a pixel holds: its id, which a colour lacks unless it is a grey, and its colour as 0xRRGGBB."""

COUNTS = np.dtype([("id", "<i4"), ("colour", "<i4"), ("pixels", "<u4")])
"""For each value in a mask. A colour mask has -1 for its ids, and a grey one for its colours."""


def of_colour(colour: int) -> Value:
    return (colour & 255 if colour == (colour & 255) * GREY else None), colour


def names_of(value: Value) -> list[str]:
    own, colour = value
    return [*([] if own is None else [str(own)]), *([] if colour is None else [f"#{colour:06x}"])]


def new_id(ids: Mapping[str, int], value: Value) -> int | None:
    """None for a colour that the table lacks."""
    return next((ids[name] for name in (*names_of(value), "*") if name in ids), value[0])


def value_of(own: int, colour: int) -> Value:
    """Of an entry of `COUNTS`."""
    return of_colour(colour) if own < 0 else (own, own * GREY if colour < 0 else colour)


def count_values(mask: Image.Image, ids: Samples | None = None) -> Samples:
    """Its `COUNTS`, in the order of their ids or else colours. Give its `ids` if they are at hand."""
    held, pixels = occurring(_samples(mask) if ids is None else ids)
    counts = np.empty(len(held), COUNTS)
    counts["id"], counts["colour"] = (held, -1) if len(mask.getbands()) == 1 else (-1, held)
    counts["pixels"] = pixels
    if palette := mask.getpalette():
        counts["colour"] = [int.from_bytes(palette[3 * own : 3 * own + 3]) for own in held.tolist()]
    return counts


def opened(stored: bytes) -> Image.Image:
    return Image.open(io.BytesIO(stored), formats=["PNG"])


def with_ids(ids: Mapping[str, int], stored: bytes) -> bytes:
    """A grey PNG, of 16 bits if an id may need them."""
    with opened(stored) as mask:
        is_deep = max(ids.values()) > 255 or (mask.mode.startswith("I") and "*" not in ids)
        counts = count_values(mask, samples := _samples(mask))
    new = [new_id(ids, value_of(own, colour)) for own, colour, _ in counts.tolist()]
    held = np.where(counts["id"] < 0, counts["colour"], counts["id"])
    out = io.BytesIO()
    Image.fromarray(np.array(new, np.uint16 if is_deep else np.uint8)[np.searchsorted(held, samples)]).save(
        out, "PNG"
    )
    return out.getvalue()


def _samples(mask: Image.Image) -> Samples:
    """Each pixel's id, or else its colour."""
    if len(mask.getbands()) == 1:
        return np.asarray(mask)
    return (
        np.frombuffer(mask.convert("RGB").tobytes("raw", "BGRX"), "<u4").reshape(mask.size[::-1]) & 0xFFFFFF
    )
