"""Put a folder's files into the page cache, or take them out of it."""

import os
from collections.abc import Iterator
from pathlib import Path


def warm(folder: Path) -> None:
    buffer = bytearray(1 << 20)
    for path in files_in(folder):
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def evict(folder: Path) -> None:
    """Needs no root. The files must have been synced, and caches below the kernel's are not reached."""
    for path in files_in(folder):
        with path.open("rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def files_in(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        yield from (Path(parent, name) for name in names)
