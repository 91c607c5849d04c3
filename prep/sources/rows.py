"""The columns of a scan's rows."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from prep.columns import Mask, as_bytes, as_mask, whole
from prep.errors import PrepError
from prep.format import sample_key
from prep.format.index import KEY_LENGTH
from prep.sources.containers import STACKS
from prep.sources.stores.cells import ENTRY, fields_of, long_column
from prep.sources.stores.packed import paths_of
from prep.sources.stores.store import Entry
from prep.spill import pieces, spilled
from prep.workspace.schema import GROUP_PREFIX, SOURCE_PATH

_UNSAID = {
    "warning": pa.string(),
    "given_split": pa.string(),
    "folder": pa.string(),
    "label": pa.string(),
    "labels": pa.list_(pa.string()),  # has the last word over `label`
    "text": pa.large_string(),
    "mask": ENTRY,
}


def first_rows(images: Sequence[Entry], left_out: Sequence[str | None], spool: Path) -> pa.Table:
    """Rows of which no reader has said anything."""
    paths = long_column(paths_of(images), pa.string(), spool)
    nulls = {name: pa.nulls(max(map(len, paths.chunks)), kind) for name, kind in _UNSAID.items()}
    unsaid = {  # Their chunks share one buffer.
        name: pa.chunked_array([one[: len(chunk)] for chunk in paths.chunks], one.type)
        for name, one in nulls.items()
    }
    return pa.table({"path": paths, "left_out": pa.array(left_out, pa.string()), **unsaid})


def finished(rows: pa.Table, fields: Sequence[str], spool: Path) -> pa.Table:
    """The rows as `Scan` describes them. `fields` may name columns that readers added."""
    of_stacks = [name for name in rows.column_names if name.startswith((GROUP_PREFIX, SOURCE_PATH))]
    names = dict.fromkeys(["path", "left_out", "source", *_UNSAID, *fields, *of_stacks])
    rows = rows.select(list(names))
    derived = spilled(map(_derived, pieces(rows)), spool)
    columns = {name: own[name] for own in (rows.drop_columns("label"), derived) for name in own.column_names}
    rows = pa.table(columns)
    keys = np.sort(as_bytes(rows["key"].cast(pa.binary(KEY_LENGTH))))
    if (keys[1:] == keys[:-1]).any():
        raise PrepError("Two paths in the source hash to the same key; rename any folder above the images.")
    return rows


def _derived(rows: pa.Table) -> pa.Table:
    files = file_columns(rows)
    columns = {
        "key": pa.array(map(sample_key, rows["path"].to_pylist()), pa.string()),
        "folder": rows["folder"].fill_null(""),
        "labels": pc.coalesce(rows["labels"], as_lists(whole(rows["label"]))),
        **{f"has_{name}": rows[name].is_valid() for name in files[1:]},
        "version": _versions(rows.select(files)),
    }
    return pa.table(columns)


def file_columns(rows: pa.Table) -> list[str]:
    """Those that hold entries: `source`, then the files that follow it."""
    return list(dict.fromkeys(["source", *(field.name for field in rows.schema if field.type == ENTRY)]))


def with_stacks(rows: pa.Table) -> Mask:
    """The rows that have a video, a DICOM file or a stack among their files."""
    kinds = [pc.struct_field(rows[name], "container") for name in file_columns(rows)]
    return np.asarray(np.any([as_mask(pc.is_in(own, pa.array(STACKS))) for own in kinds], axis=0))


def as_lists(names: pa.Array) -> pa.Array:
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(names.is_valid().cast("int32"))])
    return pa.ListArray.from_arrays(offsets, names.drop_null(), mask=names.is_null())


def _versions(files: pa.Table) -> pa.Array:
    """Receipts are kept by version, so to spell it otherwise would decode every original again."""
    rows = zip(
        *(fields_of(column, ("path", "size", "stamp", "inside")) for column in files.columns), strict=True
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
