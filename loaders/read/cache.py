"""A capped folder of pieces of shards, which any number of processes fill and read at once.

    CACHE_DIR/shardprep-cache/
        used                        the bytes below. Whoever changes them holds its lock
        DATASET/in-use              locked by everyone who has the dataset open
        DATASET/CHECKSUM-7          piece 7 of the shard with that checksum
        DATASET/CHECKSUM-8.part     room for a piece, locked by whoever is fetching it

A full cache keeps what it has: an epoch wants every piece once, so swapping one for another gains
nothing. Room is made when a dataset is opened, from the datasets that nobody has open.

The system drops a killed process's locks, and the next reader takes over its `.part`. Nothing is synced
and nothing here is trusted: readers check each sample, and `discard` the pieces of one that fails.
"""

import fcntl
import logging
import os
import re
import shutil
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path

from prep.format import Manifest, ShardError, without_secrets
from prep.format.files import fingerprint
from prep.format.manifest import StoredFile

log = logging.getLogger(__name__)

Fetch = Callable[[int, int], bytes]
"""From an offset and a length to those bytes of a shard."""

_PIECE = 2 << 20
_DATASET = re.compile(r"[0-9a-f]{24}")
_IN_USE = "in-use"


class Cache:
    """One dataset's part of a cache folder that holds at most `limit` bytes in all."""

    def __init__(self, folder: str | os.PathLike[str], limit: float, manifest: Manifest) -> None:
        if "://" in os.fspath(folder):
            raise ValueError(f"cache_dir must be a local folder, not {without_secrets(os.fspath(folder))}.")
        if not isinstance(limit, int | float) or not limit > 0:
            raise ValueError(f"cache_size must be a number of bytes above 0, such as 50e9, not {limit!r}.")
        shards = [shard for split in manifest.splits.values() for shard in split.shards]
        self._top, self._limit = Path(folder).expanduser().absolute() / "shardprep-cache", limit
        self._own = self._top / fingerprint([shard.checksum for shard in shards])
        self._failed = False
        self.size = sum(shard.size for shard in shards)
        try:
            self._top.mkdir(parents=True, exist_ok=True)
            with _locked(self._top / "used") as ledger:
                self._own.mkdir(exist_ok=True)
                claim = os.open(self._own / _IN_USE, os.O_CREAT | os.O_RDWR, 0o666)
                weakref.finalize(self, os.close, claim)
                fcntl.flock(claim, fcntl.LOCK_SH)
                os.utime(self._own)
                _record(ledger, self._make_room())
        except OSError as error:
            raise ShardError(
                f"Cannot keep a cache in {folder} ({error.strerror}); give another cache_dir."
            ) from error

    @property
    def holds_all(self) -> bool:
        return self.size <= self._limit

    def read(self, shard: StoredFile, offset: int, length: int, fetch: Fetch) -> bytes:
        """A range of a shard. Neighbouring pieces that there is no room for are fetched in one request."""
        found = []
        for path, start, size in self._pieces(shard, offset, length):
            first, stop = max(offset, start), min(offset + length, start + size)
            data = _part_of(path, first - start, stop - first)
            if data is None and (piece := self._fill(path, start, size, fetch)) is not None:
                data = piece[first - start : stop - start]
            found.append((first, stop, data))
        parts: list[bytes] = []
        for missing, group in groupby(found, lambda part: part[2] is None):
            firsts, stops, contents = zip(*group, strict=True)
            parts += [fetch(firsts[0], stops[-1] - firsts[0])] if missing else contents
        return b"".join(parts)

    def discard(self, shard: StoredFile, offset: int, length: int) -> None:
        with suppress(OSError), _locked(self._top / "used") as ledger:
            for path, _, _ in self._pieces(shard, offset, length):
                with suppress(FileNotFoundError):
                    size = path.stat().st_size
                    path.unlink()
                    _record(ledger, self._used(ledger) - size)

    def _pieces(self, shard: StoredFile, offset: int, length: int) -> Iterator[tuple[Path, int, int]]:
        """The file, start and size of each piece that a range touches. Equal pieces leave no small one."""
        size = -(-shard.size // max(1, shard.size // _PIECE))
        for number in range(offset // size, -(-(offset + length) // size)):
            start = number * size
            yield self._own / f"{shard.checksum}-{number}", start, min(size, shard.size - start)

    def _fill(self, path: Path, start: int, size: int, fetch: Fetch) -> bytes | None:
        """A whole piece, fetched by this process or by one that got there first; None without room."""
        part, piece, fetching = path.with_suffix(".part"), None, False
        try:
            if (descriptor := self._reserve(path, part, size)) is None:
                return _part_of(path, 0, size)
            with _holding(descriptor):
                if (piece := _part_of(path, 0, size)) is None:
                    fetching = True
                    piece = fetch(start, size)
                    fetching = False
                    with open(descriptor, "wb", closefd=False) as file:
                        file.write(piece)
                    # Under the ledger's lock, so that nobody finds neither name and reserves it again.
                    with _locked(self._top / "used"), suppress(FileNotFoundError):
                        part.replace(path)
        except OSError as error:
            if fetching:
                raise
            if not self._failed:
                log.warning("The cache in %s takes no more (%s): reading past it.", self._top, error.strerror)
            self._failed = True
        return piece

    def _reserve(self, path: Path, part: Path, size: int) -> int | None:
        """The open `.part` file, unless the piece is there by now or has no room."""
        if self._failed:
            return None
        with _locked(self._top / "used") as ledger:
            with suppress(FileNotFoundError):
                if path.stat().st_size == size:
                    return None
                path.unlink()  # cut short by a crash
            if not part.exists():
                if (used := self._used(ledger) + size) > self._limit:
                    return None
                _record(ledger, used)  # first, so that a kill can only make the count too high
                with part.open("wb") as file:
                    file.truncate(size)
            return os.open(part, os.O_RDWR)

    def _used(self, ledger: int) -> int:
        count = os.pread(ledger, 8, 0)
        return int.from_bytes(count, "little", signed=True) if count else sum(self._datasets().values())

    def _datasets(self) -> dict[Path, int]:
        """The bytes of each dataset's folder, from the least recently opened or filled."""
        folders = [path for path in self._top.iterdir() if _DATASET.fullmatch(path.name)]
        return {
            folder: sum(file.stat().st_size for file in folder.iterdir())
            for folder in sorted(folders, key=os.path.getmtime)
        }

    def _make_room(self) -> int:
        """Count afresh, and remove unused datasets until this one would fit. Gives the bytes left."""
        sizes = self._datasets()
        own = sizes.pop(self._own)
        others = sum(sizes.values())
        for folder, size in sizes.items():
            if others + self.size > self._limit and _remove_if_unused(folder):
                others -= size
        for path in self._own.glob("*-[0-9]*"):  # the limit may be lower than it was
            if own + others <= self._limit:
                break
            own -= path.stat().st_size
            path.unlink()
        return own + others


def _part_of(path: Path, offset: int, length: int) -> bytes | None:
    with suppress(OSError), path.open("rb", buffering=0) as file:
        if len(data := os.pread(file.fileno(), length, offset)) == length:
            return data
    return None


def _record(ledger: int, used: int) -> None:
    os.pwrite(ledger, used.to_bytes(8, "little", signed=True), 0)


def _remove_if_unused(folder: Path) -> bool:
    try:
        with (folder / _IN_USE).open("ab") as claim:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(folder)
    except (BlockingIOError, PermissionError):
        return False
    return True


@contextmanager
def _locked(path: Path) -> Iterator[int]:
    with _holding(os.open(path, os.O_CREAT | os.O_RDWR, 0o666)) as descriptor:
        yield descriptor


@contextmanager
def _holding(descriptor: int) -> Iterator[int]:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        try:
            yield descriptor
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing would leave it to a child forked meanwhile
    finally:
        os.close(descriptor)
