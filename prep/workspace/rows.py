"""The stages' tables laid side by side: where each input image stands now."""

from collections.abc import Iterator, Sequence
from itertools import repeat

import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask, as_mask
from prep.flags import FLAG_SETS
from prep.workspace.schema import CORRECTION, DEDUPE, FLAG_BITS, KEPT, SOURCE_PREFIX, SPLIT, UNCHOSEN
from prep.workspace.store import Record, Stage, Workspace


def is_unchosen(rows: pa.Table) -> Mask:
    """Which of resize's rows `--where` or a limit has filtered."""
    return as_mask(pc.match_substring_regex(rows["reason"], f"(^|; ){UNCHOSEN}--"))


def is_set_aside(rows: pa.Table) -> Mask:
    """Those of them that have a stored image. It stays, and dedupe goes on matching it, so it can return."""
    return is_unchosen(rows) & as_mask(rows["digest"].is_valid())


def source_labels(rows: pa.Table) -> pa.Table:
    """Resize's rows with the labels that the source gives, whatever the user has renamed or corrected."""
    names = [name for name in rows.column_names if name != CORRECTION and not name.startswith(SOURCE_PREFIX)]
    own = {name: SOURCE_PREFIX + name for name in names if SOURCE_PREFIX + name in rows.column_names}
    return pa.table({name: rows[own.get(name, name)] for name in names})


def joined_rows(workspace: Workspace, through: Stage, columns: Sequence[str] | None = None) -> pa.Table:
    """Resize's columns (all, or those named) with the verdicts of the stages up to `through`.

    `status` and `reason` are those of the last stage that had something to say. The columns of a stage that
    never ran, or comes after `through`, are null. A stale or unfinished stage is an error.
    `flags` lists the names of an image's quality flags, and is null if dedupe has not measured it.
    """
    return _joined(
        through, *(read and workspace.table(*read) for read in _reads(workspace, through, columns))
    )


def joined_batches(
    workspace: Workspace, through: Stage, columns: Sequence[str] | None = None
) -> Iterator[pa.Table]:
    """The same rows, a piece at a time."""
    reads = _reads(workspace, through, columns)
    pieces = zip(*(workspace.batches(*read) if read else repeat(None) for read in reads), strict=False)
    return (_joined(through, *tables) for tables in pieces)


def _reads(
    workspace: Workspace, through: Stage, columns: Sequence[str] | None
) -> list[tuple[Record, list[str] | None] | None]:
    """For each stage that has a say: its record, and the columns to read."""
    workspace.current(through)
    wanted = None if columns is None else list(dict.fromkeys([*columns, "status", "reason"]))
    deduped = workspace.last("dedupe") if through != "resize" else None
    split = workspace.last("split") if through == "split" else None
    reads = [(workspace.resized(), wanted), (deduped, None), (split, SPLIT.names)]
    return [(record, names) if record else None for record, names in reads]


def _joined(through: Stage, *tables: pa.Table | None) -> pa.Table:
    table, *later = tables
    assert table is not None  # resize's
    rows = dict(zip(table.column_names, table.columns, strict=True))
    for schema, verdicts in zip((DEDUPE, SPLIT), later, strict=True):
        for field in schema:
            column = pa.nulls(len(table), field.type) if verdicts is None else verdicts[field.name]
            if field.name == "reason":
                # A new verdict brings its own reason, but a warning adds to an earlier one.
                both = pc.binary_join_element_wise(rows["reason"], column, "; ")
                both = pc.if_else(pc.equal(rows["status"], KEPT), both, None)
                rows["reason"] = pc.coalesce(both, column, rows["reason"])
            elif field.name == "status":
                rows["status"] = pc.coalesce(column, rows["status"])
            else:
                rows[field.name] = column
    rows[FLAG_BITS] = pa.nulls(len(table), pa.uint8())
    if (deduped := later[0]) is not None:  # what it saw in the stored pixels
        rows |= {name: deduped[name] for name in deduped.column_names if name not in DEDUPE.names}
    rows["flags"] = pa.array(FLAG_SETS).take(rows[FLAG_BITS])
    if through == "split":  # which may have brought a duplicate back
        rows["duplicate_of"] = pc.if_else(pc.equal(rows["status"], KEPT), None, rows["duplicate_of"])
    return pa.table(rows)
