"""Work on a table that is too long to hold: a piece at a time, with its text turned into numbers.

The functions take `Rows`, so the same code serves a table in memory and one that stays in its file.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from prep import spill
from prep.columns import Ints, Lookup, as_mask, look_up, numbered, whole, wide
from prep.workspace import files
from prep.workspace.rows import joined_batches, joined_rows
from prep.workspace.schema import DEDUPE
from prep.workspace.store import Record, Workspace

_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Unread:
    """A table that is read again each time, and only in the columns that are asked for."""

    column_names: Sequence[str]
    length: int
    read: Callable[[Sequence[str]], Iterator[pa.Table]]

    def __len__(self) -> int:
        return self.length

    def select(self, names: Sequence[str]) -> pa.Table:
        return pa.concat_tables(self.read(names))


Rows: TypeAlias = pa.Table | Unread


def stored(workspace: Workspace, record: Record, name: str = "rows") -> Rows:
    """A stage's table. One of a single piece is simply read."""
    length, schema = workspace.shape(record, name)
    if length <= files.BATCH_ROWS:
        return workspace.table(record, name=name)
    return Unread(schema.names, length, lambda names: workspace.batches(record, names, name))


def deduped(workspace: Workspace) -> Rows:
    """The same for resize's table with dedupe's verdicts."""
    record = workspace.resized()
    length, schema = workspace.shape(record)
    if length <= files.BATCH_ROWS:
        return joined_rows(workspace, "dedupe")

    later = (workspace.shape(last)[1] if (last := workspace.last("dedupe")) else DEDUPE).names

    def read(names: Sequence[str]) -> Iterator[pa.Table]:
        if set(names).isdisjoint(later):
            return workspace.batches(record, names)
        own = [name for name in names if name in schema.names]
        return (piece.select(names) for piece in joined_batches(workspace, "dedupe", own))

    return Unread(list(dict.fromkeys([*schema.names, *later])), length, read)


def spans(length: int) -> Iterator[slice]:
    """Where the pieces of a table lie. An empty table has one."""
    return spill.spans(length, files.BATCH_ROWS)


def pieces(rows: Rows, *names: str) -> Iterator[tuple[slice, pa.Table]]:
    """Each piece of these columns, after the place of its rows."""
    if isinstance(rows, Unread):
        return zip(spans(len(rows)), rows.read(names), strict=True)
    return ((span, rows.select(names)[span]) for span in spans(len(rows)))


def cells_of(rows: Rows, name: str) -> Iterator[pa.ChunkedArray]:
    return (piece[name] for _, piece in pieces(rows, name))


def gathered(rows: Rows, name: str, convert: Callable[[pa.ChunkedArray], Ints]) -> Ints:
    """A number for each cell of a column."""
    return np.concatenate(list(map(convert, cells_of(rows, name))))


def taken(rows: Rows, name: str, numbers: Ints | Sequence[int]) -> pa.Array:
    """The cells in these rows, `wide`. Unlike `spill.taken`, it goes through the table once, in order."""
    distinct, order = np.unique(np.asarray(numbers, np.int64), return_inverse=True)
    found = [
        piece[name].take(distinct[slice(*distinct.searchsorted([span.start, span.stop]))] - span.start)
        for span, piece in pieces(rows, name)
    ]
    return pa.concat_arrays([whole(wide(cells)) for cells in found]).take(order)


def numbered_pieces(columns: Iterable[pa.Array | pa.ChunkedArray]) -> tuple[Ints, pa.Array]:
    """As `numbered`, for the pieces of one column."""
    own = [numbered(wide(column)) for column in columns]
    if len(own) == 1:
        return own[0]
    merged, values = numbered(pa.concat_arrays([values for _, values in own]))
    by_piece = np.split(merged, np.cumsum([len(values) for _, values in own])[:-1])
    return np.concatenate(
        [look_up(new, codes) for new, (codes, _) in zip(by_piece, own, strict=True)]
    ), values


def hashed(cells: pa.Array | pa.ChunkedArray, seed: int = 0) -> Ints:
    """63 bits that stand for each text or digest, and -1 for a null."""
    valid, present = as_mask(cells.is_valid()), whole(cells.drop_null())
    if cells.type == pa.binary(16):  # a hash already
        words = np.frombuffer(present.buffers()[1] or b"", "<u8", 2 * len(present), 16 * present.offset)
        bits = (words[::2] * _ODD + words[1::2]) * _ODD
    else:
        texts = present.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
        bits = np.fromiter((xxh3_64_intdigest(text, seed) for text in texts), np.uint64, len(texts))
    hashes = np.full(len(cells), -1)
    hashes[valid] = bits >> np.uint64(1)
    return hashes


def position_of(hashes: Ints, among: Ints, *, last: bool = False) -> Ints:
    """Where each of `hashed`'s numbers first or `last` occurs `among` others, or -1."""
    lookup = Lookup(among if len(hashes) else among[:0])
    own = (hashes[span] for span in spans(len(hashes)))
    return np.concatenate([np.where(one >= 0, lookup.find(one, last=last), -1) for one in own])
