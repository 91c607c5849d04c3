"""What `prep erase` has removed stays out, and leaves no row, although the source still has it."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask, numbered, position_in
from prep.conditions import SIZES, Condition, named, values_of
from prep.errors import PrepError, UsageError
from prep.options.resize import ResizeOptions
from prep.sources.rows import entries, file_columns, with_stacks
from prep.sources.scan import Scan
from prep.sources.surveys import forget
from prep.stages.resize.plan import Plan, surveys_file
from prep.stages.resize.receipts import Receipts
from prep.workspace import Workspace
from prep.workspace.erased import Clause, as_digests, hidden, read_erased
from prep.workspace.schema import COLUMN_PREFIX

ERASED = "erased"
"""The kind of file that the summary counts them under."""

_CASED = ("path", "labels")


def as_rule(conditions: Sequence[Condition], columns: Sequence[str]) -> list[Clause]:
    """The conditions in a form that hides their values. Empty unless all have one."""
    rule: list[Clause] = []
    for condition in conditions:
        column, values = named(condition.column, columns), list(map(str.strip, condition.value.split("|")))
        is_whole = condition.operator == "=" and column.stored[0] != "path"  # for which there are the keys
        start = re.fullmatch(r"([^*?\[|]+)\*+", condition.value) if condition.operator == "~" else None
        if column.stored[0] in SIZES or not all(values) or not (is_whole or start):
            return []
        cased, text = column.stored[0] in _CASED, start and unicodedata.normalize("NFD", start[1])
        length = len(text) if text else None
        digests = [hidden(_plain(value, cased, length)) for value in ([text] if text else values)]
        rule.append(Clause(column=column.name, length=length, values=sorted(digests)))
    return rule


def by_listing(workspace: Workspace, found: Scan, options: ResizeOptions) -> Scan:
    """Less the files that their paths or columns give away. Others show once they are read."""
    rows, erased = found.rows, read_erased(workspace)
    gone = position_in(rows["key"], pa.array(erased.keys, pa.string())) >= 0
    table = rows
    for name, cells in found.columns.items():
        table = table.append_column(COLUMN_PREFIX + name, cells)
    for rule in erased.rules:
        gone |= np.all([_meets(table, clause) for clause in rule], axis=0)
    if gone.all() and not options.append:
        raise PrepError(
            f"Every image of {options.source} has been erased from this workspace; use a new one."
        )
    _forget_surveys(workspace, rows, gone, options)
    rows, label = rows.filter(~gone), found.schema.label
    present = set(pc.list_flatten(rows["labels"]).unique().to_pylist())
    classes = tuple(name if name in present else erased.class_name(name) for name in label.classes)
    return replace(
        found,
        rows=rows,
        columns={name: cells.filter(~gone) for name, cells in found.columns.items()},
        schema=found.schema.replacing(replace(label, classes=classes)),
        skipped=found.skipped | ({ERASED: int(gone.sum())} if gone.any() else {}),
    )


def by_content(workspace: Workspace, plan: Plan, receipts: Receipts, options: ResizeOptions) -> Plan:
    """Less the files that their bytes give away. What was decoded of them goes with the leftovers."""
    digests = receipts.look_up(plan.versions())["digest"]
    gone = position_in(digests, as_digests(read_erased(workspace).digests)) >= 0
    if not gone.any():
        return plan
    _forget_surveys(workspace, plan.rows, gone, options)
    skipped = plan.skipped | {ERASED: plan.skipped.get(ERASED, 0) + int(gone.sum())}
    return replace(plan, rows=plan.rows.filter(~gone), todo=plan.todo[:0], parts=[], skipped=skipped)


def _forget_surveys(workspace: Workspace, rows: pa.Table, gone: Mask, options: ResizeOptions) -> None:
    """The scan has noted what their headers say."""
    if (stacks := rows.filter(gone & with_stacks(rows))) and surveys_file(workspace).exists():
        files = (file for name in file_columns(stacks) for file in entries(stacks[name]) if file)
        forget([file.holder if file.inside else file for file in files], options, surveys_file(workspace))


def _meets(table: pa.Table, clause: Clause) -> Mask:
    met = np.zeros(len(table), np.bool_)
    try:
        column = named(clause["column"], table.column_names)
    except UsageError:  # The source no longer has it.
        return met
    rows, values = values_of(table, column)
    if length := clause["length"]:
        values = pc.utf8_slice_codeunits(values, 0, length)  # so that few are distinct
    (codes, distinct), cased, wanted = numbered(values), column.stored[0] in _CASED, set(clause["values"])
    hits = np.array(
        [hidden(_plain(text, cased, length)) in wanted for text in distinct.to_pylist()], np.bool_
    )
    met[rows[hits[codes]]] = True
    return met


def _plain(text: str, cased: bool, length: int | None) -> str:
    """One spelling for the values that a condition takes for equal."""
    text = unicodedata.normalize("NFD", text)[:length]
    number = None if length else re.fullmatch(r"0*(\d+)(?:\.0*)?", text)
    return number[1] if number else text if cased else text.casefold()
