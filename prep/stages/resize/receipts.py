"""Receipts: what each finished part found. Together they are resize's memory.

A row of a receipt maps a *version* of a file (its path, size and times) to its *content* (a digest), and
says what decoding that content gave, unless an earlier row already does. So an unchanged file is not read
again, and one that was only touched or moved is read but not decoded. A part counts once its receipt exists.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from prep.format.files import fingerprint, remove_temporaries
from prep.images import PixelSettings, imaging_build
from prep.stages.resize.part import Outcome
from prep.workspace import Workspace
from prep.workspace.parts import receipt_path
from prep.workspace.schema import STORED
from prep.workspace.store import read_table, write_table

_OUTCOME = pa.schema(
    [
        ("content", pa.binary(16)),
        ("decoded", pa.bool_()),  # null if another row has the outcome
        ("reason", pa.string()),
        ("timeout", pa.int64()),  # the seconds that were too few, if that is the reason
        *STORED,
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


def part_prefix(settings: PixelSettings) -> str:
    """How the names of the parts made with these settings begin."""
    return fingerprint(dataclasses.asdict(settings))[:8] + "-"


def write_receipt(workspace: Workspace, part: str, rows: pa.Table, outcomes: Sequence[Outcome]) -> None:
    """Record the outcomes of these rows of a scan."""
    columns = [
        *pa.Table.from_pylist(outcomes, _OUTCOME).columns,
        rows["version"],
        *_clues(rows),
        pa.repeat(part, len(rows)).dictionary_encode(),
        pa.repeat(imaging_build(), len(rows)).dictionary_encode(),
    ]
    write_table(receipt_path(workspace.root, part), pa.table(columns, schema=_RECEIPT))


def _clues(rows: pa.Table) -> list[NDArray[np.uint64]]:
    """Hashes of each file's size with its path, and with its name alone."""
    files = list(
        zip(rows["path"].to_pylist(), pc.struct_field(rows["source"], "size").to_pylist(), strict=True)
    )
    by_path = [xxh3_64_intdigest(path.encode(), size) for path, size in files]
    by_name = [xxh3_64_intdigest(path.rpartition("/")[2].encode(), size) for path, size in files]
    return [np.array(by_path, np.uint64), np.array(by_name, np.uint64)]


@dataclass(frozen=True)
class Receipts:
    """The rows of all receipts for one set of pixel settings."""

    rows: pa.Table
    outcome_row: pa.ChunkedArray
    """For each row, the one with an outcome for its content that still holds; null if there is none."""

    @classmethod
    def load(cls, workspace: Workspace, settings: PixelSettings, timeout: int) -> "Receipts":
        folder = workspace.folder("parts")
        paths = sorted(folder.glob(f"{part_prefix(settings)}*.parquet"))
        # Merged a few at a time, since a small table takes far more memory than its values do.
        bundles = (paths[start : start + 16] for start in range(0, len(paths), 16))
        merged = (pa.concat_tables(map(read_table, bundle)).combine_chunks() for bundle in bundles)
        rows = pa.concat_tables([_RECEIPT.empty_table(), *merged])
        parts = pa.array([path.stem for path in folder.glob("*.tar")], pa.string())
        # Another build, with another decoder perhaps, or a longer timeout gives a reject another try.
        no_better = pc.and_(
            pc.is_in(rows["build"], pa.array([imaging_build()])),
            pc.greater_equal(rows["timeout"], timeout).fill_null(True),
        )
        holds = pc.if_else(rows["decoded"], pc.is_in(rows["part"], parts), no_better)
        return cls(rows, pc.index_in(rows["content"], pc.if_else(holds, rows["content"], None)))

    def knows(self, versions: pa.ChunkedArray) -> pa.ChunkedArray:
        return self._find(versions, "version").is_valid()

    def look_up(self, versions: pa.ChunkedArray) -> pa.Table:
        """The outcome of each version, or nulls; `file_receipt` is the receipt that knows its content."""
        files = self._find(versions, "version")
        outcomes = self.rows.select(["decoded", "reason", *STORED.names, "receipt", "build"])
        return outcomes.take(self.outcome_row.take(files)).append_column(
            "file_receipt", self.rows["receipt"].take(files)
        )

    def likely_content(self, rows: pa.Table) -> pa.ChunkedArray:
        """For rows of a scan, the content of a known file with the same size and path, or else name."""
        if len(self.rows) == 0:
            return pa.chunked_array([pa.nulls(len(rows), pa.binary(16))])
        found = map(self._find, _clues(rows), ("path_clue", "name_clue"))
        return self.rows["content"].take(pc.coalesce(*found))

    def _find(self, values: pa.ChunkedArray, column: str) -> pa.ChunkedArray:
        """For each value, a row that has it in this column and has an outcome."""
        usable = pc.if_else(self.outcome_row.is_valid(), self.rows[column], None)
        return pc.index_in(values, usable, skip_nulls=True)


def remove_unused(workspace: Workspace, outcomes: pa.Table) -> None:
    """Delete the parts and receipts that none of these outcomes, from `Receipts.look_up`, rests on."""
    used = {
        f"{name}.{suffix}"
        for column, suffix in (("part", "tar"), ("receipt", "parquet"), ("file_receipt", "parquet"))
        for name in pc.unique(outcomes[column]).to_pylist()
    }
    folder = workspace.folder("parts")
    remove_temporaries(folder)
    for path in folder.iterdir():
        if path.suffix in (".tar", ".parquet", ".started") and path.name not in used:
            path.unlink()
