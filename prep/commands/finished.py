"""A finished dataset's samples as a workspace's rows, for the commands that look at either.

A dataset does not know its originals, so their size is given as that of the stored image.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints
from prep.errors import PrepError
from prep.fields import Kind, PixelKind
from prep.fields.kind import Column, Held
from prep.flags import FLAG_SETS
from prep.format import NO_FOLD, Manifest
from prep.format.flags import read_flags
from prep.format.index import Records
from prep.format.manifest import MANIFEST, UNFINISHED_FOLDER, Shard
from prep.format.reader import load_array
from prep.format.remote import is_url
from prep.format.rows import read_members, shard_records
from prep.format.schema import META
from prep.format.storage import Store
from prep.options.base import AnyPath
from prep.spill import shuffled
from prep.workspace.marker import is_workspace
from prep.workspace.schema import COLUMN_PREFIX, DEDUPE, FLAG_BITS, KEPT

_SIDES = ("width", "height")
_ROWS_AT_ONCE = 4096  # that are Python objects


def is_dataset(place: AnyPath) -> bool:
    """Whether it is one rather than a workspace. To be neither is an error."""
    if is_url(place):
        return True
    if is_workspace(place):
        return False
    if not any(Path(place, name).exists() for name in (MANIFEST, UNFINISHED_FOLDER)):
        raise PrepError(f"{place} is not a workspace or a dataset; `prep run SRC OUT` makes both.")
    return True


def dataset_rows(store: Store, manifest: Manifest, fields: Sequence[Kind]) -> pa.Table:
    """In the order of their paths, with the columns of these fields. `part` is the name of a shard."""
    tables = []
    for name, split in manifest.splits.items():
        ids = load_array(store, split.labels) if split.labels else np.empty(0, np.int32)
        flags, done = read_flags(store, manifest, name), 0
        for shard, records in shard_records(store, split):
            for start in range(0, len(records), _ROWS_AT_ONCE):
                some = records[start : start + _ROWS_AT_ONCE]
                columns = _of_samples(store, manifest, shard, some)
                columns["split"] = pa.repeat(name, len(some))
                if flags is not None:
                    columns[FLAG_BITS] = pa.array(flags[done : (done := done + len(some))])
                for field in fields:
                    columns |= field.restored(_held(store, manifest, shard, some, ids, field))
                tables.append(pa.table(columns))
    rows = pa.concat_tables(tables, promote_options="default")
    del tables
    order, columns = pc.sort_indices(rows["path"]), {}
    for name in rows.column_names:  # one at a time, so that the table is never held twice
        columns[name], rows = shuffled(rows[name], order), rows.drop_columns(name)
    unknown = dict.fromkeys([*DEDUPE.names, "given_split", "digest"], pa.nulls(len(order), pa.string()))
    originals = {f"original_{side}": columns[side] for side in _SIDES}
    columns.setdefault(FLAG_BITS, pa.nulls(len(order), pa.uint8()))
    columns["flags"] = pa.array(FLAG_SETS).take(columns[FLAG_BITS])
    return pa.table({**unknown, "status": pa.repeat(KEPT, len(order)), **columns, **originals})


def _of_samples(store: Store, manifest: Manifest, shard: Shard, records: Records) -> dict[str, Column]:
    """What the index and `KEY.json` hold besides the fields. The kept columns are its other texts."""
    metas = pa.array(json.loads(b"[%b]" % b",".join(read_members(store, shard, records, META))))
    described = {field.name for field in manifest.schema if not field.extension}
    columns = {
        "key": pa.array(records["key"].astype(str), pa.string()),
        "part": pa.repeat(shard.name, len(records)),
        "fold": pa.array(records["fold"], mask=records["fold"] == NO_FOLD),
        **{side: pa.array(records[side].astype(np.int32)) for side in _SIDES},
    }
    for key, cells in zip(metas.type, metas.flatten(), strict=True):
        if key.name in ("path", "group"):
            columns[key.name] = cells
        elif key.name not in described and pa.types.is_string(key.type):
            columns[COLUMN_PREFIX + key.name] = cells
    return columns


def _held(store: Store, manifest: Manifest, shard: Shard, records: Records, ids: Ints, field: Kind) -> Held:
    is_read = field.field.extension and not isinstance(field, PixelKind) and not manifest.is_tree
    members = read_members(store, shard, records, field.name) if is_read else [b""] * len(records)
    return Held(records, ids, members)
