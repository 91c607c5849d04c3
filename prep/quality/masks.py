"""The images and pixels that each id of the masks has in each split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, whole
from prep.fields.tallies import named_ids
from prep.wording import counted

_MOST_LINES = 12


@dataclass(frozen=True)
class MaskId:
    id: str
    """A number, or a colour as `#rrggbb`."""
    images: dict[str, int]
    """By split, as `pixels` is."""
    pixels: dict[str, int]


def count_ids(tallies: pa.ChunkedArray, splits: Ints, names: Sequence[str]) -> list[MaskId]:
    """In the order of the ids. `splits` is each image's place in `names`."""
    lists = whole(tallies)
    if (named := named_ids(lists)) is None:
        return []
    codes, ids = named
    cells = codes * len(names) + splits[pc.list_parent_indices(lists).to_numpy()]
    images, pixels = (
        np.bincount(cells, weights, len(ids) * len(names)).astype(np.int64).reshape(len(ids), -1).tolist()
        for weights in (None, lists.flatten().field("pixels").to_numpy())
    )
    return [
        MaskId(name, *(dict(zip(names, own, strict=True)) for own in counts))
        for name, *counts in zip(ids, images, pixels, strict=True)
    ]


def id_lines(ids: Sequence[MaskId]) -> Iterator[str]:
    """A table. Of many ids it has the rarest, which are the ones that a split may lack."""
    rarest = sorted(range(len(ids)), key=lambda n: sum(ids[n].images.values()))[:_MOST_LINES]
    totals = {split: sum(one.pixels[split] for one in ids) for split in ids[0].pixels}
    totals = {split: total for split, total in totals.items() if total}
    rows = [["mask id", *totals]]
    for one in (ids[number] for number in sorted(rarest)):
        rows.append([one.id, *(f"{one.images[s]:,} {one.pixels[s] / totals[s]:>6.1%}" for s in totals)])
    which = f"the {len(rarest)} rarest of {counted(len(ids), 'id')}" if len(rarest) < len(ids) else "each id"
    yield f"  the images that have {which}, and its share of the split's pixels:"
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "    " + "   ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True))
