"""The table that an earlier `prep split TABLE --out FILE` left in FILE, and which of today's rows it holds.

A row is known by all its cells, or else by all but its labels, or else by a column that tells the rows apart.
A declared id is known whatever became of its rows. The settings lie in a hidden file beside FILE, so that
FILE itself stays a plain table; without that file the options are taken at their word.
"""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.errors import PrepError, UsageError
from prep.format.files import write_json
from prep.sources.tables import TextTable, read_table
from prep.sources.tables.vocabulary import fold
from prep.stages.split.arrays import Ints, Mask, highest, look_up, numbered, position_in, whole
from prep.stages.split.cells import unescaped
from prep.stages.split.columns import read_folds, read_ids, read_paths, read_splits
from prep.stages.split.ids import Ids
from prep.stages.split.model import TRAIN, Earlier, Settings

_MOST_KEYS, _MOST_WITNESSES = 8, 32
_MOSTLY_DISTINCT = 0.9

Pairs = dict[str, tuple[pa.Array, pa.Array]]
"""By column: today's cells and the earlier ones."""


def remember_settings(out: Path, settings: Settings) -> None:
    write_json(_settings_path(out), settings.to_json())


@dataclass(frozen=True)
class Memory:
    table: TextTable
    settings: Settings | None

    @classmethod
    def read(cls, out: Path) -> "Memory | None":
        if not out.exists() or not out.stat().st_size:
            return None
        try:
            table = read_table(out, expected=["split"])
        except PrepError as error:
            raise _unmatched(out, f"it cannot be read ({str(error).partition(';')[0]})") from None
        if table.find("split") is None:
            raise _unmatched(out, "it has no split column")
        try:
            return cls(table, Settings.from_json(json.loads(_settings_path(out).read_bytes())))
        except FileNotFoundError:
            return cls(table, None)
        except (ValueError, TypeError, AttributeError):
            raise PrepError(
                f"{_settings_path(out)} is damaged; delete it, and repeat the options that made {out}."
            ) from None

    def recall(
        self,
        table: TextTable,
        ids: list[Ids],
        labels: Sequence[str],
        path_col: str | None,
        settings: Settings,
    ) -> tuple[Earlier, Mask]:
        """Where the rows and ids of `table` were placed, and the rows that were withheld."""
        places, withheld = self._places(settings, passes_folds_on=table.find("fold") is not None)
        new, old = _comparable(table, self.table)
        old_ids = _earlier_ids(old, ids, path_col, settings)
        claims, has_id = [np.empty(0, np.int64)], np.zeros(len(table), np.bool_)
        for kind in ids:
            claims.append(np.full(len(kind.values), -1))
            if then := old_ids.get(kind.kind):
                held = highest(then.codes.ravel(), np.tile(places, len(then.codes)), len(then.values))
                claims[-1] = look_up(held, position_in(kind.values, then.values))
                has_id |= (kind.codes >= 0).any(axis=0)

        pairs = {name: (new.column(name), old.column(name)) for name in new.names}
        rows = np.full(len(table), -1)
        for columns in (list(pairs), [name for name in pairs if name not in labels]):
            if columns and (gone := _unclaimed(rows, len(old))).any() and (rows < 0).any():
                rows[rows < 0] = _twins([pairs[name] for name in columns], rows < 0, gone)
        if _unclaimed(rows, len(old)).any() and (rows < 0).any():
            if key := _key(pairs, labels, path_col):
                namesakes = np.where(rows < 0, _positions(*pairs[key]), -1)
                for kind in ids:
                    if kind.kind in old_ids:
                        namesakes[_renumbered(namesakes, kind, old_ids[kind.kind])] = -1
                rows = np.maximum(rows, namesakes)
            elif ((rows < 0) & ~has_id).any():
                raise _unmatched(
                    old.path, f"its rows differ from those of {table.path}, and no column names them"
                )
        earlier = Earlier(look_up(places, rows), np.concatenate(claims), np.full(len(table), -1))
        if (rows < 0).all() and (earlier.claims < 0).all():
            raise _unmatched(old.path, f"it has none of the rows of {table.path}")
        return earlier, (rows >= 0) & withheld[rows]

    def _places(self, settings: Settings, passes_folds_on: bool) -> tuple[Ints, Mask]:
        splits, withheld = read_splits(self.table)
        if passes_folds_on and not settings.folds:
            return settings.place(splits), withheld
        folds = read_folds(self.table, splits, settings.folds)
        if settings.folds and ((settings.pooled(splits) == TRAIN) & (splits >= 0) & (folds < 0)).any():
            raise UsageError(
                f"{self.table.path} was split without folds; leave out --folds, or give --resplit."
            )
        return settings.place(splits, folds), withheld


