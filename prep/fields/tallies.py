"""A tally says how many pixels of a mask have each id. Dedupe takes them, and split balances the ids."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, numbered, whole

TALLY = pa.large_list(pa.struct([("id", pa.uint32()), ("pixels", pa.uint32())]))
"""Null for an image without a mask, or whose mask has too many values for them to be classes."""

Tally = tuple[Ints, Ints]
"""The ids of one mask, and the pixels of each."""

_COLOUR = 1 << 24  # marks an id that is 0xRRGGBB
_MOST_IN_A_MASK, _MOST_IN_A_DATASET = 100, 1000  # beyond these they are shades, or number instances


def tally_mask(stored: bytes) -> Tally | None:
    from PIL import Image  # late, as only dedupe's workers need it

    with Image.open(io.BytesIO(stored), formats=["PNG"]) as image:
        found = image.convert("I").getcolors(_MOST_IN_A_MASK) if image.mode == "I;16" else image.getcolors()
    if found is None or len(found) > _MOST_IN_A_MASK:
        return None
    ids, pixels = np.array(sorted((_as_id(value), count) for count, value in found)).T
    return ids, pixels


def _as_id(value: float | tuple[int, ...]) -> int:
    return _COLOUR | int.from_bytes(bytes(value[:3])) if isinstance(value, tuple) else int(value)


def tally_starts(tallies: pa.Array) -> Ints:
    """Where each one's entries start among all, and then where the last one's end."""
    return np.append(0, pc.list_value_length(tallies).fill_null(0).to_numpy().cumsum())


def named_ids(tallies: pa.Array | pa.ChunkedArray) -> tuple[Ints, list[str]] | None:
    """For all entries end to end, their place among the names of the ids. None if those are no classes."""
    codes, distinct = numbered(whole(tallies).flatten().field("id"))
    if not 0 < len(distinct) <= _MOST_IN_A_DATASET:
        return None
    ids, place = np.unique(distinct.to_numpy(), return_inverse=True)
    names = [f"#{one ^ _COLOUR:06x}" if one & _COLOUR else str(one) for one in ids.tolist()]
    return place.astype(np.int32)[codes], names
