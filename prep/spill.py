"""Tables that are too long for memory, as Arrow files that are mapped into it.

A spilled table is an ordinary `pa.Table`. Reading a column brings in its pages, which the system takes back
when memory is short, so a step needs room only for what it makes. The file has no name, and goes with the
last of its columns, however the process ends.
"""

import mmap
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa

from prep.columns import Ints, Mask, as_bytes, as_mask

PIECE = 1 << 13
"""The rows that are worked on at once. A table of no more stays in memory."""

_maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


def spilled(tables: Iterable[pa.Table], folder: Path) -> pa.Table:
    """One or more tables of the same columns as one, kept in `folder` if it is long."""
    groups = _grouped(tables)
    if len(first := next(groups)) <= PIECE:
        return first
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as file:
        with pa.ipc.new_stream(file, first.schema) as writer:
            writer.write_table(first.combine_chunks())
            del first
            for group in groups:
                writer.write_table(group.combine_chunks())
        file.flush()
        _maps.add(mapped := mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
    batches = []
    for batch in pa.ipc.open_stream(pa.py_buffer(mapped)):
        batches.append(batch)
        let_go()  # Reading its header brings in the pages around.
    return pa.Table.from_batches(batches)


def _grouped(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The system maps 64 KiB around what is read, which in a short chunk would be the other columns."""
    group, rows = [], 0
    for table in tables:
        group.append(table)
        if (rows := rows + len(table)) >= 4 * PIECE:
            yield pa.concat_tables(group)
            group, rows = [], 0
    if group:
        yield pa.concat_tables(group)


def let_go() -> None:
    """Give back the pages that have been read, which a scheduler would count as this process's memory."""
    for mapped in _maps:
        mapped.madvise(mmap.MADV_DONTNEED)
    if _maps:
        pa.default_memory_pool().release_unused()


def pieces(table: pa.Table) -> Iterator[pa.Table]:
    """At least one. Each is let go when the next is asked for."""
    for start in range(0, max(len(table), 1), PIECE):
        yield table[start : start + PIECE]
        let_go()


def taken(table: pa.Table, numbers: Ints) -> Iterator[pa.Table]:
    """The rows with these numbers in pieces, with nulls for -1. It is quick if they come in long runs.

    `Table.take` would first join each column's chunks in memory.
    """
    batches = table.to_batches()
    starts = np.cumsum([0, *map(len, batches)])
    for start in range(0, max(len(numbers), 1), PIECE):
        wanted = numbers[start : start + PIECE]
        rows = np.unique(wanted[wanted >= 0])
        homes, firsts = np.unique(np.searchsorted(starts, rows, "right") - 1, return_index=True)
        found = (
            batches[home].take(own - starts[home])
            for home, own in zip(homes, np.split(rows, firsts)[1:], strict=True)
        )
        places = pa.array(np.searchsorted(rows, wanted), mask=wanted < 0)
        yield pa.Table.from_batches(found, table.schema).take(places)
        let_go()


def rows_with(values: pa.ChunkedArray, column: pa.ChunkedArray, usable: Mask | bool = True) -> Ints:
    """For each value, the first `usable` row that has it in `column`, or -1. They are hashes of one size.

    Sorting them takes a third of the memory of Arrow's hash table.
    """
    rows, found = np.flatnonzero(usable & as_mask(column.is_valid())), np.full(len(values), -1)
    if len(rows):
        hashes = as_bytes(column)[rows]
        let_go()
        order = np.argsort(hashes, kind="stable")
        for start, piece in zip(count(0, PIECE), pieces(pa.table({"value": values}))):
            wanted = as_bytes(piece["value"])
            nearest = order.take(np.searchsorted(hashes, wanted, sorter=order), mode="clip")
            is_there = (hashes[nearest] == wanted) & as_mask(piece["value"].is_valid())
            found[start : start + PIECE] = np.where(is_there, rows[nearest], -1)
    return found
