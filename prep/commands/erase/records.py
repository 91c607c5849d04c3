"""Each stage's record and tables without the erased rows.

No stage runs, so nothing can refuse and no other image's verdict changes. A stage that was current stays so.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask, as_mask, numbered, position_in
from prep.commands.erase.choosing import Chosen, in_step
from prep.commands.erase.words import Words
from prep.spill import cells_at
from prep.stages.split.groups.ids import plain_ids
from prep.vocabulary import fold
from prep.workspace import Record, Workspace
from prep.workspace.erased import Erased, as_digests
from prep.workspace.schema import DUPLICATE, FILTERED
from prep.workspace.store import STAGES, Stage

_OUT_OF_DATE = "erased"
"""An id that no record has, for a stale one's inputs."""


def without_erased(workspace: Workspace, chosen: Chosen, words: Words, erased: Erased) -> dict[Stage, Record]:
    """The new records. Their tables are written, but nothing names those yet."""
    current, records = in_step(workspace), dict[Stage, Record]()
    for stage in STAGES:
        if (record := workspace.last(stage)) is None:
            continue
        tables = {}
        for name in record.tables:
            table = workspace.table(record, name=name)
            named = _named(table, words, erased) if stage != "resize" else None
            # A stale stage's verdicts are of rows that are no longer known, and of use to no stage.
            if stage in current or (named is not None and name != "pairs"):
                tables[name] = _unspoken(table.filter(~(chosen.going if named is None else named)), words)
        inputs: dict[str, str | None] = dict.fromkeys(record.inputs, _OUT_OF_DATE)
        if stage in current:
            inputs = record.inputs | {str(name): earlier.id for name, earlier in records.items()}
        details = words.without(record.details)
        names = workspace.store_tables(stage, tables)
        records[stage] = replace(record, details=details, inputs=inputs, tables=names)
    return records


def is_in_ledger(workspace: Workspace, words: Words, erased: Erased) -> bool:
    """The ledger outlives the images, so it may hold what is erased when no row does."""
    record = workspace.last("split")
    tables = (workspace.table(record, name=name) for name in ("placements", "ids")) if record else ()
    return any(np.any(_named(table, words, erased)) for table in tables)


def _named(table: pa.Table, words: Words, erased: Erased) -> Mask | None:
    """The rows that speak of the erased. None if the table has a row for each of resize's instead."""
    wanted = {
        **dict.fromkeys(("path", "other"), pa.array(words.paths, pa.string())),
        **dict.fromkeys(("digest", "path_digest", "other_digest"), as_digests(erased.digests)),
        "key": pa.array(list(erased.keys), pa.string()),
    }
    found = [position_in(table[name], wanted[name]) >= 0 for name in wanted if name in table.column_names]
    if "id" in table.column_names:
        ids = plain_ids(table["id"])
        found.append(np.zeros(len(table), np.bool_))
        for kind in pc.unique(table["kind"]).to_pylist():
            own = pa.array(words.ids.get(fold(kind), ()), pa.string())
            found.append(as_mask(pc.equal(table["kind"], kind)) & (position_in(ids, own) >= 0))
    return np.asarray(np.any(found, axis=0)) if found else None


def _unspoken(table: pa.Table, words: Words) -> pa.Table:
    """What the other rows say of the erased ones. One that was dropped for them waits for dedupe."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    if "reason" in columns:
        codes, reasons = numbered(table["reason"])
        said = pa.array(map(words.in_reason, reasons.to_pylist()), reasons.type)
        columns["reason"] = cells_at(said, codes).cast(table["reason"].type)
    if "duplicate_of" in columns:
        orphan = position_in(table["duplicate_of"], pa.array(words.paths, pa.string())) >= 0
        columns["duplicate_of"] = pc.if_else(orphan, None, table["duplicate_of"])
        orphan &= as_mask(pc.equal(table["status"], DUPLICATE))
        columns["status"] = pc.if_else(orphan, FILTERED, table["status"])
    return pa.table(columns, table.schema)
