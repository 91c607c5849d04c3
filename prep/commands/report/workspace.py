"""A workspace as the report sees it: the current stages only, since a stale verdict would mislead."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import as_mask, numbered, position_in, split_codes, splits_in, wide
from prep.commands.report.page.model import Picture, StageState
from prep.commands.report.state import CHOSEN_BY, NO_CORRECTIONS, NO_PAIRS, Pairs, State
from prep.conditions import Condition, columns_for
from prep.format.files import write_json
from prep.graph import pair_keys, paired
from prep.quality.findings import Findings, examine
from prep.spill import spilled
from prep.stages.dedupe.verdicts.overrides import MATCH
from prep.stages.split.groups.ids import Grouping
from prep.stages.split.model import TRAIN, Settings
from prep.stages.split.settings import with_source_groups
from prep.vocabulary import fold
from prep.workspace import PartReader, Record, Workspace
from prep.workspace.files import read_json
from prep.workspace.review import read_review
from prep.workspace.rows import joined_batches
from prep.workspace.schema import COLUMN_PREFIX, KEPT, MATCH_KINDS
from prep.workspace.store import STAGES, Stage

_AUDIT = "audit.json"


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


def read_state(
    workspace: Workspace,
    records: dict[Stage, Record],
    conditions: Sequence[Condition],
    examined: Findings | None,
    scratch: Path,
) -> State:
    """`records` has the stages that are done, in order, and resize among them.

    The rows are mapped from a file in `scratch`, since of most columns only the few cells shown are read.
    """
    settings = Settings.from_json(records["split"].settings) if "split" in records else None
    resized = records["resize"]
    grouping = with_source_groups(settings, workspace) if settings else _audited_grouping(workspace, resized)
    columns = _columns(workspace.shape(resized)[1].names, records, grouping, conditions)
    through = list(records)[-1]
    examined = examined or examine(workspace, through)  # first, so that its columns have gone by then
    rows = spilled(joined_batches(workspace, through, columns), scratch)
    kept = as_mask(pc.equal(rows["status"], KEPT))
    names = splits_in(rows["given_split"], rows["split"])
    given = split_codes(rows["given_split"], names)
    has_given = (given >= 0).any() and not (settings and (settings.ignore_given or settings.predicts))
    given = np.maximum(given, TRAIN) if has_given else np.full_like(given, -1)
    deduped = workspace.last("dedupe")

    def own_column(stage: Stage, name: str) -> pa.ChunkedArray:
        if stage not in records:
            return pa.chunked_array([pa.nulls(len(rows), pa.string())])
        return workspace.table(records[stage], [name])[name]

    return State(
        settings={stage: record.settings for stage, record in records.items()},
        schema=workspace.schema(resized),
        rows=rows,
        kept_columns=resized.details["kept_columns"],
        kept=kept,
        split_names=names,
        given=given,
        splits=np.where(kept, split_codes(rows["split"], names) if settings else given, -1),
        clusters=numbered(rows["cluster"])[0],
        # Equal bytes are one picture whether or not dedupe has run.
        pictures=numbered(rows["picture" if "dedupe" in records else "digest"])[0],
        keepers=position_in(rows["duplicate_of"], rows["path"]),
        pairs=_read_pairs(workspace, records["dedupe"], rows["path"]) if "dedupe" in records else NO_PAIRS,
        grouping=grouping,
        own_column=own_column,
        corrections=workspace.table(deduped, name="overrides") if deduped else NO_CORRECTIONS,
        examined=examined,
        review=read_review(workspace),
        is_dataset=False,
    )


def _columns(
    stored: Sequence[str],
    records: dict[Stage, Record],
    grouping: Grouping | None,
    wanted: Sequence[Condition],
) -> list[str]:
    """Of resize's table. The source's own columns may be most of it, and few of them are needed."""
    named = [
        *records["resize"].details["kept_columns"],
        *(records["split"].settings.get("balance_by", ()) if "split" in records else ()),
        *(grouping.group_by if grouping else ()),
    ]
    needed = {
        *columns_for(wanted, [*stored, *CHOSEN_BY], CHOSEN_BY),
        *(COLUMN_PREFIX + name for name in named),
    }
    needed = set(map(fold, needed))
    return [name for name in stored if fold(name) in needed or not name.startswith((COLUMN_PREFIX, "key"))]


def read_part(parts: PartReader, picture: Picture) -> bytes:
    return (picture.field.converter or bytes)(parts.read(*picture.stored))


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


def _read_pairs(workspace: Workspace, deduped: Record, paths: pa.ChunkedArray) -> Pairs:
    table, said = (workspace.table(deduped, name=name) for name in ("pairs", "overrides"))
    said = said.filter(pc.equal(said["action"], MATCH))
    names = [own[end] for own in (table, said) for end in ("path", "other")]
    found = position_in(
        pa.chunked_array([chunk for own in names for chunk in wide(own).chunks], pa.large_string()), paths
    )
    a, b, *corrected = np.split(found, np.cumsum(list(map(len, names)))[:-1])
    b = np.where(as_mask(table["against"]), -1, b)
    is_corrected = np.isin(pair_keys(paired(a, b)), pair_keys(paired(*corrected))) & (b >= 0)
    kinds = position_in(table["kind"], pa.array(MATCH_KINDS))
    return Pairs(a, b, kinds, table["score"].to_numpy(), is_corrected)
