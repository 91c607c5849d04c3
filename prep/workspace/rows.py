"""The stages' tables laid side by side: where each input image stands now."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from prep.workspace.schema import DEDUPE, KEPT, SPLIT
from prep.workspace.store import Stage, Workspace


def joined_rows(workspace: Workspace, through: Stage, columns: Sequence[str] | None = None) -> pa.Table:
    """Resize's columns (all, or those named) with the verdicts of the stages up to `through`.

    `status` and `reason` are those of the last stage that had something to say. The columns of a stage that
    never ran, or comes after `through`, are null. A stale or unfinished stage is an error.
    """
    workspace.current(through)
    wanted = None if columns is None else list(dict.fromkeys([*columns, "status", "reason"]))
    table = workspace.table(workspace.resized(), wanted)
    rows = dict(zip(table.column_names, table.columns, strict=True))
    later = [
        (DEDUPE, workspace.last("dedupe") if through != "resize" else None),
        (SPLIT, workspace.last("split") if through == "split" else None),
    ]
    for schema, record in later:
        verdicts = workspace.table(record, schema.names) if record else None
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
    if through == "split":  # which may have brought a duplicate back
        rows["duplicate_of"] = pc.if_else(pc.equal(rows["status"], KEPT), None, rows["duplicate_of"])
    return pa.table(rows)
