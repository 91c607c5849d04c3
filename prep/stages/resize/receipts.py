"""Receipts: what each finished part found. Together they are resize's memory.

A row of a receipt maps a *version* of a file (its path, size and times) to its *content* (a digest), and
says what decoding that content gave, unless an earlier row already does. So an unchanged file is not read
again, and one that was only touched or moved is read but not decoded. A part counts once its receipt exists.
A receipt that cannot be read, or whose part is damaged, simply does not count, so its files are done again.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from prep.columns import Ints, Lookup, as_mask, look_up, whole
from prep.errors import PrepError
from prep.format.files import fingerprint
from prep.images import Conventions, PixelSettings, Traits, imaging_build
from prep.spill import by_hash, cells_at, let_go, pieces, rows_with, spilled, taken
from prep.stages.resize.part import Outcome
from prep.stages.resize.upgrade import came_out_black, upgraded
from prep.workspace import Workspace
from prep.workspace.files import read_table, write_table
from prep.workspace.parts import Place, damage_mark, receipt_path, seems_sound
from prep.workspace.schema import OBSERVED, STORED

# What the prefix of a part's name covers. A change here has every workspace decode its originals again.
_NAMING = ("size", "fit", "encode", "quality", "background", "window", "ignore_exif", "max_pixels")

_OUTCOME = pa.schema(
    [
        ("content", pa.binary(16)),
        ("decoded", pa.bool_()),  # null if another row has the outcome
        ("reason", pa.string()),
        ("timeout", pa.int64()),  # the seconds that were too few, if that is the reason
        *STORED,
        *OBSERVED,
        ("traits", pa.large_string()),  # null for an ordinary image; see `prep.images.conventions`
        ("treatment", pa.large_string()),
        ("orientation", pa.int8()),  # null in the receipts of workspace version 1
    ]
)
_NAME = pa.dictionary(pa.int32(), pa.string())  # the same in every row of a receipt
_RECEIPT = pa.schema(
    [
        *_OUTCOME,
        ("version", pa.binary(16)),
        ("path_clue", pa.uint64()),
        ("name_clue", pa.uint64()),
        ("receipt", _NAME),
        ("build", _NAME),
    ]
)


def spool_folder(workspace: Workspace) -> Path:
    return workspace.root / "cache" / "spool"


def part_prefix(settings: PixelSettings) -> str:
    """How the names of the parts made with these settings begin."""
    return fingerprint({name: getattr(settings, name) for name in _NAMING})[:8] + "-"


def write_receipt(
    workspace: Workspace, part: str, rows: pa.Table, outcomes: Sequence[Outcome], followers: Sequence[Place]
) -> None:
    """Record the outcomes of these rows of a scan."""
    places = [column for place in followers for column in place.typed()]
    columns = [
        *pa.Table.from_pylist(outcomes, _OUTCOME).columns,
        rows["version"],
        *_clues(rows),
        pa.repeat(part, len(rows)).dictionary_encode(),
        pa.repeat(imaging_build(), len(rows)).dictionary_encode(),
        *pa.Table.from_pylist(outcomes, pa.schema(places)).columns,
    ]
    write_table(receipt_path(workspace.root, part), pa.table(columns, schema=pa.schema([*_RECEIPT, *places])))
    damage_mark(workspace.root, part).unlink(missing_ok=True)


class Receipt(NamedTuple):
    rows: pa.Table
    upgraded: bool
    """Whether the file is still in the form of workspace version 1."""


def read_receipt(path: Path) -> Receipt | None:
    """None if it is missing or damaged."""
    try:
        rows = read_table(path)
        rows.validate(full=True)
        if old := {"traits", "treatment"}.isdisjoint(rows.column_names):
            rows = upgraded(rows, path.with_suffix(".tar"))
        for name in {"orientation", *OBSERVED.names}.difference(rows.column_names):
            rows = rows.append_column(name, pa.nulls(len(rows), _OUTCOME.field(name).type))
        expected = pa.schema([*_RECEIPT, *_followers(rows)])
        if not old and rows.num_columns > len(expected):  # A damaged name must not pass for an absent one.
            return None
        rows = rows.select(expected.names)
    # Parquet has no checksum for its footer or for the headers of pages, so damage there shows in many ways.
    except (PrepError, KeyError, ValueError, pa.ArrowIndexError, pa.ArrowNotImplementedError):
        return None
    return Receipt(rows, old) if rows.schema == expected else None


def _followers(rows: pa.Table) -> list[pa.Field]:
    """The columns for the files that follow the images. They differ with the fields that a run had."""
    return [column for place in Place.all_in(rows)[1:] for column in place.typed()]


def without_outcomes(rows: pa.Table, chosen: pa.ChunkedArray) -> pa.Table:
    """A receipt whose chosen rows only say which content their file had."""
    for column in [*_OUTCOME, *_followers(rows)][1:]:
        emptied = pc.if_else(chosen, None, rows[column.name])
        rows = rows.set_column(rows.schema.get_field_index(column.name), column, emptied)
    return rows


def _joined(receipts: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables(receipts, promote_options="default")


def _clues(rows: pa.Table) -> list[NDArray[np.uint64]]:
    """Hashes of each file's size with its path, and with its name alone."""
    files = list(
        zip(rows["path"].to_pylist(), pc.struct_field(rows["source"], "size").to_pylist(), strict=True)
    )
    by_path = [xxh3_64_intdigest(path.encode(), size) for path, size in files]
    by_name = [xxh3_64_intdigest(path.rpartition("/")[2].encode(), size) for path, size in files]
    return [np.array(by_path, np.uint64), np.array(by_name, np.uint64)]


