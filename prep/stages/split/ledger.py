"""The ledger: every placement that a workspace has made, kept after the image is gone.

`placements` has a row for each path and content that was ever placed, oldest first; `served` is false
if it was dropped or withheld when last seen. `ids` has one for each declared id,
so that a patient keeps a split even while none of their images is there.
`unplaced` has the files that were seen and turned away, so that none is later taken for a placed file moved.

A placement follows the picture and its group. A path says little, since an export may number its files anew.
Dedupe compares only the images that are there, so each placement also keeps dedupe's code of its outline: its
*look*. A likeness proves nothing, and so it only suggests a place to a group that has none.

Keys and digests are held as hashes, and the tables are written a piece at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_ints, highest, look_up, position_in, split_names
from prep.stages.split.groups.ids import Ids, plain_ids
from prep.stages.split.looks import Looks, look_pieces, lookalikes
from prep.stages.split.model import PLACE, Earlier, Placement, Samples, Settings
from prep.vocabulary import fold
from prep.workspace import Record, Workspace
from prep.workspace.files import Batches
from prep.workspace.pieces import Rows, gathered, hashed, pieces, position_of, spans, stored
from prep.workspace.schema import LOOK

_PLACE = [("split", pa.string()), ("fold", pa.int32())]
UNPLACED = pa.schema([("key", pa.string()), ("digest", pa.binary(16))])
PLACEMENTS = pa.schema(
    [*UNPLACED, ("given", pa.string()), *_PLACE, ("group", pa.int64()), ("served", pa.bool_()), LOOK]
)
IDS = pa.schema([("kind", pa.string()), ("id", pa.string()), *_PLACE])


@dataclass(frozen=True)
class Files:
    """A table with a `key` and a `digest`, and the hashes of those."""

    table: Rows
    keys: Ints
    digests: Ints

    @classmethod
    def of(cls, table: Rows) -> "Files":
        return cls(table, gathered(table, "key", hashed), gathered(table, "digest", hashed))

    def position_in(self, others: "Files") -> Ints:
        """Where `others` have the same path with the same bytes."""
        at = position_of(
            np.where(self.digests < 0, -1, self.keys ^ self.digests), others.keys ^ others.digests
        )
        return np.where(look_up(others.keys, at) == self.keys, at, -1)


class Recalled(NamedTuple):
    """How today's rows stand to the ledger's entries. -1 is none."""

    earlier: Earlier
    entries: Ints
    """The entry of each row whose bytes were placed."""
    exact: Ints
    """The entry with its path and bytes."""
    namesakes: Ints
    """The latest with its path."""
    turned_away: Mask


@dataclass(frozen=True)
class Ledger:
    placements: Rows
    ids: Rows
    unplaced: Rows
    settings: Settings

    @classmethod
    def empty(cls, settings: Settings) -> "Ledger":
        return cls(PLACEMENTS.empty_table(), IDS.empty_table(), UNPLACED.empty_table(), settings)

    @classmethod
    def read(cls, workspace: Workspace, record: Record) -> "Ledger":
        placements, ids, unplaced = (
            stored(workspace, record, name) for name in ("placements", "ids", "unplaced")
        )
        return cls(placements, ids, unplaced, Settings.from_json(record.settings))

    @cached_property
    def places(self) -> Ints:
        """Of the entries."""
        return self._places(self.placements)

    @cached_property
    def given(self) -> Ints:
        """The split that the source gave each entry when it was placed."""
        return gathered(self.placements, "given", self.settings.codes)

    def recall(self, rows: Rows, looks: Rows, samples: Samples) -> Recalled:
        """All that the ledger says of the rows."""
        claims, by_id = [np.empty(0, PLACE)], np.full(len(rows), -1, PLACE)
        has_id = np.zeros(len(rows), np.bool_)
        for ids in samples.ids:
            is_own, at = self._ids_among(ids)
            claims.append(highest(at, self._places(self.ids), len(ids.values)))
            by_id = np.maximum(by_id, look_up(claims[-1], ids.codes).max(axis=0))
            has_id |= ids.present & is_own.any()
        if not len(self.placements) and not len(self.unplaced):  # which spares a first run the hashing
            none: Ints = np.broadcast_to(np.int32(-1), len(rows))
            nowhere: Ints = np.broadcast_to(PLACE(-1), len(rows))
            earlier = Earlier(nowhere, np.concatenate(claims), nowhere)
            return Recalled(earlier, none, none, none, np.zeros(len(rows), np.bool_))
        new, old = Files.of(rows), Files.of(self.placements)
        exact, turned_away = new.position_in(old), new.position_in(Files.of(self.unplaced)) >= 0
        entries = np.where(samples.active, exact, -1)
        if (entries < 0)[samples.active].any():
            entries = self._with_moved(entries, new.digests, old.digests, samples, by_id, turned_away)
        unknown, namesakes = samples.active & (entries < 0), position_of(new.keys, old.keys, last=True)
        asked = unknown & (by_id < 0) & ~samples.placeholder
        gone = position_of(old.digests, new.digests if asked.any() else old.digests[:0]) < 0
        del new, old
        is_due = asked.any() and gone.any()
        kin = lookalikes(
            Looks.read(looks, asked & is_due), Looks.read(self.placements, gone & is_due), namesakes
        )
        # New bytes at an old path may be the old picture edited. Where there is an id, it knows better.
        kin = np.where((kin < 0) & unknown & ~has_id, namesakes, kin)
        earlier = Earlier(look_up(self.places, entries), np.concatenate(claims), look_up(self.places, kin))
        return Recalled(earlier, entries, exact, namesakes, turned_away)

    def group_names(self, rows: Rows, recalled: Recalled, placement: Placement) -> Ints:
        """For each row, a number that names its group and tells nothing of the declared id.

        A group takes the name of its oldest member. When one has fallen apart, its oldest part does.
        """
        old, groups, entries, namesakes = (
            len(self.placements),
            placement.groups,
            recalled.entries,
            recalled.namesakes,
        )
        edited = (entries < 0) & (namesakes >= 0) & (look_up(self.places, namesakes) == placement.places)
        # Lower is older, and the low half is the row.
        ages = np.select([entries >= 0, edited], [entries, old + namesakes], 2 * old).astype(np.int64)
        ages <<= 32
        ages |= np.arange(len(rows), dtype=np.int32)
        eldest = np.full(int(groups.max(initial=-1)) + 1, np.iinfo(np.int64).max)
        np.minimum.at(eldest, groups, ages)
        del ages
        eldest.sort()
        eldest = eldest.astype(np.int32)
        names = look_up(
            gathered(self.placements, "group", np.asarray), np.where(edited, namesakes, entries)[eldest]
        )
        names[position_of(names, names) != np.arange(len(names), dtype=np.int32)] = -1
        by_group, founders = np.empty_like(names), np.zeros(len(rows), np.bool_)
        by_group[groups[eldest]], founders[eldest[names < 0]] = names, True
        # Seeded by the ledger's length, lest a sample that founds a second group repeat its first name.
        for span, piece in pieces(rows, "key") if founders.any() else ():
            by_group[groups[span][founders[span]]] = hashed(piece["key"].filter(founders[span]), old)
        return by_group[groups]

    def after(
        self, rows: Rows, looks: Rows, recalled: Recalled, placement: Placement, names: Ints
    ) -> dict[str, Batches]:
        """The ledger's tables with this run's placements."""
        samples = placement.samples
        # A spare copy of a placeholder has its group's place. Were that remembered, it would join the
        # groups as soon as too few copies were left to show the picture for what it is.
        spare = samples.placeholder & ~placement.stays
        recorded = (placement.places >= 0) & (~spare | (recalled.namesakes >= 0)) & ~placement.late
        turned_away = samples.active & ~recorded & ~recalled.turned_away
        return {
            "placements": self._placements_after(rows, looks, recorded, recalled.exact, placement, names),
            "ids": self._ids_after(placement),
            "unplaced": self._unplaced_after(rows, turned_away),
        }

    def _placements_after(
        self, rows: Rows, looks: Rows, recorded: Mask, exact: Ints, placement: Placement, names: Ints
    ) -> Iterator[pa.Table]:
        """A row stands in the stead of its `exact` entry, or else at the end."""
        samples, stays, added = placement.samples, placement.stays, recorded & (exact < 0)

        def written(files: pa.Table, own: Ints, look: pa.Array) -> pa.Table:
            columns = {name: files[name] for name in UNPLACED.names} | {LOOK.name: look, "served": stays[own]}
            columns |= {"given": split_names(samples.given[own], self.settings.splits), "group": names[own]}
            return pa.table(columns | self.settings.columns(placement.places[own]), PLACEMENTS)

        known = Looks.read(looks, recorded & ~added)
        today = highest(
            np.where(recorded, exact, -1), np.arange(len(rows), dtype=np.int32), len(self.placements)
        )
        for span, piece in pieces(self.placements, *self.placements.column_names):
            old = (
                piece
                if LOOK.name in piece.column_names
                else piece.append_column(LOOK, pa.nulls(len(piece), LOOK.type))
            )
            own = today[span][is_here := today[span] >= 0]
            both = pa.concat_tables([old, written(old.filter(is_here), own, known.of(own))])
            yield both.take(np.where(is_here, len(old) + np.cumsum(is_here) - 1, np.arange(len(old))))
        if added.any():
            for (span, piece), look in zip(
                pieces(rows, *UNPLACED.names), look_pieces(looks, len(rows)), strict=True
            ):
                own = np.flatnonzero(added[span])
                yield written(piece.take(own), span.start + own, look.take(own))

    def _ids_after(self, placement: Placement) -> Iterator[pa.Table]:
        held = [(ids, ids.highest(placement.places)) for ids in placement.samples.ids]
        outdated = np.zeros(len(self.ids), np.bool_)
        for ids, places in held:
            outdated |= look_up(places, self._ids_among(ids)[1]) >= 0
        for span, old in pieces(self.ids, *IDS.names):
            yield old.filter(~outdated[span])
        for ids, places in held:
            for span in spans(len(places)):
                values = ids.values[span].filter(own := places[span] >= 0).cast(pa.string())
                columns = {"kind": pa.repeat(ids.kind, len(values)), "id": values}
                yield pa.table(columns | self.settings.columns(places[span][own]), IDS)

    def _unplaced_after(self, rows: Rows, turned_away: Mask) -> Iterator[pa.Table]:
        yield from (old for _, old in pieces(self.unplaced, *UNPLACED.names))
        for span, piece in pieces(rows, *UNPLACED.names) if turned_away.any() else ():
            yield piece.filter(turned_away[span])

    def _with_moved(
        self, exact: Ints, digests: Ints, old: Ints, samples: Samples, by_id: Ints, turned_away: Mask
    ) -> Ints:
        """The same file, or else the same bytes moved here. `by_id` is where each row's ids were placed."""
        rows = np.flatnonzero(samples.active & (exact < 0) & ~samples.placeholder & ~turned_away)
        own = digests[rows]
        alike = position_of(own ^ (samples.given[rows] + 1), old ^ (self.given + 1), last=True)
        moved = np.where(alike >= 0, alike, position_of(own, old, last=True))
        fits = (alike >= 0) & ((by_id[rows] < 0) | (by_id[rows] == look_up(self.places, moved)))
        # A copy is a newcomer: its bytes are still where they were, or in a file that fits the entry better.
        copied = (position_of(own, digests[exact >= 0]) >= 0) | (~fits & (position_of(own, own[fits]) >= 0))
        entries = exact.copy()
        entries[rows] = np.where(copied, -1, moved)
        return entries

    def _ids_among(self, ids: Ids) -> tuple[Mask, Ints]:
        """Which of the ledger's ids are of this kind, however it was spelt then, and where in `ids`."""
        is_own, hashes = np.empty(len(self.ids), np.bool_), np.empty(len(self.ids), np.int64)
        for span, piece in pieces(self.ids, "kind", "id"):
            spellings = [
                kind for kind in pc.unique(piece["kind"]).to_pylist() if fold(kind) == fold(ids.kind)
            ]
            is_own[span] = position_in(piece["kind"], pa.array(spellings, pa.string())) >= 0
            hashes[span] = np.where(is_own[span], hashed(plain_ids(piece["id"])), -1)
        today = ids.values if is_own.any() else ids.values[:0]
        return is_own, position_of(hashes, gathered(pa.table({"id": today}), "id", hashed))

    def _places(self, table: Rows) -> Ints:
        splits, folds = gathered(table, "split", self.settings.codes), gathered(table, "fold", as_ints)
        return self.settings.place(splits, folds)
