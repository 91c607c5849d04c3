"""The ledger: every placement that a workspace has made, kept after the image is gone.

`placements` has a row for each path and content that was ever placed, oldest first; `served` is false
if it was dropped or withheld when last seen. `ids` has one for each declared id,
so that a patient keeps a split even while none of their images is there.
`unplaced` has the files that were seen and turned away, so that none is later taken for a placed file moved.

A placement follows the picture and its group. A path says little, since an export may number its files anew.
Dedupe compares only the images that are there, so each placement also keeps dedupe's code of its outline: its
*look*. A likeness proves nothing, and so it only suggests a place to a group that has none.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from prep.columns import (
    Ints,
    Mask,
    as_ints,
    as_mask,
    highest,
    look_up,
    position_in,
    split_codes,
    split_names,
    whole,
)
from prep.graph import bit_masks
from prep.stages.split.groups.ids import Ids, plain_ids
from prep.stages.split.model import Earlier, Placement, Samples, Settings
from prep.vocabulary import fold
from prep.workspace import Record, Workspace
from prep.workspace.schema import LOOK

_TABLES = ("placements", "ids", "unplaced")
_PLACE = [("split", pa.string()), ("fold", pa.int32())]
UNPLACED = pa.schema([("key", pa.string()), ("digest", pa.binary(16))])
PLACEMENTS = pa.schema(
    [*UNPLACED, ("given", pa.string()), *_PLACE, ("group", pa.int64()), ("served", pa.bool_()), LOOK]
)
IDS = pa.schema([("kind", pa.string()), ("id", pa.string()), *_PLACE])

_ALIKE_BITS = 24
_PROBES, _NEIGHBOURS = 24, 4


@dataclass(frozen=True)
class Ledger:
    placements: pa.Table
    ids: pa.Table
    unplaced: pa.Table
    settings: Settings

    @classmethod
    def empty(cls, settings: Settings) -> "Ledger":
        return cls(PLACEMENTS.empty_table(), IDS.empty_table(), UNPLACED.empty_table(), settings)

    @classmethod
    def read(cls, workspace: Workspace, record: Record) -> "Ledger":
        settings = Settings.from_json(record.settings)
        placements, ids, unplaced = (workspace.table(record, name=name) for name in _TABLES)
        if LOOK.name not in placements.column_names:
            placements = placements.append_column(LOOK, pa.nulls(len(placements), LOOK.type))
        return cls(placements, ids, unplaced, settings)

    def tables(self) -> dict[str, pa.Table]:
        return {name: getattr(self, name) for name in _TABLES}

    def recall(self, rows: pa.Table, samples: Samples) -> tuple[Ints, Earlier]:
        """Each row's entry, if its bytes were placed, and all that the ledger says of the rows."""
        claims, by_id, has_id = [np.empty(0, np.int64)], np.full(len(rows), -1), np.zeros(len(rows), np.bool_)
        for ids in samples.ids:
            known = self.ids.filter(_is_kind(self.ids, ids))
            at = position_in(plain_ids(known["id"]), ids.values.cast(pa.string()))
            claims.append(highest(at, self._places(known), len(ids.values)))
            by_id = np.maximum(by_id, look_up(claims[-1], ids.codes).max(axis=0))
            has_id |= ids.present & (len(known) > 0)
        entries, places = self._entries(rows, samples, by_id), self._places(self.placements)
        unknown, namesakes = samples.active & (entries < 0), self._namesakes(rows)
        gone = position_in(self.placements["digest"], rows["digest"]) < 0
        asked = unknown & (by_id < 0) & ~samples.placeholder
        kin = _lookalikes(rows[LOOK.name], asked, self.placements[LOOK.name], gone, namesakes)
        # New bytes at an old path may be the old picture edited. Where there is an id, it knows better.
        kin = np.where((kin < 0) & unknown & ~has_id, namesakes, kin)
        return entries, Earlier(look_up(places, entries), np.concatenate(claims), look_up(places, kin))

    def given(self, entries: Ints) -> Ints:
        """The split that the source gave each row when it was placed."""
        return look_up(split_codes(self.placements["given"], self.settings.splits), entries)

    def group_names(self, rows: pa.Table, entries: Ints, placement: Placement) -> Ints:
        """For each row, a number that names its group and tells nothing of the declared id.

        A group takes the name of its oldest member. When one has fallen apart, its oldest part does.
        """
        old, groups, namesakes = len(self.placements), placement.groups, self._namesakes(rows)
        edited = (namesakes >= 0) & (look_up(self._places(self.placements), namesakes) == placement.places)
        unplaced = 2 * old + np.arange(len(rows))
        seniority = np.select([entries >= 0, edited], [entries, old + namesakes], unplaced)
        entries = np.where((entries < 0) & edited, namesakes, entries)
        by_age = np.argsort(seniority, kind="stable")
        eldest = by_age[np.sort(np.unique(groups[by_age], return_index=True)[1])]
        inherited = look_up(np.array(self.placements["group"], np.int64), entries[eldest])
        names = np.full(len(eldest), -1)
        distinct, first = np.unique(inherited, return_index=True)
        names[first] = distinct
        # Seeded by the ledger's length, lest a sample that founds a second group repeat its first name.
        keys = rows["key"].take(eldest[names < 0]).to_pylist()
        names[names < 0] = [xxh3_64_intdigest(key.encode(), old) >> 1 for key in keys]
        return highest(groups[eldest], names, len(groups))[groups]

    def after(self, rows: pa.Table, placement: Placement, names: Ints) -> "Ledger":
        """The ledger with this run's placements."""
        samples, places = placement.samples, placement.places
        exact = position_in(_identity(rows), _identity(self.placements))
        # A spare copy of a placeholder has its group's place. Were that remembered, it would join the
        # groups as soon as too few copies were left to show the picture for what it is.
        spare = samples.placeholder & ~placement.stays
        recorded = (places >= 0) & (~spare | (position_in(rows["key"], self.placements["key"]) >= 0))
        recorded &= ~placement.late
        columns = {name: rows[name] for name in ("key", "digest", LOOK.name)} | self.settings.columns(places)
        given = split_names(samples.given, self.settings.splits)
        columns |= {"given": given, "group": names, "served": placement.stays}
        latest = pa.table(columns, PLACEMENTS).filter(recorded)

        turned_away = samples.active & ~recorded & ~self._turned_away(rows)
        unplaced = pa.concat_tables([self.unplaced, rows.select(UNPLACED.names).filter(turned_away)])

        table = self.ids
        for ids in samples.ids:
            held = ids.highest(places)
            values = ids.values.filter(held >= 0).cast(pa.string())
            columns = {"kind": pa.repeat(ids.kind, len(values)), "id": values}
            columns |= self.settings.columns(held[held >= 0])
            outdated = _is_kind(table, ids) & (position_in(plain_ids(table["id"]), values) >= 0)
            table = pa.concat_tables([table.filter(~outdated), pa.table(columns, IDS)])
        return Ledger(_updated(self.placements, latest, exact[recorded]), table, unplaced, self.settings)

    def _entries(self, rows: pa.Table, samples: Samples, by_id: Ints) -> Ints:
        """The same file, or else the same bytes moved here. `by_id` is where each row's ids were placed."""
        old, digests = self.placements, rows["digest"]
        exact = np.where(samples.active, position_in(_identity(rows), _identity(old)), -1)
        if not len(old) or (exact >= 0)[samples.active].all():
            return exact
        given = split_names(samples.given, self.settings.splits)
        alike = _latest(_beside(digests, given), _beside(old["digest"], old["given"]))
        moved = np.where(alike >= 0, alike, _latest(digests, old["digest"]))
        moved[~samples.active | samples.placeholder | self._turned_away(rows)] = -1
        fits = (moved >= 0) & (alike >= 0) & ((by_id < 0) | (by_id == look_up(self._places(old), moved)))

        def shares_bytes_with(others: Mask) -> Mask:
            return position_in(digests, digests.filter(others)) >= 0

        # A copy is a newcomer: its bytes are still where they were, or in a file that fits the entry better.
        copied = shares_bytes_with(exact >= 0) | (~fits & shares_bytes_with(fits))
        return np.select([exact >= 0, copied], [exact, -1], moved)

    def _namesakes(self, rows: pa.Table) -> Ints:
        return _latest(rows["key"], self.placements["key"])

    def _turned_away(self, rows: pa.Table) -> Mask:
        return position_in(_identity(rows), _identity(self.unplaced)) >= 0

    def _places(self, table: pa.Table) -> Ints:
        return self.settings.place(split_codes(table["split"], self.settings.splits), as_ints(table["fold"]))


