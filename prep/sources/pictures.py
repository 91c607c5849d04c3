"""Unfold the row of each stack into a row for each of its pictures, which inherit all that was said of it."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from prep.sources.annotations.draft import Draft
from prep.sources.containers import STACKS
from prep.sources.containers.blank import BLANK
from prep.sources.containers.container import faulty, picture_in
from prep.sources.containers.dicom import Dicom
from prep.sources.pseudonyms import patients_of, with_pseudonyms
from prep.sources.rows import file_columns, with_stacks
from prep.sources.stores.cells import as_column, entries
from prep.sources.stores.store import Entry
from prep.sources.surveys import Found
from prep.spill import rows_at
from prep.wording import counted, some
from prep.workspace.schema import GROUP_PREFIX

_NOTHING = Found()

log = logging.getLogger(__name__)


def unfold(draft: Draft) -> None:
    chosen = with_stacks(draft.rows)
    if not chosen.any():
        return
    folded, names = draft.rows.filter(chosen), file_columns(draft.rows)
    files = zip(*(entries(folded[name]) for name in names), strict=True)
    cells: dict[str, dict[int, Any]] = defaultdict(dict)  # those that change, by column and by new row
    origins, misfits = list[int](), []
    for row, (own, reason) in enumerate(zip(files, folded["left_out"].to_pylist(), strict=True)):
        present = {name: file for name, file in zip(names, own, strict=True) if file}
        found = {name: draft.surveys.get(file, _NOTHING) for name, file in present.items()}
        if not reason and (misfit := _misfit({n: found[n] for n in found if present[n] != BLANK})):
            misfits.append(present["source"].path)
            reason = misfit
        reason = reason or found["source"].left_out
        new = {"left_out": [reason]} if reason else _rows_of(draft, present, found)
        for name, values in new.items():
            cells[name] |= enumerate(values, len(origins))
        origins += [row] * max(map(len, new.values()))
    if misfits:
        log.warning(
            "Filtered %s whose pictures do not match their masks' in number: %s.",
            *(counted(len(misfits), "file"), some(misfits)),
        )
    unfolded = _changed(rows_at(folded, origins), cells)
    # An ordinary image has no header to say whose it is, so its folder decides, and its name may tell.
    others = draft.rows.filter(~chosen)
    if patients := patients_of(paths := others["path"].to_pylist() if draft.telling else [], draft.surveys):
        others = _changed(others, {GROUP_PREFIX + Dicom.group: dict(enumerate(map(patients.get, paths)))})
    rows = pa.concat_tables([others, unfolded], promote_options="default")
    draft.rows = with_pseudonyms(rows, {*draft.telling, *patients})
    draft.sort()


def _rows_of(
    draft: Draft, files: Mapping[str, Entry], found: Mapping[str, Found]
) -> Mapping[str, Sequence[Any]]:
    """The cells in which the rows of a file's pictures differ from its own row."""
    file, own = files["source"], found["source"]
    pictures = {name: _pictures(files[name], found[name]) for name in files}
    count = len(pictures["source"])
    # The fault of a file is that of all the pictures that need it.
    cells: dict[str, Sequence[Any]] = {
        name: theirs * count if len(theirs) == 1 else theirs[:count] for name, theirs in pictures.items()
    }
    cells["path"] = [picture.path for picture in pictures["source"]]
    cells |= {draft.column_for(name): values for name, values in (own.columns or {}).items()}
    if own.group or own.numbers:
        cells[GROUP_PREFIX + STACKS[str(file.container)].group] = [own.group or file.path] * count
    return cells


def _misfit(found: Mapping[str, Found]) -> str | None:
    """A stack's mask is a stack with the same pages."""
    image = found["source"]
    for name, other in found.items():
        if not (image.fault or other.fault) and list(other.numbers) != list(image.numbers):
            theirs, ours = (counted(len(one.numbers) or 1, "picture") for one in (other, image))
            return f"it has {ours}, but its {name} has {theirs}"
    return None


def _pictures(file: Entry, found: Found) -> list[Entry]:
    if file.container not in STACKS:
        return [file]
    stack = STACKS[file.container]
    if found.fault:
        return [faulty(file, found.fault)]
    if not (count := len(found.numbers)):
        return [file if stack.decodes else file._replace(container=None)]
    lot = -(-count // stack.most_lots)
    return [
        picture_in(
            file, number, found.numbers[-1], f"{address}@{found.digest}", file.size // count, at // lot
        )
        for at, (number, address) in enumerate(zip(found.numbers, found.addresses, strict=True))
    ]


def _changed(rows: pa.Table, cells: Mapping[str, Mapping[int, Any]]) -> pa.Table:
    columns = {name: rows[name] for name in rows.column_names}
    for name, changes in cells.items():
        old = columns.get(name, pa.nulls(len(rows), pa.large_string()))
        new = as_column([changes.get(row) for row in range(len(rows))], old.type)
        columns[name] = pc.coalesce(new, old)
    return pa.table(columns)
