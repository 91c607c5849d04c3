"""`prep list`: where each input image stands."""

import logging
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from prep.fields import annotations, columns_of
from prep.options.base import AnyPath
from prep.workspace import Workspace, joined_rows
from prep.workspace.review import read_review
from prep.workspace.schema import KEPT, SOURCE_PATH
from prep.workspace.store import STAGES, Stage

FIELDS = (
    *("path", "status", "reason", "label", "cluster", "duplicate_of"),
    *("group", "split", "fold", "key", "width", "height", "flags", SOURCE_PATH),
)

log = logging.getLogger(__name__)


def list_rows(work: AnyPath) -> Iterator[dict[str, Any]]:
    """One dictionary per input image of the workspace `work`, sorted by path, as `prep list` prints them.

    A stale stage is left out, with a warning.
    """
    workspace = Workspace.open(work)
    fields = annotations(workspace.schema())
    through: Stage = "resize"
    for stage in STAGES[1:]:
        if problem := workspace.problem(stage):
            log.warning("%s Its verdicts are not shown.", problem)
            break
        through = stage
    paths = ["path", SOURCE_PATH] if workspace.resized().details.get("has_pseudonyms") else ["path"]
    rows = joined_rows(
        workspace, through, [*paths, "given_split", "key", "width", "height", *columns_of(fields)]
    )
    has_split = through == "split" and workspace.last("split") is not None
    listed = {name: column for field in fields for name, column in field.listed(rows).items()}
    listed |= {name: own for name, own in read_review(workspace).listed().items() if name not in listed}
    columns = {
        **{name: rows[name] for name in rows.column_names},
        **listed,
        SOURCE_PATH: pc.coalesce(rows[paths[-1]], rows["path"]),
        "split": pc.if_else(
            pc.equal(rows["status"], KEPT), rows["split" if has_split else "given_split"], None
        ),
    }
    table = pa.table({name: columns[name] for name in dict.fromkeys([*FIELDS, *listed])})
    return (row for batch in table.to_batches(8192) for row in batch.to_pylist())
