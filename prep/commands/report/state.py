"""A workspace as the report sees it: the current stages only, since a stale verdict would mislead."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prep.columns import Ints, Mask, as_mask, numbered, position_in, split_codes, splits_in
from prep.commands.report.page.model import Picture, StageState, Stored, Tile
from prep.fields import PixelKind, kinds
from prep.format import Schema
from prep.format.files import write_json
from prep.stages.split.groups.ids import Grouping
from prep.stages.split.model import TRAIN, Settings
from prep.workspace import Record, Workspace, joined_rows
from prep.workspace.files import read_json
from prep.workspace.schema import KEPT, MATCH_KINDS
from prep.workspace.store import STAGES, Stage

_AUDIT = "audit.json"


@dataclass(frozen=True)
class Pairs:
    """Dedupe's confirmed matches, as row numbers."""

    a: Ints
    b: Ints
    """-1 for an image of --against."""
    kind: Ints
    """Positions in `MATCH_KINDS`."""
    score: NDArray[np.float32]


@dataclass(frozen=True)
class State:
    workspace: Workspace
    records: dict[Stage, Record]
    """Of the stages that are done."""
    schema: Schema
    rows: pa.Table
    kept: Mask
    split_names: tuple[str, ...]
    given: Ints
    """The split that the source gave each row, or -1 throughout if it gave none or they were set aside."""
    splits: Ints
    """The split that each kept row is in, or -1."""
    clusters: Ints
    pictures: Ints
    keepers: Ints
    """The row in whose favour each was dropped, or -1."""
    is_keeper: Mask
    pairs: Pairs
    grouping: Grouping | None

    def own_column(self, stage: Stage, name: str) -> pa.ChunkedArray:
        """A column of one stage, before later ones had their say; null if the stage is not done."""
        if stage not in self.records:
            return pa.chunked_array([pa.nulls(len(self.rows), pa.string())])
        return self.workspace.table(self.records[stage], [name])[name]

    def tiles(self, rows: Sequence[int] | Ints) -> list[Tile]:
        return [self._tile(int(row)) for row in rows]

    def _tile(self, number: int) -> Tile:
        (row,) = self.rows[number : number + 1].to_pylist()
        split = (self.splits if self.kept[number] else self.given)[number]
        is_stored = row["part"] is not None
        fields = kinds(self.schema)
        return Tile(
            path=row["path"],
            status=row["status"],
            split=self.split_names[split] if split >= 0 else None,
            fold=row["fold"],
            drawings=[field.drawing(row) for field in fields],
            original=(row["original_width"], row["original_height"]) if is_stored else None,
            size=(row["width"], row["height"]) if is_stored else None,
            pictures=[
                Picture(field, Stored(row["part"], *(row[column] for column in field.place)))
                for field in fields
                if isinstance(field, PixelKind) and row[field.place.length]
            ],
            is_keeper=bool(self.is_keeper[number]),
        )


def stage_states(workspace: Workspace) -> dict[Stage, StageState]:
    states: dict[Stage, StageState] = {}
    for stage in STAGES:
        if (workspace.root / f"{stage}.unfinished").exists():
            states[stage] = "unfinished"
        elif workspace.last(stage) is None:
            states[stage] = "missing"
        else:
            rests_on_doubt = not {"stale", "unfinished"}.isdisjoint(states.values())
            states[stage] = "stale" if rests_on_doubt or workspace.problem(stage) else "done"
    return states


def read_state(workspace: Workspace, records: dict[Stage, Record]) -> State:
    """`records` has the stages that are done, in order, and resize among them."""
    rows = joined_rows(workspace, list(records)[-1])
    kept = as_mask(pc.equal(rows["status"], KEPT))
    settings = Settings.from_json(records["split"].settings) if "split" in records else None
    names = splits_in(rows["given_split"], rows["split"])
    given = split_codes(rows["given_split"], names)
    has_given = (given >= 0).any() and not (settings and (settings.ignore_given or settings.predicts))
    given = np.maximum(given, TRAIN) if has_given else np.full_like(given, -1)
    keepers = rows_of(rows["duplicate_of"], rows["path"])
    return State(
        workspace=workspace,
        records=records,
        schema=workspace.schema(records["resize"]),
        rows=rows,
        kept=kept,
        split_names=names,
        given=given,
        splits=np.where(kept, split_codes(rows["split"], names) if settings else given, -1),
        clusters=numbered(rows["cluster"])[0],
        # Equal bytes are one picture whether or not dedupe has run.
        pictures=numbered(rows["picture" if "dedupe" in records else "digest"])[0],
        keepers=keepers,
        is_keeper=np.bincount(keepers[keepers >= 0], minlength=len(rows)) > 0,
        pairs=_read_pairs(workspace, records.get("dedupe"), rows["path"]),
        grouping=settings or _audited_grouping(workspace, records["resize"]),
    )


def rows_of(names: pa.Array | pa.ChunkedArray, paths: pa.ChunkedArray) -> Ints:
    """The row with each of these paths, or -1. Only the names are hashed, as they are mostly the fewer."""
    codes, distinct = numbered(names)
    found = np.full(len(distinct) + 1, -1, np.int32)
    found[position_in(paths, distinct)] = np.arange(len(paths))
    found[-1] = -1
    return found[codes]


def remember_audit(workspace: Workspace, grouping: Grouping) -> None:
    """An audit commits no stage, so its groups are noted for the report, with the images that they fit."""
    note = {"group_by": list(grouping.group_by), "group_pattern": grouping.group_pattern}
    write_json(workspace.root / _AUDIT, {**note, "resize": workspace.resized().id})


def _audited_grouping(workspace: Workspace, resized: Record) -> Grouping | None:
    path = workspace.root / _AUDIT
    note = read_json(path) if path.exists() else None
    if note is None or note["resize"] != resized.id:
        return None
    return Settings(group_by=tuple(note["group_by"]), group_pattern=note["group_pattern"])


def _read_pairs(workspace: Workspace, deduped: Record | None, paths: pa.ChunkedArray) -> Pairs:
    if deduped is None:
        none = np.empty(0, np.int32)
        return Pairs(none, none, none, np.empty(0, np.float32))
    table = workspace.table(deduped, name="pairs")
    return Pairs(
        rows_of(table["path"], paths),
        np.where(as_mask(table["against"]), -1, rows_of(table["other"], paths)),
        position_in(table["kind"], pa.array(MATCH_KINDS)),
        table["score"].to_numpy(),
    )
