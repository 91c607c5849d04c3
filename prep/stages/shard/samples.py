"""From the workspace's rows to the samples of a dataset, as a table with a row for each.

key, width, height, fold    as the index holds them
meta                        `KEY.json`
NAME                        for each field, what `Kind.stored` gives
part, and a `Place`         for each field with pixels, where its file lies
rank                        a hash of seed and key, by which the samples are ordered
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from prep.fields import Kind, columns_of, kinds, places
from prep.fields.captions import with_inherited_captions
from prep.format import NO_FOLD, Schema
from prep.format.schema import META
from prep.workspace.schema import COLUMN_PREFIX, KEPT

_ROWS_AT_ONCE = 8192
_ORIGINAL_SIZE = ("original_width", "original_height")


def needed_columns(schema: Schema, details: Mapping[str, Any]) -> list[str]:
    """Of resize's table, whose record has these `details`."""
    published = (COLUMN_PREFIX + name for name in details["kept_columns"])
    return ["path", "key", "part", "width", "height", *_ORIGINAL_SIZE, *columns_of(kinds(schema)), *published]


def as_samples(rows: pa.Table, schema: Schema, details: Mapping[str, Any], seed: int) -> pa.Table:
    """The kept rows, in their order. The others are still needed for what their keepers inherit."""
    fields = kinds(schema)
    for field in fields:
        rows = field.inherited(rows)
    for column in _caption_columns(details["kept_columns"]):
        rows = with_inherited_captions(rows, column)
    has_folds = rows["fold"].null_count < len(rows)
    numbers = [*(["fold"] if has_folds else []), *(_ORIGINAL_SIZE if details["pixel_annotations"] else [])]
    where = [column for place in places(schema).values() for column in (place.offset, place.length)]
    salt = b"%d:" % seed

    def converted(rows: pa.Table) -> pa.Table:
        ranks = [xxhash.xxh3_64_intdigest(salt + key.encode()) for key in rows["key"].to_pylist()]
        columns = {name: rows[name] for name in ("key", "width", "height", "part", *where)}
        columns |= {field.name: field.stored(rows) for field in fields}
        columns["fold"], columns["rank"] = rows["fold"].fill_null(NO_FOLD), pa.array(ranks, pa.uint64())
        columns[META] = _meta(rows, fields, numbers, details["kept_columns"])
        return pa.table(columns)

    slices = (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))
    return pa.concat_tables(converted(some.filter(pc.equal(some["status"], KEPT))) for some in slices)


def _caption_columns(published: Sequence[str]) -> Iterator[str]:
    """Those of the source's own columns that hold captions, as a key of a JSON sidecar may."""
    if published:
        from prep.vocabulary import CAPTION_NAMES, bare  # late, since most runs publish none

        yield from (COLUMN_PREFIX + name for name in published if bare(name) in CAPTION_NAMES)


def _meta(
    rows: pa.Table, fields: Sequence[Kind], numbers: Sequence[str], published: Sequence[str]
) -> pa.Array:
    """Each sample's `KEY.json`. Only a number may be null, as Hugging Face fixes types from the first few."""
    keys = {"path": rows["path"]}
    for field in fields:
        keys |= field.described(rows)
    keys["group"] = pc.coalesce(rows["group"], rows["key"])
    keys |= {name: rows[name].fill_null(NO_FOLD) for name in numbers}
    for column in published:
        name = column
        while name in keys or (name != column and name in published):
            name = f"source_{name}"
        keys[name] = rows[COLUMN_PREFIX + column]
    return pa.array(map(json.dumps, pa.table(keys).to_pylist()), pa.large_binary(), size=len(rows))
