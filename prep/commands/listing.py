"""`prep list`: where each input image stands."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from prep.commands.finished import dataset_rows, is_dataset
from prep.conditions import meeting, read_condition
from prep.fields import Kind, annotations, columns_of
from prep.fields.kind import Column
from prep.format.manifest import open_dataset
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


class _Rows(NamedTuple):
    table: pa.Table
    fields: list[Kind]
    more: Mapping[str, Column]
    """Further columns to print."""


def list_rows(work: AnyPath, *, where: str | Sequence[str] = ()) -> Iterator[dict[str, Any]]:
    """One dictionary per input image of the workspace `work`, sorted by path, as `prep list` prints them.

    A stale stage is left out, with a warning. `work` may be a finished dataset, which has only kept images.
    The conditions of `where` may name the source's columns as well as the printed ones.
    """
    conditions = list(map(read_condition, [where] if isinstance(where, str) else where))
    rows, fields, more = (
        _of_dataset(work) if is_dataset(work) else _of_workspace(Workspace.open(work), whole=bool(conditions))
    )
    listed = {name: column for field in fields for name, column in field.listed(rows).items()}
    listed |= {name: own for name, own in more.items() if name not in listed}
    real_paths = (rows[name] for name in (SOURCE_PATH, "path") if name in rows.column_names)
    columns = {
        **{name: rows[name] for name in rows.column_names},
        **listed,
        SOURCE_PATH: pc.coalesce(*real_paths),
    }
    table = pa.table({name: columns[name] for name in dict.fromkeys([*FIELDS, *listed])})
    if conditions:
        table = table.filter(meeting(pa.table(columns), conditions, also=table.column_names))
    return (row for batch in table.to_batches(8192) for row in batch.to_pylist())


def _of_workspace(workspace: Workspace, *, whole: bool) -> _Rows:
    fields = annotations(workspace.schema())
    through: Stage = "resize"
    for stage in STAGES[1:]:
        if problem := workspace.problem(stage):
            log.warning("%s Its verdicts are not shown.", problem)
            break
        through = stage
    paths = ["path", SOURCE_PATH] if workspace.resized().details.get("has_pseudonyms") else ["path"]
    wanted = [*paths, "given_split", "key", "width", "height", *columns_of(fields)]
    rows = joined_rows(workspace, through, None if whole else wanted)
    has_split = through == "split" and workspace.last("split") is not None
    splits = pc.if_else(pc.equal(rows["status"], KEPT), rows["split" if has_split else "given_split"], None)
    rows = rows.drop_columns("split").append_column("split", splits)
    review = read_review(workspace)
    return _Rows(rows, fields, review.listed(rows) if review else {})


def _of_dataset(place: AnyPath) -> _Rows:
    store, manifest = open_dataset(place)
    fields = [field for field in annotations(manifest.schema) if not field.field.extension or field.captions]
    return _Rows(dataset_rows(store, manifest, fields), fields, {})
