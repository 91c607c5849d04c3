"""Unfold the row of each stack into a row for each of its pictures, which inherit all that was said of it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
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
from prep.sources.stores.packed import runs
from prep.sources.stores.store import Entry
from prep.sources.surveyor import Found
from prep.spill import pieces, rows_at, spilled
from prep.wording import counted, some
from prep.workspace.schema import GROUP_PREFIX

log = logging.getLogger(__name__)


def unfold(draft: Draft) -> None:
    chosen = with_stacks(draft.rows)
    if not chosen.any():
        return
    folded, spool = draft.only(chosen), draft.visit.spool
    reasons, names, misfits = [], dict[str, None](), []
    for reason, files, found in _stacks(draft, folded):
        if not reason and (reason := _misfit({n: found[n] for n in found if files[n] != BLANK})):
            misfits.append(files["source"].path)
        reasons.append(reason or found["source"].left_out)
        names |= {} if reasons[-1] else dict.fromkeys(_said_of(draft, files["source"], found["source"]))
    if misfits:
        log.warning(
            "Filtered %s whose pictures do not match their masks' in number: %s.",
            *(counted(len(misfits), "file"), some(misfits)),
        )

    def pictures() -> Iterator[tuple[int, dict[str, Any]]]:
        """The row that each comes from, and the cells in which it differs from that."""
        for row, (reason, (_, files, found)) in enumerate(zip(reasons, _stacks(draft, folded), strict=True)):
            own = {"left_out": [reason]} if reason else _rows_of(draft, files, found)
            yield from (
                (row, dict(zip(own, cells, strict=True))) for cells in zip(*own.values(), strict=True)
            )

    changing = ["left_out", "path", *file_columns(folded), *names]
    unfolded = spilled(
        (
            _changed(
                rows_at(folded, [row for row, _ in run]),
                {name: [own.get(name) for _, own in run] for name in changing},
            )
            for run in runs(pictures())
        ),
        spool,
    )
    # An ordinary image has no header to say whose it is, so its folder decides, and its name may tell.
    others = draft.only(~chosen)
    if patients := patients_of(paths := others["path"].to_pylist() if draft.telling else [], draft.surveys):
        others = _changed(others, {GROUP_PREFIX + Dicom.group: list(map(patients.get, paths))})
    rows = pa.concat_tables([others, unfolded], promote_options="default")
    draft.rows = with_pseudonyms(rows, {*draft.telling, *patients}, spool)
    draft.sort()


def _stacks(draft: Draft, rows: pa.Table) -> Iterator[tuple[str | None, dict[str, Entry], dict[str, Found]]]:
    """For each row: why it is left out, its files by their columns, and what those hold."""
    names = file_columns(rows)
    for piece in pieces(rows):
        columns = [entries(piece[name]) for name in names]
        cells = (zip(files, draft.surveys.of(files), strict=True) for files in columns)
        for reason, *own in zip(piece["left_out"].to_pylist(), *cells, strict=True):
            present = [(name, file, found) for name, (file, found) in zip(names, own, strict=True) if file]
            yield (
                reason,
                {name: file for name, file, _ in present},
                {name: found for name, _, found in present},
            )


def _said_of(draft: Draft, file: Entry, found: Found) -> dict[str, Sequence[Any]]:
    """The further columns that a file gives its pictures."""
    cells: dict[str, Sequence[Any]] = {
        draft.column_for(name): own for name, own in (found.columns or {}).items()
    }
    if found.group or found.numbers:
        cells[GROUP_PREFIX + STACKS[str(file.container)].group] = [found.group or file.path] * (
            len(found.numbers) or 1
        )
    return cells


def _rows_of(
    draft: Draft, files: Mapping[str, Entry], found: Mapping[str, Found]
) -> Mapping[str, Sequence[Any]]:
    """The cells in which the rows of a file's pictures differ from its own row."""
    pictures = {name: _pictures(files[name], found[name]) for name in files}
    count = len(pictures["source"])
    # The fault of a file is that of all the pictures that need it.
    cells: dict[str, Sequence[Any]] = {
        name: theirs * count if len(theirs) == 1 else theirs[:count] for name, theirs in pictures.items()
    }
    cells["path"] = [picture.path for picture in pictures["source"]]
    return cells | _said_of(draft, files["source"], found["source"])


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


def _changed(rows: pa.Table, cells: Mapping[str, Sequence[Any]]) -> pa.Table:
    """A null changes nothing."""
    columns = {name: rows[name] for name in rows.column_names}
    for name, changes in cells.items():
        old = columns.get(name, pa.nulls(len(rows), pa.large_string()))
        new = as_column(changes, old.type)
        columns[name] = pc.coalesce(new, old)
    return pa.table(columns)
