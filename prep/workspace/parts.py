"""Parts: the resized images, packed a few hundred to a plain tar.

`parts/NAME.tar` is written first and `parts/NAME.parquet`, its receipt, second. The name is a digest of the
part's inputs and settings, and an image in it never changes or moves, though it is erased when it leaves the
dataset. Whoever finds a part damaged leaves `parts/NAME.damaged`, and the next resize makes it again.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from prep.errors import PrepError
from prep.format.descriptors import OpenFiles

_MOST_OPEN = 256


class DamagedPart(PrepError):
    """A part is damaged or missing. Running resize again mends that."""


class Place(NamedTuple):
    """The columns that say where in a row's part one of its files lies. They are null if it has none."""

    offset: str
    length: str
    checksum: str

    @classmethod
    def of(cls, field: str) -> "Place":
        return cls(*(column if field == "image" else f"{field}_{column}" for column in cls._fields))

    @classmethod
    def all_in(cls, rows: pa.Table) -> list["Place"]:
        """The image's first. `rows` has no columns of the source's own."""
        followers = (name.removesuffix("_offset") for name in rows.column_names if name.endswith("_offset"))
        return [cls.of(field) for field in ("image", *followers)]

    def typed(self) -> list[pa.Field]:
        return list(map(pa.field, self, (pa.int64(), pa.int64(), pa.uint64())))


def part_path(root: Path, part: str) -> Path:
    return root / "parts" / f"{part}.tar"


def receipt_path(root: Path, part: str) -> Path:
    return root / "parts" / f"{part}.parquet"


def damage_mark(root: Path, part: str) -> Path:
    return root / "parts" / f"{part}.damaged"


def stored_at(rows: pa.Table) -> pa.ChunkedArray:
    """For each of these `STORED` rows, a text that is equal where they share their stored image."""
    return pc.binary_join_element_wise(rows["part"], rows["offset"].cast(pa.string()), ":")


def seems_sound(root: Path, part: str, rows: pa.Table) -> bool:
    """Whether a part is there, unmarked, and long enough for these `STORED` rows. It is not read."""
    ends = (pc.max(pc.add(rows[place.offset], rows[place.length])) for place in Place.all_in(rows))
    try:
        size = part_path(root, part).stat().st_size
    except FileNotFoundError:
        return False
    return all(size >= (end.as_py() or 0) for end in ends) and not damage_mark(root, part).exists()


class StoredBytes:
    """Reads one part for a caller that expects damage, and so raises and marks nothing."""

    def __init__(self, path: Path) -> None:
        self._file = OpenFiles[None](lambda _: str(path), 1)

    def of(self, row: Mapping[str, Any], place: Place) -> bytes | None:
        """One of a row's files. None unless it is sound."""
        try:
            data = self._file.read(None, row[place.offset], row[place.length])
        except FileNotFoundError:
            return None
        return data if xxh3_64_intdigest(data) == row[place.checksum] else None

    def __enter__(self) -> "StoredBytes":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


class PartReader:
    """Reads stored files from the workspace at `root`, checking each. Threads may share a reader."""

    def __init__(self, root: Path) -> None:
        self._root = root
        # Making a path costs more than opening it.
        self._files = OpenFiles(cache(lambda part: str(part_path(root, part))), _MOST_OPEN)
        self._cancelled = False

    def read(self, part: str, offset: int, length: int, checksum: int) -> bytes:
        (data,) = self.read_many([part], [offset], [length], [checksum])
        return data

    def read_many(
        self, parts: Sequence[str], offsets: Sequence[int], lengths: Sequence[int], checksums: Sequence[int]
    ) -> list[bytes]:
        """`read` for each row of these columns.

        All are read before any is checked. Reading lets other threads run and checking does not, and threads
        that take turns at every image spend their time waking each other.
        """
        if self._cancelled:
            raise CancelledError
        try:
            found = list(map(self._files.read, parts, offsets, lengths))
        except FileNotFoundError as error:
            raise self._lost(Path(error.filename).stem, "missing") from None
        for part, actual, expected in zip(parts, map(xxh3_64_intdigest, found), checksums, strict=True):
            if actual != expected:
                raise self._lost(part, "damaged")
        return found

    def cancel(self) -> None:
        """Make every later read fail, which is how the threads that share this reader are stopped."""
        self._cancelled = True

    def __enter__(self) -> "PartReader":
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def _lost(self, part: str, state: str) -> DamagedPart:
        with suppress(OSError):  # The workspace may be read-only.
            damage_mark(self._root, part).touch()
        return DamagedPart(
            f"{part_path(self._root, part)} is {state}; run `prep run` or `prep resize` again, which makes "
            "it anew from the source."
        )
