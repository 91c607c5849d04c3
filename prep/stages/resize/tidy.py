"""Take out of the workspace what the committed result does not need, above all the images that have left it.

A part that is still in use keeps its name and its offsets: only the unwanted images in it become zeros. Every
step can be repeated, so what a kill leaves undone is done by the next run.
"""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from prep.format.files import remove_temporaries, replacing
from prep.spill import by_hash, distinct, rows_with
from prep.stages.resize.receipts import Receipts, read_receipt, without_outcomes
from prep.workspace import Workspace
from prep.workspace.cache import forget_absent
from prep.workspace.files import write_table
from prep.workspace.parts import Place, part_path, receipt_path
from prep.workspace.review import forget_departed

_SUFFIXES = (".tar", ".parquet", ".started", ".damaged")


@dataclass(frozen=True)
class Leftovers:
    used: set[str]
    """The names of the files in `parts/` that stay."""
    unwanted: dict[str, list[int]]
    """For each part whose receipt is to be rewritten, the offsets of the images to erase."""


def find_leftovers(receipts: Receipts, outcomes: pa.Table) -> Leftovers:
    """`outcomes` are those of the current images, from `receipts.look_up`."""
    parts = pa.array(distinct(outcomes["part"]), pa.string())
    used = {f"{name}.{suffix}" for name in parts.to_pylist() for suffix in ("tar", "damaged")}
    used |= {
        f"{name}.parquet" for column in ("receipt", "file_receipt") for name in distinct(outcomes[column])
    }
    wanted = pc.and_(receipts.holds, rows_with(receipts.rows["content"], by_hash(outcomes["content"])) >= 0)
    spare = receipts.rows.select(["part", "offset"]).filter(
        pc.and_not(pc.is_in(receipts.rows["part"], parts), wanted)
    )
    unwanted: dict[str, list[int]] = {name: [] for name in receipts.upgraded if f"{name}.parquet" in used}
    for part, offset in zip(spare["part"].to_pylist(), spare["offset"].to_pylist(), strict=True):
        unwanted.setdefault(part, []).append(offset)
    return Leftovers(used, unwanted)


def remove_leftovers(workspace: Workspace, leftovers: Leftovers, record_id: str) -> None:
    """Does nothing if the record that they were found for has since been replaced."""
    if workspace.resized().id != record_id:
        return
    folder = workspace.folder("parts")
    remove_temporaries(folder)
    unused = [
        path for path in folder.iterdir() if path.suffix in _SUFFIXES and path.name not in leftovers.used
    ]
    if any(path.suffix == ".tar" for path in unused) or any(leftovers.unwanted.values()):
        _remove_thumbnails(workspace)
        forget_departed(workspace)
    for path in unused:
        path.unlink()
    for part, offsets in leftovers.unwanted.items():
        erase_images(workspace.root, part, offsets)


def _remove_thumbnails(workspace: Workspace) -> None:
    """Those that dedupe caches, and the reports of earlier results."""
    forget_absent(workspace.root, workspace.batches(workspace.resized(), ["checksum"]))
    for name in ("report.html", "refused.html"):
        (workspace.root / name).unlink(missing_ok=True)


def erase_images(root: Path, part: str, offsets: list[int]) -> None:
    """The receipt comes last, since it is what tells that there is something to erase."""
    if (receipt := read_receipt(receipt_path(root, part))) is None:
        return
    going = pc.is_in(receipt.rows["offset"], pa.array(offsets, pa.int64()))
    if offsets:
        rows, places = receipt.rows.filter(going).to_pylist(), Place.all_in(receipt.rows)
        fill_with_zeros(part_path(root, part), (one for row in rows for one in ranges_of(row, places)))
    write_table(receipt_path(root, part), without_outcomes(receipt.rows, going))


def ranges_of(row: Mapping[str, Any], places: Iterable[Place]) -> list[tuple[int, int]]:
    """The offset and the length of each of a row's files."""
    return [(row[place.offset], row[place.length]) for place in places if row[place.length]]


def fill_with_zeros(part: Path, ranges: Iterable[Sequence[int]]) -> None:
    with replacing(part) as copy:
        shutil.copyfile(part, copy)
        with copy.open("r+b") as file:
            for offset, length in ranges:
                file.seek(offset)
                file.write(bytes(length))
