"""Receipts: what each finished part found. Together they are resize's memory.

A row of a receipt maps a *version* of a file (its path, size and times) to its *content* (a digest), and
says what decoding that content gave, unless an earlier row already does. So an unchanged file is not read
again, and one that was only touched or moved is read but not decoded. A part counts once its receipt exists.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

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
_RECEIPT = pa.schema(
    [
        *_OUTCOME,
        ("version", pa.binary(16)),
        ("path", pa.string()),
        ("size", pa.int64()),
        ("receipt", pa.string()),
        ("build", pa.string()),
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
        rows["path"],
        pc.struct_field(rows["source"], "size"),
        pa.repeat(part, len(rows)),
        pa.repeat(imaging_build(), len(rows)),
    ]
    write_table(receipt_path(workspace.root, part), pa.table(columns, schema=_RECEIPT))


@dataclass(frozen=True)
class Receipts:
    """The rows of all receipts for one set of pixel settings that still hold."""

    files: pa.Table
    """Those whose content has an outcome."""
    outcomes: pa.Table

    @classmethod
    def load(cls, workspace: Workspace, settings: PixelSettings, timeout: int) -> "Receipts":
        folder = workspace.folder("parts")
        paths = sorted(folder.glob(f"{part_prefix(settings)}*.parquet"))
        rows = pa.concat_tables([_RECEIPT.empty_table(), *map(read_table, paths)]).combine_chunks()
        parts = pa.array([path.stem for path in folder.glob("*.tar")], pa.string())
        # Another build, with another decoder perhaps, or a longer timeout gives a reject another try.
        no_better = pc.and_(
            pc.equal(rows["build"], imaging_build()),
            pc.greater_equal(rows["timeout"], timeout).fill_null(True),
        )
        outcomes = rows.filter(pc.if_else(rows["decoded"], pc.is_in(rows["part"], parts), no_better))
        files = rows.select(["version", "content", "path", "size", "receipt"])
        return cls(files.filter(pc.is_in(files["content"], outcomes["content"])), outcomes)

    def look_up(self, versions: pa.ChunkedArray) -> pa.Table:
        """The outcome of each version, or nulls; `file_receipt` is the receipt that knows its content."""
        files = self.files.select(["content", "receipt"]).take(pc.index_in(versions, self.files["version"]))
        outcomes = self.outcomes.take(pc.index_in(files["content"], self.outcomes["content"]))
        return outcomes.append_column("file_receipt", files["receipt"])

    def likely_content(self, rows: pa.Table) -> pa.ChunkedArray:
        """For rows of a scan, the content of a known file with the same size and path, or else name."""

        def clues(paths: pa.ChunkedArray, sizes: pa.ChunkedArray) -> list[pa.ChunkedArray]:
            names = pc.replace_substring_regex(paths, r"(?s)^.*/", "")
            return [
                pc.binary_join_element_wise(text, sizes.cast(pa.string()), "/") for text in (paths, names)
            ]

        if len(self.files) == 0:
            return pa.chunked_array([pa.nulls(len(rows), pa.binary(16))])
        wanted = clues(rows["path"], pc.struct_field(rows["source"], "size"))
        known = clues(self.files["path"], self.files["size"])
        return self.files["content"].take(pc.coalesce(*map(pc.index_in, wanted, known)))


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
