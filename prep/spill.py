"""Tables that are too long for memory, as Arrow files that are mapped into it.

A spilled table is an ordinary `pa.Table`. Reading a column brings in its pages, which the system takes back
when memory is short, so a step needs room only for what it makes. The file has no name, and goes with the
last of its columns, however the process ends.
"""

import mmap
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from prep.columns import Ints, Lookup, Mask, as_bytes, as_mask, whole, wide

PIECE = 1 << 13
"""The rows that are worked on at once. A table of no more stays in memory."""

_maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


class Spill:
    """Takes tables of the same columns one at a time, and gives them back as one."""

    def __init__(self, folder: Path) -> None:
        self.length = 0
        self._folder, self._rest = folder, list[pa.Table]()
        self._written = 0
        self._stream: tuple[IO[bytes], pa.RecordBatchStreamWriter] | None = None

    def add(self, table: pa.Table) -> None:
        self._rest.append(table)
        self.length += len(table)
        # The system maps 64 KiB around what is read, which in a short chunk would be the other columns.
        while self.length - self._written >= 4 * PIECE:
            self._write(4 * PIECE)

    def table(self) -> pa.Table:
        """All that was added, which is one table at least. Nothing can be added afterwards."""
        if self.length <= PIECE:
            return self._unwritten()
        file, writer = self._write(self.length - self._written)
        with file:
            writer.close()
            file.flush()
            _maps.add(mapped := mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
        batches = []
        for batch in pa.ipc.open_stream(pa.py_buffer(mapped)):
            batches.append(batch)
            let_go()  # Reading its header brings in the pages around.
        return pa.Table.from_batches(batches)

    def _unwritten(self) -> pa.Table:
        return pa.concat_tables(list(filter(len, self._rest)) or self._rest[-1:])

    def _write(self, count: int) -> tuple[IO[bytes], pa.RecordBatchStreamWriter]:
        rows = self._unwritten()
        if not self._stream:
            self._folder.mkdir(parents=True, exist_ok=True)
            file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            weakref.finalize(self, file.close)
            self._stream = file, pa.ipc.new_stream(file, rows.schema)
        if count:
            self._stream[1].write_table(rows[:count].combine_chunks())
        self._rest, self._written = [rows[count:]], self._written + count
        return self._stream


def spilled(tables: Iterable[pa.Table], folder: Path) -> pa.Table:
    """One or more tables of the same columns as one, kept in `folder` if it is long."""
    spill = Spill(folder)
    for table in tables:
        spill.add(table)
    return spill.table()


def regrouped(tables: Iterable[pa.Table], length: int) -> Iterator[pa.Table]:
    """The rows in tables of this length, and then the rest. It is empty only if all the `tables` are."""
    rest, is_first = None, True
    for table in tables:
        rest = pa.concat_tables([rest, table]) if rest else table
        while len(rest) >= length:
            yield rest[:length]
            rest, is_first = rest[length:], False
    if rest or is_first:
        yield rest


def let_go() -> None:
    """Give back the pages that have been read, which a scheduler would count as this process's memory."""
    for mapped in _maps:
        mapped.madvise(mmap.MADV_DONTNEED)
    if _maps:
        pa.default_memory_pool().release_unused()


def spans(count: int, length: int) -> Iterator[slice]:
    """Where the pieces of so many rows lie. No rows make one piece."""
    return (slice(start, start + length) for start in range(0, max(count, 1), length))


def count_lots(rows: int) -> int:
    """Into how many `lots` to deal so many rows. A lot's number must fit in a byte."""
    return min(max(1, -(-rows // (4 * PIECE))), 256)


def lots(hashes: Iterable[Ints], count: int) -> Iterator[Ints]:
    """The positions of the hashes, which come in pieces, in so many lots. Equal ones are in the same."""
    lot = np.concatenate([(piece % count).astype(np.uint8) for piece in hashes])
    return (np.flatnonzero(lot == number) for number in range(count))


def pieces(table: pa.Table) -> Iterator[pa.Table]:
    """At least one. Each is let go when the next is asked for."""
    for span in spans(len(table), PIECE):
        yield table[span]
        let_go()


def filled(texts: pa.Table, folder: Path) -> dict[str, pa.ChunkedArray]:
    """The columns, spilled, with "" for null."""
    own = ([cells.fill_null("") for cells in piece.columns] for piece in pieces(texts))
    table = spilled((pa.table(cells, texts.column_names) for cells in own), folder)
    return dict(zip(table.column_names, table.columns, strict=True))


def each_cell(column: pa.Array | pa.ChunkedArray) -> Iterator[Any]:
    return chain.from_iterable(piece[0].to_pylist() for piece in pieces(pa.table({"cells": column})))


def distinct(column: pa.ChunkedArray) -> set[Any]:
    """The values of a column that has few, less null."""
    own = (piece[0].unique().to_pylist() for piece in pieces(pa.table({"cells": column})))
    return set(chain.from_iterable(own)) - {None}


def taken(table: pa.Table, numbers: Ints) -> Iterator[pa.Table]:
    """The rows with these numbers in pieces, with nulls for -1. It is quick if they come in long runs.

    `Table.take` would first join each column's chunks in memory.
    """
    batches = table.to_batches()
    starts = np.cumsum([0, *map(len, batches)])
    for span in spans(len(numbers), PIECE):
        wanted = numbers[span]
        rows = np.unique(wanted[wanted >= 0])
        homes, firsts = np.unique(np.searchsorted(starts, rows, "right") - 1, return_index=True)
        found = []
        for home, own in zip(homes, np.split(rows, firsts)[1:], strict=True):
            found.append(batches[home].take(own - starts[home]))
            if len(found) % 4 == 0:  # A few rows from everywhere would bring in the whole table.
                let_go()
        places = pa.array(np.searchsorted(rows, wanted), mask=wanted < 0)
        yield pa.Table.from_batches(found, table.schema).take(places)
        let_go()


def rows_at(table: pa.Table, numbers: Ints | Sequence[int]) -> pa.Table:
    """What `taken` gives, as one table."""
    return pa.concat_tables(taken(table, np.asarray(numbers, np.int64)))


def cells_at(column: pa.Array | pa.ChunkedArray, numbers: Ints | Sequence[int]) -> pa.ChunkedArray:
    """The same for one column."""
    return rows_at(pa.table({"cells": column}), numbers)[0]


def shuffled(column: pa.ChunkedArray, order: pa.Array | Ints) -> pa.ChunkedArray:
    """As `cells_at`, for numbers that come in no runs. It takes a copy of the column."""
    joined = whole(wide(column))
    return pa.chunked_array(joined.take(order[span]).cast(column.type) for span in spans(len(order), PIECE))


def by_hash(column: pa.ChunkedArray, usable: Mask | bool = True) -> Lookup:
    """The `usable` rows of a column of hashes, for `rows_with`."""
    hashes, usable = as_bytes(column), usable & as_mask(column.is_valid())
    let_go()
    return Lookup(hashes, usable)


def rows_with(values: pa.ChunkedArray, among: Lookup) -> Ints:
    """For each hash, the first row that has it, or -1."""
    own = (piece[0] for piece in pieces(pa.table({"value": values})))
    return np.concatenate([np.where(as_mask(one.is_valid()), among.find(as_bytes(one)), -1) for one in own])