def read_looks(workspace: Workspace, count: int) -> pa.Array | pa.ChunkedArray:
    """For each of the workspace's rows; null if dedupe has not looked at pixels."""
    record = workspace.last("dedupe")
    if record is None or "looks" not in record.tables:
        return pa.nulls(count, LOOK.type)
    return workspace.table(record, name="looks")[LOOK.name]


def _lookalikes(new: pa.ChunkedArray, asked: Mask, old: pa.ChunkedArray, gone: Mask, likely: Ints) -> Ints:
    """For each look `asked` about, the closest of those `gone`, or -1. The `likely` one wins a tie.

    Each probe sorts by a few random bits of the coarsest word, in most of which close codes agree.
    """
    found = np.full(len(new), -1)
    rows = np.flatnonzero(asked & as_mask(new.is_valid()))
    entries = np.flatnonzero(gone & as_mask(old.is_valid()))
    if not len(rows) or not len(entries):
        return found
    ours, theirs = _words(new.take(rows)), _words(old.take(entries))
    least = np.full(len(rows), _ALIKE_BITS + 1)

    def compare(candidates: Ints) -> None:
        candidates = np.minimum(candidates, len(entries) - 1)
        apart = np.bitwise_count(ours ^ theirs[candidates]).sum(axis=1)
        closer = apart < least
        found[rows[closer]], least[closer] = entries[candidates[closer]], apart[closer]

    compare(entries.searchsorted(likely[rows]))
    for mask in map(np.uint64, bit_masks(len(entries).bit_length() + 2, _PROBES)):
        order = np.argsort(theirs[:, 0] & mask, kind="stable")
        starts = (theirs[order, 0] & mask).searchsorted(ours[:, 0] & mask)
        for step in range(_NEIGHBOURS):
            compare(order[np.minimum(starts + step, len(order) - 1)])
    return found


