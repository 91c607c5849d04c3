"""The columns of a scan's rows, and the way of entries into Arrow and back."""

import os
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from prep.columns import Mask, as_mask, whole
from prep.errors import PrepError
from prep.format import sample_key
from prep.sources.containers import STACKS
from prep.sources.stores.store import Entry
from prep.workspace.schema import GROUP_PREFIX, SOURCE_PATH

Cells: TypeAlias = pa.Array | pa.ChunkedArray | Sequence[Any]

_ENTRY = pa.struct(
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
_UNSAID = {
    "warning": pa.string(),
    "given_split": pa.string(),
    "folder": pa.string(),
    "label": pa.string(),
    "labels": pa.list_(pa.string()),  # has the last word over `label`
    "text": pa.large_string(),
    "mask": _ENTRY,
}
_AT_ONCE = 8192  # rows that are Python objects


def first_rows(images: Sequence[Entry], left_out: Sequence[str | None]) -> pa.Table:
    """Rows of which no reader has said anything."""
    listed = {"path": [image.path for image in images], "left_out": left_out}
    unsaid = {name: pa.nulls(len(images), kind) for name, kind in _UNSAID.items()}
    return pa.table({name: pa.array(cells, pa.string()) for name, cells in listed.items()} | unsaid)


def drained(images: list[Entry]) -> pa.ChunkedArray:
    """The entries as a column. The list is emptied on the way, so that memory never holds both."""
    chunks = []
    while images:
        chunks.append(as_column(images[-_AT_ONCE:], _ENTRY))
        del images[-_AT_ONCE:]
    return pa.chunked_array([chunk for column in reversed(chunks) for chunk in column.chunks], _ENTRY)


def finished(rows: pa.Table, fields: Sequence[str]) -> pa.Table:
    """The rows as `Scan` describes them. `fields` may name columns that readers added."""
    of_stacks = [name for name in rows.column_names if name.startswith((GROUP_PREFIX, SOURCE_PATH))]
    names = dict.fromkeys(["path", "left_out", "source", *_UNSAID, *fields, *of_stacks])
    columns = {name: rows[name] for name in names if name != "label"}
    files = [name for name, column in columns.items() if column.type == _ENTRY]
    keys = [pa.array(map(sample_key, batch["path"].to_pylist()), pa.string()) for batch in _batches(rows)]
    columns |= {
        "key": pa.chunked_array(keys),
        "folder": rows["folder"].fill_null(""),
        "labels": pc.coalesce(rows["labels"], as_lists(whole(rows["label"]))),
        **{f"has_{name}": rows[name].is_valid() for name in files[1:]},
        "version": pa.chunked_array(map(_versions, _batches(rows.select(files)))),
    }
    if pc.count_distinct(columns["key"]).as_py() != len(rows):
        raise PrepError("Two paths in the source hash to the same key; rename any folder above the images.")
    return pa.table(columns)


def file_columns(rows: pa.Table) -> list[str]:
    """Those that hold entries: `source`, then the files that follow it."""
    return list(dict.fromkeys(["source", *(field.name for field in rows.schema if field.type == _ENTRY)]))


def with_stacks(rows: pa.Table) -> Mask:
    """The rows that have a video, a DICOM file or a stack among their files."""
    kinds = [pc.struct_field(rows[name], "container") for name in file_columns(rows)]
    return np.asarray(np.any([as_mask(pc.is_in(own, pa.array(STACKS))) for own in kinds], axis=0))


def as_entries(files: Sequence[Entry | None]) -> pa.Array | pa.ChunkedArray:
    return as_column(files, _ENTRY)


def as_column(cells: Cells, kind: pa.DataType | None) -> pa.Array | pa.ChunkedArray:
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells.cast(kind or cells.type)
    if kind != _ENTRY:
        return pa.array(cells, kind)
    chunks = (
        [entry and (*entry[:2], os.fsencode(entry.file), *entry[3:]) for entry in cells[at : at + _AT_ONCE]]
        for at in range(0, len(cells), _AT_ONCE)
    )
    return pa.chunked_array([pa.array(chunk, _ENTRY) for chunk in chunks], _ENTRY)


def entries(column: pa.ChunkedArray) -> list[Entry | None]:
    """The `source` or `mask` column of a scan's rows, as entries."""
    return [
        None if path is None else Entry(path, store, os.fsdecode(file), *rest)
        for path, store, file, *rest in _cells(column, Entry._fields)
    ]


def _cells(column: pa.Array | pa.ChunkedArray, names: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    return zip(*(pc.struct_field(column, name).to_pylist() for name in names), strict=True)


def _batches(rows: pa.Table) -> Iterator[pa.Table]:
    return (rows.slice(at, _AT_ONCE) for at in range(0, len(rows), _AT_ONCE))


def as_lists(names: pa.Array) -> pa.Array:
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(names.is_valid().cast("int32"))])
    return pa.ListArray.from_arrays(offsets, names.drop_null(), mask=names.is_null())


def _versions(files: pa.Table) -> pa.Array:
    """Receipts are kept by version, so to spell it otherwise would decode every original again."""
    rows = zip(
        *(_cells(column, ("path", "size", "stamp", "inside")) for column in files.columns), strict=True
    )
    spelt = (
        ascii([file if file[3] else file[:3] for file in row if file[0] is not None]).encode() for row in rows
    )
    if pairs := files.column_names[2:]:  # which file is whose is part of the outcome
        present = zip(*(files[name].is_valid().to_pylist() for name in pairs), strict=True)
        spelt = (
            text + " ".join(compress(pairs, own)).encode() for text, own in zip(spelt, present, strict=True)
        )
    return pa.array(map(xxhash.xxh3_128_digest, spelt), pa.binary(16))
