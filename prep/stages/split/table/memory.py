"""What `prep split TABLE --out FILE` remembers: FILE itself, and a hidden note beside it.

The note has what a plain table has no room for: the settings, and the places of the ids and rows that have
left the table, under hashes of their names. Without it, FILE is memory enough for the rows that it has.
"""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from prep.columns import Ints, Mask, look_up, position_in
from prep.errors import PrepError
from prep.format.files import write_json
from prep.options.splits import SplitNames
from prep.stages.split.groups.ids import Ids, declared_ids
from prep.stages.split.model import Earlier, Settings
from prep.stages.split.table.columns import as_rows, places_of, read_folds, read_paths, read_splits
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


def leave_note(out: Path, settings: Settings, departed: Departed) -> None:
    write_json(_note_path(out), {"settings": settings.to_json(), "departed": departed})


@dataclass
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
        self, table: TextTable, ids: list[Ids], labels: list[str], path_col: str | None, settings: Settings
    ) -> tuple[Earlier, Mask]:
        """Where the rows and ids of `table` were placed, and the rows withheld. Adds to `departed`."""
        if self.settings and (names := self.settings.place_names) != settings.place_names:
            self.departed = {  # a further split has come between them
                kind: {name: settings.place_names.index(names[place]) for name, place in own.items()}
                for kind, own in self.departed.items()
            }
        splits, withheld = read_splits(self.table, "split", settings.splits, SplitNames())
        places = settings.place(splits)
        if settings.folds or table.find("fold") is None:  # else that column is the user's, passed on
            folds = read_folds(self.table, splits, settings.folds, whole=self.settings is None)
            places = places_of(self.table, splits, folds, settings)
        new, old = comparable(table, self.table)
        if not new.names:
            raise _unmatched(old.path, f"it has none of the columns of {table.path}")
        kinds = _earlier_ids(old, ids, path_col, settings)
        claims, has_id = [np.empty(0, np.int64)], np.zeros(len(table), np.bool_)
        for now in ids:
            then = kinds.get(now.kind)
            claims.append(self._claims(now, then, places) if then else np.full(len(now.values), -1))
            has_id |= now.present & bool(then)

        rows = equal_rows(new, old, labels)
        if unclaimed(rows, len(old)).any():
            if key := key_column(new, old, labels, path_col):
                named = np.where(rows < 0, namesakes(new, old, key), -1)
                for now in ids:
                    if then := kinds.get(now.kind):
                        named[renumbered(named, now, then)] = -1
                rows = np.maximum(rows, named)
                self._depart(_ROW + key, old.column(key), places, namesakes(old, new, key) < 0)
            elif ((rows < 0) & ~has_id).any():
                raise _unmatched(old.path, f"its rows differ from {table.path}'s, and no column names them")
        hints, unknown = np.full(len(table), -1), (rows < 0) & ~has_id
        for name in new.names:
            if _ROW + name in self.departed:
                hints = np.maximum(hints, self._returning(_ROW + name, new.column(name), unknown))
        earlier = Earlier(look_up(places, rows), np.concatenate(claims), hints)
        if max(rows.max(), hints.max(), earlier.claims.max(initial=-1)) < 0:
            raise _unmatched(old.path, f"it has none of the rows of {table.path}")
        return earlier, (rows >= 0) & withheld[rows]

    def _claims(self, now: Ids, then: Ids, places: Ints) -> Ints:
        """The place of each of today's ids, whether it stayed in the table or has come back."""
        held = then.highest(places)
        self._depart(_ID + now.kind, then.values, held, position_in(then.values, now.values) < 0)
        stayed = look_up(held, position_in(now.values, then.values))
        return np.maximum(stayed, self._returning(_ID + now.kind, now.values, stayed < 0))

    def _depart(self, kind: str, names: pa.Array, places: Ints, gone: Mask) -> None:
        if (gone := gone & (places >= 0)).any():
            leaving = zip(_hashes(names.filter(gone)), places[gone].tolist(), strict=True)
            self.departed.setdefault(kind, {}).update(leaving)

    def _returning(self, kind: str, names: pa.Array, among: Mask) -> Ints:
        places = np.full(len(names), -1)
        if known := self.departed.get(kind):
            places[among] = [known.get(name, -1) for name in _hashes(names.filter(among))]
        return places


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
            found = declared_ids(as_rows(old, old.names, paths), settings, np.ones(len(old), np.bool_))
            return {kind.kind: kind for kind in found}
    return {}


def _hashes(names: pa.Array) -> list[str]:
    return [xxh3_64_hexdigest(name.encode()) for name in names.to_pylist()]