def _words(looks: pa.ChunkedArray) -> NDArray[np.uint64]:
    return np.frombuffer(whole(looks).buffers()[1], "<u8", 4 * len(looks)).reshape(-1, 4)


def _is_kind(table: pa.Table, ids: Ids) -> Mask:
    """The rows of the table `ids` that are of this kind, however the column's name was written then."""
    spellings = [kind for kind in pc.unique(table["kind"]).to_pylist() if fold(kind) == fold(ids.kind)]
    return position_in(table["kind"], pa.array(spellings, pa.string())) >= 0


def _identity(table: pa.Table) -> pa.ChunkedArray:
    return _beside(table["digest"], table["key"])


def _beside(digests: pa.ChunkedArray, texts: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(digests.cast(pa.binary()), texts.fill_null("").cast(pa.binary()), b"")


def _latest(cells: pa.ChunkedArray, values: pa.ChunkedArray) -> Ints:
    from_end = position_in(cells, whole(values)[::-1])
    return np.where(from_end >= 0, len(values) - 1 - from_end, -1)


def _updated(old: pa.Table, new: pa.Table, replaces: Ints) -> pa.Table:
    """`old`, with each row of `new` in the stead of the row that it replaces, or else at the end."""
    order, added = np.arange(len(old)), len(old) + np.arange(len(new))
    order[replaces[replaces >= 0]] = added[replaces >= 0]
    return pa.concat_tables([old, new]).take(np.append(order, added[replaces < 0]))
