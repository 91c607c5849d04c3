"""Unfold the row of each stack into a row for each of its pictures, which inherit all that was said of it."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import as_mask
from prep.errors import PrepError
from prep.sources.annotations.draft import Draft
from prep.sources.containers import STACKS, check_installed
from prep.sources.containers.container import faulty, picture_in
from prep.sources.pseudonyms import with_pseudonyms
from prep.sources.rows import as_column, entries, file_columns
from prep.sources.stores.store import Entry
from prep.sources.surveys import Found, survey_all
from prep.wording import counted, some
from prep.workspace.schema import GROUP_PREFIX

_NOTHING = Found()

log = logging.getLogger(__name__)


def unfold(draft: Draft, memory: Path | None) -> None:
    """`memory` is the file that remembers the surveys."""
    rows, names = draft.rows, file_columns(draft.rows)
    kinds = pa.array(STACKS, pa.string())
    chosen = np.any([as_mask(pc.is_in(pc.struct_field(rows[n], "container"), kinds)) for n in names], axis=0)
    folded = rows.filter(chosen)
    files = list(zip(*(entries(folded[name]) for name in names), strict=True))
    reasons = folded["left_out"].to_pylist()
    wanted = [own for own, reason in zip(files, reasons, strict=True) if not reason]
    stacks = list(dict.fromkeys(f for own in wanted for f in own if f and f.container in STACKS))
    _check_fps(draft, stacks)
    if not len(folded):
        return
    check_installed(stacks)
    found = dict(zip(stacks, survey_all(stacks, draft.options, memory), strict=True))

    # The cells that change, by column and then by the number of the new row.
    cells: dict[str, dict[int, Any]] = defaultdict(dict)
    origins, misfits = list[int](), []
    for row, ((image, *others), path) in enumerate(zip(files, folded["path"].to_pylist(), strict=True)):
        assert image is not None
        own, start = found.get(image, _NOTHING), len(origins)
        following = [found.get(other, _NOTHING) if other else None for other in others]
        if misfit := _misfit(own, dict(zip(names[1:], following, strict=True))):
            misfits.append(path)
        if reason := reasons[row] or own.left_out or misfit:
            origins.append(row)
            cells["left_out"][start] = reason
            continue
        pictures = _pictures(image, own)
        origins += [row] * len(pictures)
        cells["source"] |= enumerate(pictures, start)
        cells["path"] |= enumerate((path + one.path.removeprefix(image.path) for one in pictures), start)
        for name, other, theirs in zip(names[1:], others, following, strict=True):
            if other and theirs is not None:
                cells[name] |= enumerate(
                    _pictures(other, theirs) * (1 if theirs.numbers else len(pictures)), start
                )
        for name, values in (own.columns or {}).items():
            cells[draft.column_for(name)] |= enumerate(values, start)
        if group := own.group or (own.numbers and path):
            kind = GROUP_PREFIX + STACKS[str(image.container)].group
            cells[kind] |= dict.fromkeys(range(start, len(origins)), group)
    if misfits:
        log.warning(
            "Filtered %s whose pictures do not match their masks' in number: %s.",
            *(counted(len(misfits), "file"), some(misfits)),
        )

    unfolded = _changed(folded.take(origins), cells)
    draft.rows = pa.concat_tables([rows.filter(~chosen), unfolded], promote_options="default")
    draft.rows = with_pseudonyms(draft.rows, [own[0] for own in files if own[0]], found)
    draft.sort()


def _check_fps(draft: Draft, stacks: Sequence[Entry]) -> None:
    if draft.options.fps and not any(STACKS[str(file.container)].sequential for file in stacks):
        raise PrepError(
            "--fps takes frames from videos, but the source has none to read; give --fps none.",
            add=["--fps", "none"],
        )


def _misfit(image: Found, following: Mapping[str, Found | None]) -> str | None:
    """A stack's mask is a stack with the same pages."""
    for name, other in following.items():
        if other and not (image.fault or other.fault) and list(other.numbers) != list(image.numbers):
            theirs, ours = (counted(len(found.numbers) or 1, "picture") for found in (other, image))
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
