"""A *look* is dedupe's code of a picture's outline, by which the ledger knows one that returns changed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from prep.columns import Ints, Mask, as_mask, whole
from prep.graph import bit_masks
from prep.workspace import Workspace
from prep.workspace.pieces import Rows, cells_of, pieces, spans, stored
from prep.workspace.schema import LOOK

_ALIKE_BITS = 24
_PROBES, _NEIGHBOURS = 24, 4
_WORDS = LOOK.type.byte_width // 8


class Looks(NamedTuple):
    """Of some rows of a table."""

    rows: Ints
    """In order."""
    words: NDArray[np.uint64]

    @classmethod
    def read(cls, table: Rows, wanted: Mask) -> "Looks":
        """Of the `wanted` rows that have one."""
        count, most = 0, int(wanted.sum()) if LOOK.name in table.column_names else 0
        rows, words = np.empty(most, np.int32), np.empty((most, _WORDS), np.uint64)
        for span, piece in pieces(table, LOOK.name) if most else ():
            if len(own := np.flatnonzero(wanted[span] & as_mask(piece[LOOK.name].is_valid()))):
                at = slice(count, count := count + len(own))
                codes = whole(piece[LOOK.name].take(own)).buffers()[1]
                rows[at], words[at] = (
                    span.start + own,
                    np.frombuffer(codes, "<u8", _WORDS * len(own)).reshape(-1, _WORDS),
                )
        return cls(rows[:count], words[:count])

    def of(self, rows: Ints) -> pa.Array:
        """As they are stored, with null for a row that has none."""
        if not len(self.rows):
            return pa.nulls(len(rows), LOOK.type)
        at = self.rows.searchsorted(rows.astype(self.rows.dtype)).clip(max=len(self.rows) - 1)
        cells = pa.Array.from_buffers(LOOK.type, len(self.rows), [None, pa.py_buffer(self.words)])
        return cells.take(pa.array(at, mask=self.rows[at] != rows))


def stored_looks(workspace: Workspace) -> Rows:
    """Of the workspace's rows. It has no column if dedupe has not looked at pixels."""
    record = workspace.last("dedupe")
    return stored(workspace, record, "looks") if record and "looks" in record.tables else pa.table({})


def look_pieces(looks: Rows, length: int) -> Iterator[pa.Array | pa.ChunkedArray]:
    """Nulls if there are none."""
    if LOOK.name in looks.column_names:
        return cells_of(looks, LOOK.name)
    return (pa.nulls(len(range(length)[span]), LOOK.type) for span in spans(length))


def lookalikes(new: Looks, old: Looks, likely: Ints) -> Ints:
    """For each row, the `old` entry that is closest to its look, or -1. The `likely` one wins a tie.

    Each probe sorts by a few random bits of the coarsest word, in most of which close codes agree.
    """
    found = np.full(len(likely), -1, np.int32)
    (rows, ours), (entries, theirs) = new, old
    if not len(rows) or not len(entries):
        return found
    least = np.full(len(rows), _ALIKE_BITS + 1, np.int16)

    def compare(candidates: Ints) -> None:
        candidates = np.minimum(candidates, len(entries) - 1)
        for span in spans(len(rows)):
            apart = np.bitwise_count(ours[span] ^ theirs[candidates[span]]).sum(axis=1)
            closer = span.start + np.flatnonzero(is_closer := apart < least[span])
            found[rows[closer]], least[closer] = entries[candidates[closer]], apart[is_closer]

    compare(entries.searchsorted(likely[rows]))
    for mask in map(np.uint64, bit_masks(len(entries).bit_length() + 2, _PROBES)):
        order = np.argsort(theirs[:, 0] & mask, kind="stable")
        starts = (theirs[order, 0] & mask).searchsorted(ours[:, 0] & mask)
        for step in range(_NEIGHBOURS):
            compare(order[np.minimum(starts + step, len(order) - 1)])
    return found
