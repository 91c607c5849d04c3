"""From the workspace's rows to the samples of a dataset, as a table with a row for each.

key, width, height, fold    as the index holds them
meta                        `KEY.json`
NAME                        for each field, what `Kind.stored` gives
part, and a `Place`         for each field with pixels, where its file lies
flag_bits                   its quality flags, or null
rank                        a hash of seed and key, by which the samples are ordered
"""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from prep.columns import Ints, as_mask, wide
from prep.fields import Kind, PixelKind, columns_of, kinds, places
from prep.fields.captions import with_inherited_captions
from prep.format import NO_FOLD, Schema
from prep.format.schema import META
from prep.format.tar import BLOCK
from prep.splits import TRAIN, in_order
from prep.workspace import Workspace, joined_batches
from prep.workspace.schema import COLUMN_PREFIX, FLAG_BITS, KEPT

_ROWS_AT_ONCE = 4096
_ORIGINAL_SIZE = ("original_width", "original_height")


@dataclass(frozen=True)
class Survey:
    """What must be known of all the rows before any becomes a sample."""

    splits: list[str]
    """Those that have samples, in order."""
    folds: int
    absent: set[str]
    """The fields whose files are all gone."""
    has_flags: bool
    givers: pa.Table
    """The captions of dropped copies, in order of `duplicate_of`, the path of the copy that inherits them."""


def survey(workspace: Workspace, schema: Schema) -> Survey:
    fields, details = kinds(schema), workspace.resized().details
    files = [field for field in fields if isinstance(field, PixelKind)]
    captions = [name for field in fields for name in field.captions]
    captions += _caption_columns(details["kept_columns"])
    splits, folds, absent, givers = set(), 0, {field.name for field in files}, []
    has_flags = False
    for rows in joined_batches(workspace, "split", ["given_split", *columns_of(files), *captions]):
        is_kept = as_mask(pc.equal(rows["status"], KEPT))
        splits.update(pc.unique(_splits(rows).filter(is_kept)).to_pylist())
        folds = max(folds, pc.max(rows["fold"].fill_null(NO_FOLD)).as_py() + 1 if len(rows) else 0)
        absent -= {field.name for field in files if field.present(rows)[is_kept].any()}
        has_flags |= rows[FLAG_BITS].null_count < len(rows)
        gives = as_mask(rows["duplicate_of"].is_valid()) & bool(captions)
        keepers = wide(rows["duplicate_of"])
        givers.append(rows.select(captions).append_column("duplicate_of", keepers).filter(gives))
    ordered = pa.concat_tables(givers).sort_by("duplicate_of")
    return Survey(list(in_order(splits)), folds, absent, has_flags, ordered)


def sample_batches(
    workspace: Workspace, schema: Schema, found: Survey, seed: int
) -> Iterator[tuple[pa.Table, Ints]]:
    """The kept rows as samples, in their order, with the place of each one's split in `found.splits`."""
    details, fields = workspace.resized().details, kinds(schema)
    numbers = [*(["fold"] if found.folds else []), *(_ORIGINAL_SIZE if details["pixel_annotations"] else [])]
    where = [column for place in places(schema).values() for column in (place.offset, place.length)]
    salt = b"%d:" % seed

    def converted(rows: pa.Table) -> pa.Table:
        ranks = [xxhash.xxh3_64_intdigest(salt + key.encode()) for key in rows["key"].to_pylist()]
        columns = {name: rows[name] for name in ("key", "width", "height", "part", FLAG_BITS, *where)}
        columns |= {field.name: field.stored(rows) for field in fields}
        columns |= {name: own for field in fields for name, own in field.restated(rows).items()}
        columns["fold"], columns["rank"] = rows["fold"].fill_null(NO_FOLD), pa.array(ranks, pa.uint64())
        columns[META] = _meta(rows, fields, numbers, details["kept_columns"])
        return pa.table(columns)

    for batch in joined_batches(workspace, "split", _needed_columns(schema, details)):
        for start in range(0, len(batch), _ROWS_AT_ONCE):
            rows = batch[start : start + _ROWS_AT_ONCE]
            if rows := rows.filter(pc.equal(rows["status"], KEPT)):
                splits = pc.index_in(_splits(rows), pa.array(found.splits)).to_numpy().astype(np.uint16)
                yield converted(_inheriting(rows, found.givers)), splits


def tar_sizes(samples: pa.Table, schema: Schema) -> Ints:
    """The bytes that each sample takes in a tar."""
    files = places(schema)
    blocks: Ints = np.full(len(samples), 2 * schema.has_cls)  # `KEY.cls` and its header
    for member in schema.members:
        lengths = samples[files[member].length] if member in files else pc.binary_length(samples[member])
        blocks += 1 - -lengths.fill_null(0).to_numpy() // BLOCK
    return BLOCK * blocks


def filled_fields(samples: pa.Table, schema: Schema) -> Ints:
    """How many each sample has of labels and numbers."""
    filled = [as_mask(samples[field.name].is_valid()) for field in schema if field.is_number]
    if not schema.label.is_number:
        filled.append(as_mask(pc.greater(pc.list_value_length(samples[schema.label.name]), 0)))
    counts: Ints = np.sum(filled, axis=0, dtype=np.int16)
    return counts


def _needed_columns(schema: Schema, details: Mapping[str, Any]) -> list[str]:
    """Of resize's table, whose record has these `details`."""
    published = (COLUMN_PREFIX + name for name in details["kept_columns"])
    own = ("path", "key", "given_split", "part", "width", "height", *_ORIGINAL_SIZE)
    return [*own, *columns_of(kinds(schema)), *published]


def _splits(rows: pa.Table) -> pa.ChunkedArray:
    return pc.coalesce(rows["split"], rows["given_split"], TRAIN)


def _inheriting(rows: pa.Table, givers: pa.Table) -> pa.Table:
    """Kept rows with their copies' captions. Paths are in order, so few givers need looking at."""
    if not givers:
        return rows
    first, last = pc.min_max(rows["path"]).as_py().values()
    keepers, text = givers["duplicate_of"], methodcaller("as_py")
    near = givers[bisect_left(keepers, first, key=text) : bisect_right(keepers, last, key=text)]
    own = near.filter(pc.is_in(near["duplicate_of"], rows["path"]))
    captions = [name for name in own.column_names if name != "duplicate_of"]
    both = pa.concat_tables([rows.select(["path", *captions]), own], promote_options="default")
    for name in captions:
        inherited = with_inherited_captions(both, name)[name][: len(rows)]
        rows = rows.set_column(rows.schema.get_field_index(name), name, inherited)
    return rows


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
