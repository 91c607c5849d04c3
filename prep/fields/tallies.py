"""A tally says how many pixels of a mask have each id. Dedupe takes them, and split balances the ids."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, numbered, whole

TALLY = pa.large_list(pa.struct([("id", pa.uint32()), ("pixels", pa.uint32())]))
"""Null for an image without a mask, or whose mask has too many values for them to be classes."""

Tally = list[tuple[int, int]]
"""Each id of one mask, with its pixels."""
Tallier = Callable[[bytes | None, Callable[[], bytes]], Tally | None]
"""Of the `counts` in resize's table, and a function that reads the stored file."""

_COLOUR = 1 << 24  # marks an id that is 0xRRGGBB
_MOST_IN_A_MASK, _MOST_IN_A_DATASET = 100, 1000  # beyond these they are shades, or number instances


def tally_mask(
    ids: Mapping[str, int] | None, counts: bytes | None, read: Callable[[], bytes]
) -> Tally | None:
    """By the `ids` of `--mask-ids`, if any. The mask is `read` only if resize left no `counts` of it."""
    from prep.images import mask_ids  # late, as only dedupe's workers need it

    if counts is None:
        with mask_ids.opened(read()) as mask:
            counts = mask_ids.count_values(mask).tobytes()
    found = Counter[Any]()
    for own, colour, pixels in np.frombuffer(counts, mask_ids.COUNTS).tolist():
        stored = own if own >= 0 else _COLOUR | colour
        found[mask_ids.new_id(ids, mask_ids.value_of(own, colour)) if ids else stored] += pixels
    return sorted(found.items()) if len(found) <= _MOST_IN_A_MASK else None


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
