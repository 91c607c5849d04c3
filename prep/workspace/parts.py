"""Parts: the resized images, packed a few hundred to a plain tar.

`parts/NAME.tar` is written first and `parts/NAME.parquet`, its receipt, second. The name is a digest of the
part's inputs and settings, and a part never changes, so whatever is derived from one can be cached by name.
"""

import os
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
    """Reads stored images and masks from the workspace at `root`, checking each. For one thread."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._open: dict[str, int] = {}

    def read(self, part: str, offset: int, length: int, checksum: int) -> bytes:
        data = os.pread(self._descriptor(part), length, offset)
        if xxh3_64_intdigest(data) != checksum:
            raise PrepError(
                f"{part_path(self._root, part)} is damaged; delete that file and run `prep resize` again."
            )
        return data

    def close(self) -> None:
        while self._open:
            os.close(self._open.popitem()[1])

    def __enter__(self) -> "PartReader":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def _descriptor(self, part: str) -> int:
        if part not in self._open:
            if len(self._open) >= _MOST_OPEN:
                os.close(self._open.popitem()[1])
            path = part_path(self._root, part)
            try:
                self._open[part] = os.open(path, os.O_RDONLY)
            except FileNotFoundError:
                raise PrepError(f"{path} is missing; run `prep resize` again to rebuild it.") from None
        return self._open[part]