def _holding(rows: pa.Table, sound: pa.Array, settings: PixelSettings, timeout: int) -> pa.Array:
    # Another build, with another decoder perhaps, or a longer timeout gives a reject another try.
    no_better = pc.and_(
        pc.is_in(rows["build"], pa.array([imaging_build()])),
        pc.greater_equal(rows["timeout"], timeout).fill_null(True),
    )
    stored = pc.is_in(rows["part"], sound)
    if settings.window is None:
        stored = pc.and_not(stored, came_out_black(rows))
    return whole(pc.if_else(rows["decoded"], stored, no_better).fill_null(False))


@dataclass(frozen=True)
class Receipts:
    """The rows of all receipts for one set of pixel settings."""

    rows: pa.Table
    holds: pa.ChunkedArray
    """Whether each row has an outcome that can be used."""
    traits: dict[str, Traits]
    """By their text."""
    upgraded: list[str]
    """The receipts that are still in the form of workspace version 1."""
    spool: Path

    @classmethod
    def load(cls, workspace: Workspace, settings: PixelSettings, timeout: int) -> "Receipts":
        folder = workspace.folder("parts")
        paths = sorted(folder.glob(f"{part_prefix(settings)}*.parquet"))
        old, sound, followers = list[str](), list[str](), list[pa.Table]()

        def merged() -> Iterator[pa.Table]:
            """A few at a time, since a small table takes far more memory than its values do."""
            for start in range(0, len(paths) + 1, 16):
                read = {path.stem: one for path in paths[start : start + 16] if (one := read_receipt(path))}
                old.extend(name for name, receipt in read.items() if receipt.upgraded)
                sound.extend(name for name in read if seems_sound(workspace.root, name, read[name].rows))
                found = (receipt.rows for receipt in read.values())
                rows = _joined([_RECEIPT.empty_table(), *found]).combine_chunks()
                followers.append(rows.select(["decoded", *(column.name for column in _followers(rows))]))
                yield rows.select(_RECEIPT.names)

        rows, places = spilled(merged(), spool := spool_folder(workspace)), _joined(followers)
        for name in places.column_names[1:]:
            rows = rows.append_column(name, places[name])
        parts = pa.array(sound, pa.string())
        holds = pa.chunked_array(_holding(piece, parts, settings, timeout) for piece in pieces(rows))

        traits = {text: Traits.from_text(text) for text in pc.unique(rows["traits"]).drop_null().to_pylist()}
        if texts := [text for text, found in traits.items() if found.unmeasured]:  # Measured ones come first.
            unmeasured = pc.is_in(rows["traits"], pa.array(texts, pa.large_string()))
            measured = pc.is_in(rows["content"], rows["content"].filter(pc.and_not(holds, unmeasured)))
            holds = pc.and_not(holds, pc.and_(unmeasured, measured))
        let_go()
        return cls(rows, holds, traits, old, spool)

    @cached_property
    def outcome_row(self) -> Ints:
        """For each row, the one with an outcome for its content that holds; -1 if there is none."""
        return rows_with(self.rows["content"], by_hash(self.rows["content"], as_mask(self.holds)))

    def under(self, conventions: Conventions) -> "Receipts":
        """Less the outcomes that these conventions would treat in another way."""
        if not self.traits:
            return self
        due = pa.array([conventions.treatment(traits) for traits in self.traits.values()], pa.large_string())
        texts = pa.array(self.traits, pa.large_string())
        same = pa.chunked_array(
            pc.equal(
                due.take(pc.index_in(one["traits"], texts)).fill_null(""), one["treatment"].fill_null("")
            )
            for one in pieces(self.rows)
        )
        return dataclasses.replace(self, holds=pc.and_(self.holds, same))

    def knows(self, versions: pa.ChunkedArray) -> pa.Array:
        return pa.array(rows_with(versions, self._by_version) >= 0)

    def look_up(self, versions: pa.ChunkedArray) -> pa.Table:
        """The outcome of each version, or nulls; `file_receipt` is the receipt that knows its content."""
        files = rows_with(versions, self._by_version)
        outcomes = self.rows.drop_columns(["timeout", "treatment", "version", "path_clue", "name_clue"])
        found = taken(outcomes, look_up(self.outcome_row, files))
        both = zip(found, taken(self.rows.select(["receipt"]), files), strict=True)
        return spilled((one.append_column("file_receipt", other[0]) for one, other in both), self.spool)

    def likely_content(self, rows: pa.Table, numbers: Ints) -> pa.ChunkedArray:
        """For these rows of a scan, the content of a known file of the same size and path, or name."""
        if len(self.rows) == 0:
            return pa.chunked_array([pa.nulls(len(numbers), pa.binary(16))])
        clues = zip(*map(_clues, taken(rows.select(["path", "source"]), numbers)), strict=True)
        by_path, by_name = map(
            rows_with, map(pa.chunked_array, clues), map(self._by, ("path_clue", "name_clue"))
        )
        return cells_at(self.rows["content"], np.where(by_path < 0, by_name, by_path))

    @cached_property
    def _by_version(self) -> Lookup:
        return self._by("version")

    def _by(self, column: str) -> Lookup:
        """The rows that have an outcome."""
        return by_hash(self.rows[column], self.outcome_row >= 0)
