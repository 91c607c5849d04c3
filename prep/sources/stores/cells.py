"""The way of entries into Arrow and back."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from prep.sources.stores.packed import runs
from prep.sources.stores.store import Entry
from prep.spill import pieces, spilled

Cells: TypeAlias = pa.Array | pa.ChunkedArray | Sequence[Any]

ENTRY = pa.struct(
    [
        ("path", pa.string()),
        ("store", pa.string()),
        ("file", pa.large_binary()),
        ("position", pa.int64()),
        ("size", pa.int64()),
        ("stamp", pa.int64()),
        ("file_stamp", pa.int64()),
        ("container", pa.string()),
        ("dangling", pa.bool_()),
        ("inside", pa.string()),
        ("whole", pa.int64()),
        ("lot", pa.int64()),
    ]
)


def long_column(cells: Iterable[Any], kind: pa.DataType, spool: Path) -> pa.ChunkedArray:
    """As `as_column`, for more cells than fit in memory."""
    return spilled((pa.table({"cells": as_column(run, kind)}) for run in runs(cells)), spool)[0]


def as_entries(files: Sequence[Entry | None]) -> pa.Array | pa.ChunkedArray:
    return as_column(files, ENTRY)


def as_column(cells: Cells, kind: pa.DataType | None) -> pa.Array | pa.ChunkedArray:
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells.cast(kind or cells.type)
    if kind != ENTRY:
        return pa.array(cells, kind)
    chunks = (
        [entry and (*entry[:2], os.fsencode(entry.file), *entry[3:]) for entry in run] for run in runs(cells)
    )
    return pa.chunked_array([pa.array(chunk, ENTRY) for chunk in chunks], ENTRY)


def entries(column: pa.ChunkedArray) -> list[Entry | None]:
    """The `source` or `mask` column of a scan's rows, as entries."""
    return [
        None if path is None else Entry(path, store, os.fsdecode(file), *rest)
        for path, store, file, *rest in fields_of(column, Entry._fields)
    ]


def each_entry(column: pa.ChunkedArray) -> Iterator[Entry]:
    """Those that a long column has."""
    return (entry for piece in pieces(pa.table({"files": column})) for entry in entries(piece[0]) if entry)


def fields_of(column: pa.Array | pa.ChunkedArray, names: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    return zip(*(pc.struct_field(column, name).to_pylist() for name in names), strict=True)
