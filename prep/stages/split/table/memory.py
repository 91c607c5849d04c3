"""What `prep split TABLE --out FILE` remembers: FILE itself, and a hidden note beside it.

The note has what a plain table has no room for: the settings, and the places of the ids and rows that have
left the table, under hashes of their names. Without it, FILE is memory enough for the rows that it has.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from prep.columns import Ints, Mask, highest, look_up, position_in
from prep.errors import PrepError, UsageError
from prep.format.files import write_json
from prep.stages.split.groups.ids import Ids
from prep.stages.split.model import TRAIN, Earlier, Settings
from prep.stages.split.table.columns import read_folds, read_ids, read_paths, read_splits
from prep.stages.split.table.matching import (
    comparable,
    equal_rows,
    key_column,
    namesakes,
    renumbered,
    unclaimed,
)
from prep.tables import TextTable, read_table

Departed = dict[str, dict[str, int]]
"""By kind of id, or by the column that names the rows: the place that each name had, under its hash."""

_ID, _ROW = "id:", "row:"


class Recalled(NamedTuple):
    earlier: Earlier
    withheld: Mask
    departed: Departed


def leave_note(out: Path, settings: Settings, departed: Departed) -> None:
    write_json(_note_path(out), {"settings": settings.to_json(), "departed": departed})


@dataclass(frozen=True)
class Memory:
    table: TextTable
    settings: Settings | None
    departed: Departed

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
            note = json.loads(_note_path(out).read_bytes())
            return cls(table, Settings.from_json(note["settings"]), note["departed"])
        except FileNotFoundError:
            return cls(table, None, {})
        except (ValueError, TypeError, KeyError, AttributeError):
            raise PrepError(
                f"{_note_path(out)} is damaged; delete it, and repeat the options that made {out}."
            ) from None

    def recall(
        self,
        table: TextTable,
        ids: list[Ids],
        labels: Sequence[str],
        path_col: str | None,
        settings: Settings,
    ) -> Recalled:
        """Where the rows and ids of `table` were placed."""
        places, withheld = self._places(settings, passes_folds_on=table.find("fold") is not None)
        new, old = comparable(table, self.table)
        if not new.names:
            raise _unmatched(old.path, f"it has none of the columns of {table.path}")
        departed = {name: dict(known) for name, known in self.departed.items()}
        kinds = _earlier_ids(old, ids, path_col, settings)
        claims, has_id = [np.empty(0, np.int64)], np.zeros(len(table), np.bool_)
        for now in ids:
            claims.append(np.full(len(now.values), -1))
            if then := kinds.get(now.kind):
                held = highest(then.codes.ravel(), np.tile(places, len(then.codes)), len(then.values))
                _depart(departed, _ID + now.kind, then.values, held, position_in(then.values, now.values) < 0)
                stayed = look_up(held, position_in(now.values, then.values))
                claims[-1] = np.maximum(stayed, _returning(departed, _ID + now.kind, now.values, stayed < 0))
                has_id |= (now.codes >= 0).any(axis=0)

        rows = equal_rows(new, old, labels)
        if unclaimed(rows, len(old)).any():
            if key := key_column(new, old, labels, path_col):
                named = np.where(rows < 0, namesakes(new, old, key), -1)
                for now in ids:
                    if then := kinds.get(now.kind):
                        named[renumbered(named, now, then)] = -1
                rows = np.maximum(rows, named)
                _depart(departed, _ROW + key, old.column(key), places, namesakes(old, new, key) < 0)
            elif ((rows < 0) & ~has_id).any():
                raise _unmatched(old.path, f"its rows differ from {table.path}'s, and no column names them")
        hints = np.full(len(table), -1)
        for name in new.names:
            if _ROW + name in departed:
                hints = np.maximum(
                    hints, _returning(departed, _ROW + name, new.column(name), (rows < 0) & ~has_id)
                )
        earlier = Earlier(look_up(places, rows), np.concatenate(claims), hints)
        if max(rows.max(), hints.max(), earlier.claims.max(initial=-1)) < 0:
            raise _unmatched(old.path, f"it has none of the rows of {table.path}")
        return Recalled(earlier, (rows >= 0) & withheld[rows], departed)

    def _places(self, settings: Settings, passes_folds_on: bool) -> tuple[Ints, Mask]:
        """Each earlier row's place, and whether it was withheld."""
        splits, withheld = read_splits(self.table)
        if passes_folds_on and not settings.folds:
            return settings.place(splits), withheld
        folds = read_folds(self.table, splits, settings.folds, whole=self.settings is None)
        if settings.folds and ((settings.pooled(splits) == TRAIN) & (splits >= 0) & (folds < 0)).any():
            raise UsageError(
                f"{self.table.path} was split without folds; leave out --folds, or give --resplit."
            )
        return settings.place(splits, folds), withheld


def _note_path(out: Path) -> Path:
    return out.with_name(f".{out.name}.json")


def _unmatched(out: Path, cause: str) -> PrepError:
    return PrepError(
        f"{out} exists and placed rows never move, but {cause}; name another --out, or give --resplit to "
        "start over and replace it."
    )


def _earlier_ids(old: TextTable, ids: list[Ids], path_col: str | None, settings: Settings) -> dict[str, Ids]:
    """The earlier rows' ids by kind, if they had any: the grouping may be a new one."""
    paths = read_paths(old, path_col) if path_col and path_col in old.names else None
    if ids and (paths is not None or all(kind.kind in old.names for kind in ids)):
        with suppress(PrepError):
            found = read_ids(old, old.names, paths, settings, np.ones(len(old), np.bool_))
            return {kind.kind: kind for kind in found}
    return {}


def _depart(departed: Departed, kind: str, names: pa.Array, places: Ints, gone: Mask) -> None:
    if (gone := gone & (places >= 0)).any():
        departed.setdefault(kind, {}).update(
            zip(_hashes(names.filter(gone)), places[gone].tolist(), strict=True)
        )


def _returning(departed: Departed, kind: str, names: pa.Array, among: Mask) -> Ints:
    places = np.full(len(names), -1)
    if known := departed.get(kind):
        places[among] = [known.get(name, -1) for name in _hashes(names.filter(among))]
    return places


def _hashes(names: pa.Array) -> list[str]:
    return [xxh3_64_hexdigest(name.encode()) for name in names.to_pylist()]
