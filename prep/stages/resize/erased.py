"""What `prep erase` has removed stays out, and leaves no row, although the source still has it."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask, as_mask, numbered, position_in
from prep.conditions import CASED, CLASSES, SIZES, Condition, named, values_of
from prep.errors import PrepError, UsageError
from prep.options.resize import ResizeOptions
from prep.sources.rows import file_columns, with_stacks
from prep.sources.scan import Scan
from prep.sources.stores.cells import entries
from prep.sources.surveys import forget
from prep.stages.resize.append.clashes import digests_of
from prep.stages.resize.changes.renames import spelt_as
from prep.stages.resize.plan import Plan, surveys_file
from prep.stages.resize.receipts import Receipts
from prep.wording import some
from prep.workspace import Workspace
from prep.workspace.erased import Clause, Erased, as_digests, hidden, read_erased
from prep.workspace.schema import COLUMN_PREFIX

ERASED = "erased"
"""The kind of file that the summary counts them under."""


def as_rule(
    conditions: Sequence[Condition], columns: Sequence[str], renames: Mapping[str, str]
) -> list[Clause]:
    """The conditions in the source's words, and in a form that hides them. Empty unless all have one."""
    rule: list[Clause] = []
    for condition in conditions:
        column, values = named(condition.column, columns), list(map(str.strip, condition.value.split("|")))
        is_whole = condition.operator == "=" and column.stored[0] != "path"  # for which there are the keys
        start = re.fullmatch(r"([^*?\[|]+)\*+", condition.value) if condition.operator == "~" else None
        if column.stored[0] in SIZES or not all(values) or not (is_whole or start):
            return []
        if renames and column.stored[0] in CLASSES:
            if start:
                return []
            unrenamed = set(values).difference(spelt_as(values, renames))
            values = [*unrenamed, *(old for old, new in renames.items() if spelt_as([new], values))]
        cased, text = column.stored[0] in CASED, start and unicodedata.normalize("NFD", start[1])
        length = len(text) if text else None
        digests = [hidden(_plain(value, cased, length)) for value in ([text] if text else values)]
        rule.append(Clause(column=column.name, length=length, values=sorted(digests)))
    return rule


def by_listing(workspace: Workspace, found: Scan, options: ResizeOptions, corrected: Collection[str]) -> Scan:
    """Less the files that their paths or columns give away. Others show once they are read."""
    rows, erased = found.rows, read_erased(workspace)
    table, gone = rows, np.zeros(len(rows), np.bool_)
    for name, cells in found.columns.items():
        table = table.append_column(COLUMN_PREFIX + name, cells)
    for rule in erased.rules:
        gone |= np.all([_meets(table, clause, corrected) for clause in rule], axis=0)
    has_path = position_in(rows["key"], pa.array(list(erased.keys), pa.string())) >= 0
    if options.append:
        _check_same_files(rows.filter(has_path & ~gone & as_mask(rows["left_out"].is_null())), erased)
    gone |= has_path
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


def _check_same_files(rows: pa.Table, erased: Erased) -> None:
    """Another source may use a path for someone else, or for the erased picture saved anew."""
    then = [erased.keys[key] for key in rows["key"].to_pylist()]
    read = np.flatnonzero([digest is not None for digest in then])
    now = zip(read, digests_of(rows, read), strict=True)
    if others := [rows["path"][at].as_py() for at, digest in now if digest and digest.hex() != then[at]]:
        raise PrepError(
            f"Other files have been erased under the paths {some(others)}, and these may or may not show "
            "the same; give those that belong in the dataset other names, and remove the rest from SRC."
        )


def _forget_surveys(workspace: Workspace, rows: pa.Table, gone: Mask, options: ResizeOptions) -> None:
    """The scan has noted what their headers say."""
    if (stacks := rows.filter(gone & with_stacks(rows))) and surveys_file(workspace).exists():
        files = (file for name in file_columns(stacks) for file in entries(stacks[name]) if file)
        forget([file.holder if file.inside else file for file in files], options, surveys_file(workspace))


def _meets(table: pa.Table, clause: Clause, corrected: Collection[str]) -> Mask:
    """The source's word on the class of a `corrected` path does not count."""
    met = np.zeros(len(table), np.bool_)
    try:
        column = named(clause["column"], table.column_names)
    except UsageError:  # The source no longer has it.
        return met
    rows, values = values_of(table, column)
    if length := clause["length"]:
        values = pc.utf8_slice_codeunits(values, 0, length)  # so that few are distinct
    (codes, distinct), cased, wanted = numbered(values), column.stored[0] in CASED, set(clause["values"])
    hits = np.array(
        [hidden(_plain(text, cased, length)) in wanted for text in distinct.to_pylist()], np.bool_
    )
    met[rows[hits[codes]]] = True
    if column.stored[0] in CLASSES:
        met &= position_in(table["path"], pa.array(list(corrected), pa.string())) < 0
    return met


def _plain(text: str, cased: bool, length: int | None) -> str:
    """One spelling for the values that a condition takes for equal."""
    text = unicodedata.normalize("NFD", text)[:length]
    number = None if length else re.fullmatch(r"0*(\d+)(?:\.0*)?", text)
    return number[1] if number else text if cased else text.casefold()
