"""Know a picture again after it has been both re-encoded and renamed, by dedupe's code of its outline.

Dedupe compares only the images that are there, so the ledger keeps the codes of those that have gone. A
likeness proves nothing, and so it only suggests a place to a group that has none.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from prep.columns import Ints, Mask, as_mask, whole
from prep.workspace import Workspace

LOOK = pa.field("look", pa.binary(32))

_ALIKE_BITS = 24
_PROBES, _NEIGHBOURS = 24, 4


def read_looks(workspace: Workspace, count: int) -> pa.Array | pa.ChunkedArray:
    """For each of the workspace's rows; null if dedupe has not looked at pixels."""
    record = workspace.last("dedupe")
    if record is None or "looks" not in record.tables:
        return pa.nulls(count, LOOK.type)
    return workspace.table(record, name="looks")[LOOK.name]


def lookalikes(new: pa.ChunkedArray, asked: Mask, old: pa.ChunkedArray, offered: Mask, likely: Ints) -> Ints:
    """For each look that is `asked` about, the closest one `offered`, or -1. The `likely` one wins a tie.

    Each probe sorts by a few random bits of the coarsest word, in most of which close codes agree.
    """
    found = np.full(len(new), -1)
    offered = offered & as_mask(old.is_valid())
    rows, entries = np.flatnonzero(asked & as_mask(new.is_valid())), np.flatnonzero(offered)
    if not len(rows) or not len(entries):
        return found
    ours, theirs = _words(new.take(rows)), _words(old.take(entries))
    least = np.full(len(rows), _ALIKE_BITS + 1)

    def compare(candidates: Ints) -> None:
        candidates = np.minimum(candidates, len(entries) - 1)
        apart = np.bitwise_count(ours ^ theirs[candidates]).sum(axis=1)
        closer = apart < least
        found[rows[closer]], least[closer] = entries[candidates[closer]], apart[closer]

    compare(entries.searchsorted(likely[rows]))
    random = np.random.RandomState(0)  # its stream is frozen across NumPy versions
    for _ in range(_PROBES):
        mask = np.uint64(
            sum(1 << int(bit) for bit in random.permutation(64)[: len(entries).bit_length() + 2])
        )
        order = np.argsort(theirs[:, 0] & mask, kind="stable")
        starts = (theirs[order, 0] & mask).searchsorted(ours[:, 0] & mask)
        for step in range(_NEIGHBOURS):
            compare(order[np.minimum(starts + step, len(order) - 1)])
    return found


def _words(looks: pa.ChunkedArray) -> NDArray[np.uint64]:
    return np.frombuffer(whole(looks).buffers()[1], "<u8", 4 * len(looks)).reshape(-1, 4)
