"""Make the changes in resize's table, before decoding or after it, and undo them."""

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask, as_mask, position_in
from prep.conditions import read_condition
from prep.fields import annotations, columns_of
from prep.format import Schema
from prep.stages.resize.changes import classes, rows
from prep.stages.resize.changes.asked import RECORDED, Asked, Changes, Corrections
from prep.stages.resize.changes.corrections import corrected
from prep.stages.resize.changes.renames import classified, renamed, with_columns
from prep.stages.resize.plan import Plan
from prep.wording import counted, some
from prep.workspace import Record, Workspace
from prep.workspace.rows import is_set_aside, is_unchosen, source_labels
from prep.workspace.schema import FILTERED, KEPT, SOURCE_PREFIX, UNCHOSEN

log = logging.getLogger(__name__)


def changed(
    workspace: Workspace, source: pa.Table, schema: Schema, changes: Changes, *, warn: bool = False
) -> tuple[pa.Table, Schema]:
    """`source` is resize's table as the source has it. If nothing is decoded yet, some choices may wait."""
    asked, before = changes.asked, Asked.of(changes.last)
    if asked.mask_ids:
        schema = schema.replacing(replace(schema["mask"], form=asked.mask_ids))
    table, schema = renamed(source, schema, asked.renames, before.renames)
    if changes.corrections:
        known = {name for field in classified(schema) for name in field.field.classes}
        table, schema = corrected(table, schema, changes.corrections, asked.renames)
        new = [name for field in classified(schema) for name in field.field.classes if name not in known]
        if warn and known and new and not asked.classes:
            log.warning("--overrides adds %s: %s.", counted(len(new), "class", "classes"), some(new, 10))

    typed = list(map(read_condition, asked.where))
    conditions = rows.judgeable(typed, table)
    for condition in rows.idle(table, conditions) if warn and asked.where != before.where else ():
        log.warning("No image has the value that --where '%s' rules out.", condition)
    schema = rows.without_ruled_out(table, schema, conditions)
    if asked.classes_from:
        table, schema = classes.with_given_ids(table, schema, asked.classes, asked.classes_from)

    candidates = as_mask(pc.equal(table["status"], KEPT))
    causes = rows.unmet(table, conditions, candidates)
    candidates &= causes < 0
    if asked.classes_from:
        classes.check_inside(table, schema, candidates, asked.classes_from)
    options = [f"--where {one}" for one in conditions]
    waits = len(conditions) < len(typed) or (asked.waits_for_sizes and "digest" not in table.column_names)
    if asked.limits and not waits:
        over = rows.over_limits(table, schema, asked, candidates, _chosen_before(workspace, table, changes))
        causes = np.select(over, [len(options), len(options) + 1], causes)
        options += [f"--limit-per-class {asked.limit_per_class}", f"--limit {asked.limit}"]
    reasons = pa.array([UNCHOSEN + option for option in options], pa.string())
    reasons = reasons.take(pa.array(causes, mask=causes < 0))
    # A warning stays in the reason, since dedupe reads it.
    both = pc.binary_join_element_wise(table["reason"], reasons, "; ")
    verdicts = {
        "status": pc.if_else(causes < 0, table["status"], FILTERED),
        "reason": pc.coalesce(both, reasons, table["reason"]),
    }
    relabelled = (name for name in columns_of(annotations(schema)) if name in source.column_names)
    kept = {SOURCE_PREFIX + name: source[name] for name in relabelled if not table[name].equals(source[name])}
    return with_columns(table, verdicts | kept), schema


def _chosen_before(workspace: Workspace, table: pa.Table, changes: Changes) -> Mask:
    """The last run's choice, if it was drawn in the same way. Another would bias this one."""

    def way(asked: Asked) -> object:
        return set(asked.where), bool(asked.limit), bool(asked.limit_per_class), asked.seed

    if changes.last is None or way(Asked.of(changes.last)) != way(changes.asked):
        return np.zeros(len(table), np.bool_)
    last = workspace.table(changes.last, ["key", "status"])
    return position_in(table["key"], last["key"].filter(pc.equal(last["status"], KEPT))) >= 0


def undone(table: pa.Table) -> pa.Table:
    """Resize's whole table with the source's labels, and with the images that were set aside kept again."""
    aside = is_set_aside(table)
    warnings = pc.replace_substring_regex(table["reason"], f"(?s)(^|; ){UNCHOSEN}.*", "")
    verdicts = {
        "status": pc.if_else(aside, KEPT, table["status"]),
        "reason": pc.if_else(aside, pc.if_else(pc.equal(warnings, ""), None, warnings), table["reason"]),
    }
    return with_columns(source_labels(table), verdicts)


def without_unchosen(plan: Plan, foreseen: pa.Table) -> pa.Table | None:
    """The plan's rows, with those left out that are unchosen and new. None if there are none.

    One that is stored, or seems only to have been touched or moved since, stays in, to be set aside.
    """
    spared = np.zeros(len(plan.rows), np.bool_)
    spared[plan.todo["row"].filter(plan.todo["known_content"].is_null()).to_numpy()] = True
    spared &= is_unchosen(foreseen)
    left_out = pc.if_else(spared, foreseen["reason"], plan.rows["left_out"])
    return with_columns(plan.rows, {"left_out": left_out}) if spared.any() else None


def commit_again(workspace: Workspace, record: Record, corrections: Corrections) -> None:
    changes, source = Changes(Asked.of(record), corrections, record), workspace.source_schema(record)
    table, schema = changed(workspace, undone(workspace.table(record)), source, changes, warn=True)
    details = {key: value for key, value in record.details.items() if key not in RECORDED}
    details |= {"fields": schema.to_json(), **changes.recorded(source, table)}
    if details != record.details or not table.equals(workspace.table(record)):
        tables = {name: workspace.table(record, name=name) for name in record.tables if name != "rows"}
        tables = {name: _as_built(own) for name, own in {"rows": table, **tables}.items()}
        workspace.commit("resize", record.settings, tables, details)


def _as_built(table: pa.Table) -> pa.Table:
    """Parquet renames the items of a list, so a later resize would get another file for the same rows."""

    def plain(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_struct(kind):
            return pa.struct([(field.name, plain(field.type)) for field in kind])
        return pa.list_(plain(kind.value_type)) if pa.types.is_list(kind) else kind

    return pa.table(table.columns, pa.schema([(field.name, plain(field.type)) for field in table.schema]))