def _settings_path(out: Path) -> Path:
    return out.with_name(f".{out.name}.settings")


def _unmatched(out: Path, cause: str) -> PrepError:
    return PrepError(
        f"{out} exists and placed rows never move, but {cause}; name another --out, or give --resplit to "
        "start over and replace it."
    )


def _comparable(new: TextTable, old: TextTable) -> tuple[TextTable, TextTable]:
    """The columns that both have, but for those that split writes, unescaped and under today's names."""

    def plain(names: list[str]) -> list[str]:
        return list(map(fold, unescaped(pa.array(names, pa.string())).to_pylist()))

    def narrowed(table: TextTable, names: Iterable[str]) -> TextTable:
        return replace(
            table, verbatim=pa.table([unescaped(table.verbatim[name]) for name in names], list(shared))
        )

    by_plain, exact = dict(zip(plain(old.names), old.names, strict=True)), set(old.names)
    shared = {
        name: name if name in exact else by_plain[key]
        for name, key in zip(new.names, plain(new.names), strict=True)
        if key in by_plain and key not in ("split", "fold")
    }
    if not shared:
        raise _unmatched(old.path, f"it has none of the columns of {new.path}")
    return narrowed(new, shared), narrowed(old, shared.values())


def _earlier_ids(old: TextTable, ids: list[Ids], path_col: str | None, settings: Settings) -> dict[str, Ids]:
    """The earlier rows' ids by kind, if they had any: the grouping may be a new one."""
    paths = read_paths(old, path_col) if path_col and path_col in old.names else None
    if ids and (paths is not None or all(kind.kind in old.names for kind in ids)):
        with suppress(PrepError):
            found = read_ids(old, old.names, paths, settings, np.ones(len(old), np.bool_))
            return {kind.kind: kind for kind in found}
    return {}


def _unclaimed(rows: Ints, count: int) -> Mask:
    return np.bincount(rows[rows >= 0], minlength=count) == 0


def _twins(columns: list[tuple[pa.Array, pa.Array]], ours: Mask, theirs: Mask) -> Ints:
    """For each of `ours`, one of `theirs` with the same cells. Equal rows are paired in their order."""
    both = [pa.chunked_array([new.filter(ours), old.filter(theirs)]) for new, old in columns]
    text = pa.large_string()
    joined = pc.binary_join_element_wise(*(cells.cast(text) for cells in both), pa.scalar("\x1f", text))
    codes = numbered(joined)[0].astype(np.int64)
    new, old = (pa.array(side * len(codes) + _repeat(side)) for side in np.split(codes, [ours.sum()]))
    return look_up(np.flatnonzero(theirs), position_in(new, old))


def _repeat(codes: Ints) -> Ints:
    """How often each code has come before."""
    order = np.argsort(codes, kind="stable")
    return np.asarray((np.arange(len(codes)) - codes[order].searchsorted(codes[order]))[np.argsort(order)])


def _positions(new: pa.Array, old: pa.Array) -> Ints:
    return position_in(pc.if_else(pc.equal(new, ""), None, new), old)


def _key(pairs: Pairs, labels: Sequence[str], path_col: str | None) -> str | None:
    """The column that names the rows: that of the files, or else the one by which most other cells agree.

    A column of line numbers tells rows apart too, but pairs the wrong ones once they have moved.
    """
    if path_col is not None and path_col in pairs and (_positions(*pairs[path_col]) >= 0).any():
        return path_col
    keys = [
        name
        for name, (_, old) in pairs.items()
        if name not in labels and len(pc.unique(old)) > _MOSTLY_DISTINCT * len(old)
    ]

    def agreement(key: str) -> int:
        rows = _positions(*pairs[key])
        at = pa.array(rows, mask=rows < 0)
        witnesses = list(pairs.values())[:_MOST_WITNESSES]
        return sum(pc.sum(pc.equal(new, whole(old.take(at)))).as_py() or 0 for new, old in witnesses)

    return max(keys[:_MOST_KEYS], key=agreement, default=None)


def _renumbered(namesakes: Ints, now: Ids, then: Ids) -> Mask:
    """The rows that only bear the name of an earlier row of another id.

    Correcting a row's id takes a row from one id and gives one to another. Numbering the rows anew does not.
    """
    into_now = position_in(then.values, now.values)
    new, old = now.codes[0], look_up(then.codes[0], namesakes)
    changed = (new >= 0) & (old >= 0) & (new != look_up(into_now, old))
    has, had = (np.bincount(i.codes[i.codes >= 0], minlength=len(i.values)) for i in (now, then))
    lost = had > look_up(has, into_now)
    gained = has > look_up(had, position_in(now.values, then.values))
    return np.asarray(changed & ~(lost[old[changed]] & gained[new[changed]]).all())
