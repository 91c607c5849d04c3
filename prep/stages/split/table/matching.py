"""Pair the rows of a table with those of an earlier version of it.

A row is known by all its cells, or else by all but its labels, or else by a column that names the rows.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, look_up, numbered, position_in
from prep.graph import place_in_run
from prep.stages.split.groups.ids import Ids
from prep.tables import TextTable
from prep.tables.cells import unescaped
from prep.vocabulary import fold

_MOST_KEYS, _MOST_WITNESSES = 8, 32
_MOSTLY_DISTINCT = 0.9


def comparable(new: TextTable, old: TextTable) -> tuple[TextTable, TextTable]:
    """The columns that both have, but for those that split writes, unescaped and under today's names."""

    def plain(names: list[str]) -> list[str]:
        return list(map(fold, unescaped(pa.array(names, pa.string())).to_pylist()))

    def narrowed(table: TextTable, names: Iterable[str]) -> TextTable:
        columns = [unescaped(table.verbatim[name]) for name in names]
        return replace(table, verbatim=pa.table(columns, list(shared)))

    by_plain, exact = dict(zip(plain(old.names), old.names, strict=True)), set(old.names)
    shared = {
        name: name if name in exact else by_plain[key]
        for name, key in zip(new.names, plain(new.names), strict=True)
        if key in by_plain and key not in ("split", "fold")
    }
    return narrowed(new, shared), narrowed(old, shared.values())


def equal_rows(new: TextTable, old: TextTable, labels: Sequence[str]) -> Ints:
    """For each new row, an old one with the same cells, labels aside. Equal rows are paired in order."""
    rows, text = np.full(len(new), -1), pa.large_string()
    for names in (new.names, [name for name in new.names if name not in labels]):
        ours, theirs = rows < 0, unclaimed(rows, len(old))
        if names and ours.any() and theirs.any():
            parts = ([new.column(name).filter(ours), old.column(name).filter(theirs)] for name in names)
            both = [pa.chunked_array(cells).cast(text) for cells in parts]
            codes = numbered(pc.binary_join_element_wise(*both, pa.scalar("\x1f", text)))[0].astype(np.int64)
            now, then = (side * len(codes) + _repeat(side) for side in np.split(codes, [ours.sum()]))
            rows[ours] = look_up(np.flatnonzero(theirs), position_in(pa.array(now), pa.array(then)))
    return rows


def unclaimed(rows: Ints, count: int) -> Mask:
    """Which of `count` old rows are paired with none."""
    return np.asarray(np.bincount(rows[rows >= 0], minlength=count) == 0)


def namesakes(ours: TextTable, theirs: TextTable, key: str) -> Ints:
    """For each of our rows, the first of theirs with the same cell in the column `key`."""
    cells = ours.column(key)
    return position_in(pc.if_else(pc.equal(cells, ""), None, cells), theirs.column(key))


def key_column(new: TextTable, old: TextTable, labels: Sequence[str], path_col: str | None) -> str | None:
    """The column that names the rows: that of the files, or else the one by which most other cells agree.

    Line numbers tell rows apart too, but pair the wrong ones once rows have moved. So a column that shows
    rows moved wins if its pairs agree better, however few they are.
    """
    if path_col and path_col in new.names and (namesakes(new, old, path_col) >= 0).any():
        return path_col

    distinct = (n for n in new.names if len(pc.unique(old.column(n))) > _MOSTLY_DISTINCT * len(old))
    keys = [_tried(new, old, name) for name in [n for n in distinct if n not in labels][:_MOST_KEYS]]
    best = (max((key for key in keys if key.has_moved == moved), default=None) for moved in (False, True))
    chosen = max(filter(None, best), key=lambda key: key.agreeing / max(key.pairs, 1), default=None)
    return chosen.name if chosen else None


def renumbered(named: Ints, now: Ids, then: Ids) -> Mask:
    """The rows that bear the name of an old row with another id, unless those ids have been corrected.

    A correction takes a row from one id and gives one to another. Numbering the rows anew does not.
    """
    into_now = position_in(then.values, now.values)
    new, old = now.codes[0], look_up(then.codes[0], named)
    changed = (new >= 0) & (old >= 0) & (new != look_up(into_now, old))
    has, had = (np.bincount(ids.codes[ids.codes >= 0], minlength=len(ids.values)) for ids in (now, then))
    lost = had > look_up(has, into_now)
    gained = has > look_up(had, position_in(now.values, then.values))
    return np.asarray(changed & ~(lost[old[changed]] & gained[new[changed]]).all())


class _Key(NamedTuple):
    """How a column pairs the rows. The greater is the better, and names tend to be longer than numbers."""

    agreeing: int
    length: int
    pairs: int
    has_moved: bool
    name: str


def _tried(new: TextTable, old: TextTable, name: str) -> _Key:
    rows = namesakes(new, old, name)
    paired, at = np.flatnonzero(rows >= 0), pa.array(rows, mask=rows < 0)
    same = (pc.equal(new.column(n), old.column(n).take(at)).true_count for n in new.names[:_MOST_WITNESSES])
    return _Key(sum(same), old.column(name).nbytes, len(paired), bool((rows[paired] != paired).any()), name)


def _repeat(codes: Ints) -> Ints:
    """How often each code has come before."""
    order = np.argsort(codes, kind="stable")
    return place_in_run(codes[order])[np.argsort(order)]
