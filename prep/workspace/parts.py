"""Parts: the resized images, packed a few hundred to a plain tar.

`parts/NAME.tar` is written first and `parts/NAME.parquet`, its receipt, second. The name is a digest of the
part's inputs and settings, and a part never changes, so whatever is derived from one can be cached by name.
"""

import os
from collections.abc import Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from types import TracebackType

from xxhash import xxh3_64_intdigest

from prep.errors import PrepError

_MOST_OPEN = 256


def part_path(root: Path, part: str) -> Path:
    return root / "parts" / f"{part}.tar"


def receipt_path(root: Path, part: str) -> Path:
    return root / "parts" / f"{part}.parquet"


class PartReader:
    """Reads stored images and masks from the workspace at `root`, checking each.

    The first parts to be read stay open. None is ever evicted, so threads may share a reader without a lock.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._open: dict[str, int] = {}
        self._paths: dict[str, str] = {}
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
        found = list(map(self._unchecked, parts, offsets, lengths))
        for part, actual, expected in zip(parts, map(xxh3_64_intdigest, found), checksums, strict=True):
            if actual != expected:
                raise PrepError(
                    f"{part_path(self._root, part)} is damaged; delete that file and run `prep resize` again."
                )
        return found

    def cancel(self) -> None:
        """Make every later read fail, which is how the threads that share this reader are stopped."""
        self._cancelled = True

    def close(self) -> None:
        while self._open:
            os.close(self._open.popitem()[1])

    def __enter__(self) -> "PartReader":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def _unchecked(self, part: str, offset: int, length: int) -> bytes:
        if (descriptor := self._open.get(part)) is not None:
            return os.pread(descriptor, length, offset)
        if part not in self._paths:  # making a path costs more than opening it
            self._paths[part] = str(part_path(self._root, part))
        try:
            descriptor = os.open(self._paths[part], os.O_RDONLY)
        except FileNotFoundError:
            raise PrepError(
                f"{self._paths[part]} is missing; run `prep resize` again to rebuild it."
            ) from None
        try:
            return os.pread(descriptor, length, offset)
        finally:
            if len(self._open) >= _MOST_OPEN or self._open.setdefault(part, descriptor) != descriptor:
                os.close(descriptor)
