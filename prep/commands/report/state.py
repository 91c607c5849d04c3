"""What the sections are made from: the rows of a workspace or a finished dataset, and where each stands."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prep.columns import Ints, Mask, as_mask
from prep.commands.report.page.model import Excerpt, Picture, Stored, Tile
from prep.fields import PixelKind, columns_of, kinds
from prep.format import Schema
from prep.quality.findings import Findings
from prep.stages.dedupe.verdicts.overrides import DROP, KEEP, LABEL
from prep.stages.split.groups.ids import Grouping
from prep.workspace.review import Review
from prep.workspace.schema import KEPT, MATCH_KINDS
from prep.workspace.store import Stage

CHOSEN_BY = ("split", "fold", "group", "cluster", "flags")
"""What `--where` knows besides the columns of resize."""
CORRECTION = ("action", "path", "other")
NO_CORRECTIONS = pa.schema([(name, pa.string()) for name in CORRECTION]).empty_table()
_OF_A_TILE = (
    *("path", "status", "fold", "part", "digest"),
    *("width", "height", "original_width", "original_height"),
)


@dataclass(frozen=True)
class Pairs:
    """Dedupe's confirmed matches, as row numbers."""

    a: Ints
    b: Ints
    """-1 for an image of --against."""
    kind: Ints
    """Positions in `MATCH_KINDS`."""
    score: NDArray[np.float32]
    is_corrected: Mask
    """Whether it is the user who says so."""

    def named(self, pair: int) -> str:
        return "corrected" if self.is_corrected[pair] else MATCH_KINDS[int(self.kind[pair])]


_NONE = np.empty(0, np.int32)
NO_PAIRS = Pairs(_NONE, _NONE, _NONE, np.empty(0, np.float32), np.empty(0, np.bool_))


class Parts(NamedTuple):
    """The splits that have images, or `kept` for all before there are any."""

    sizes: dict[str, int]
    of_rows: Ints
    """Positions in `sizes`, or -1 for a row that is not kept."""


@dataclass(frozen=True)
class State:
    settings: Mapping[str, Mapping[str, Any]]
    """Of the stages that are done."""
    schema: Schema
    rows: pa.Table
    """As `joined_rows` gives them."""
    kept_columns: Sequence[str]
    kept: Mask
    split_names: tuple[str, ...]
    given: Ints
    """The split that the source gave each row, or -1 throughout if it gave none or they were set aside."""
    splits: Ints
    """The split that each kept row is in, or -1."""
    clusters: Ints
    pictures: Ints
    keepers: Ints
    """The row in whose favour each was dropped, or -1."""
    pairs: Pairs
    grouping: Grouping | None
    own_column: Callable[[Stage, str], pa.ChunkedArray]
    """Gives a column of one stage, before later ones had their say; null if that is not known."""
    corrections: pa.Table
    """Those in force, even if dedupe is stale."""
    examined: Findings
    review: Review | None
    is_dataset: bool

    def said(self, action: str) -> pa.Table:
        """The corrections of one kind."""
        return self.corrections.filter(pc.equal(self.corrections["action"], action))

    @cached_property
    def parts(self) -> Parts:
        counts = np.bincount(self.splits[self.kept] + 1, minlength=len(self.split_names) + 1)
        sizes = zip((KEPT, *self.split_names), counts.tolist(), strict=True)
        positions = np.cumsum(counts > 0, dtype=np.int32) - 1
        of_rows = np.where(self.kept, positions[self.splits + 1], -1)
        return Parts({name: size for name, size in sizes if size}, of_rows)

    def some(self, rows: Ints, most: int) -> Ints:
        """Of these stored rows, as if at random. They go by checksum, so an update changes few."""
        if len(rows) > most:
            rows = rows[self._ranks[rows] <= np.partition(self._ranks[rows], most)[most]]
        return rows[np.argsort(self._ranks[rows], kind="stable")[:most]]

    def sample(self, rows: Ints, most: int) -> Excerpt[Tile]:
        return Excerpt(self.tiles(self.some(rows, most)), len(rows))

    def tiles(self, rows: Sequence[int] | Ints) -> list[Tile]:
        return [self._tile(int(row)) for row in rows]

    @cached_property
    def _ranks(self) -> NDArray[np.uint64]:
        return np.asarray(self.rows["checksum"].fill_null(0))

    @cached_property
    def _is_keeper(self) -> Mask:
        return np.bincount(self.keepers[self.keepers >= 0], minlength=len(self.kept)) > 0

    @cached_property
    def _may_be_kept(self) -> Mask:
        """`keep` overrules dedupe, and no other stage."""
        return as_mask(self.own_column("dedupe", "status").is_valid()) & ~self.kept

    @cached_property
    def _drawn(self) -> dict[str, pa.ChunkedArray]:
        return {name: self.rows[name] for name in (*_OF_A_TILE, *columns_of(kinds(self.schema)))}

    def _actions(self, number: int) -> list[str]:
        possible = {
            LABEL: self.schema.label.is_number or any(field.classes for field in self.schema),
            DROP: self.kept[number],
            KEEP: self._may_be_kept[number],
        }
        return [action for action, is_possible in possible.items() if is_possible]

    def _tile(self, number: int) -> Tile:
        row = {name: column[number].as_py() for name, column in self._drawn.items()}
        split = (self.splits if self.kept[number] else self.given)[number]
        is_stored = row["part"] is not None
        fields = kinds(self.schema)
        return Tile(
            path=row["path"],
            status=row["status"],
            split=self.split_names[split] if split >= 0 else None,
            fold=row["fold"],
            drawings=[field.drawing(row) for field in fields],
            original=(row["original_width"], row["original_height"]) if row["original_width"] else None,
            size=(row["width"], row["height"]) if is_stored else None,
            pictures=[
                Picture(field, Stored(row["part"], *(row[column] for column in field.place)))
                for field in fields
                if isinstance(field, PixelKind) and row[field.place.length]
            ],
            is_keeper=bool(self._is_keeper[number]),
            actions=self._actions(number) if is_stored else (),
            digest=row["digest"],
        )
