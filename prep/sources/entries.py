"""Read entries, whichever store or container holds them. Workers import this, so it loads no Arrow."""

import io
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import IO

from xxhash import xxh3_128_digest

from prep.format import remote
from prep.images import Encoded
from prep.images.decode.source import Notes, Source
from prep.sources.containers import CONTAINERS
from prep.sources.containers.container import FAULT, Reel
from prep.sources.stores import STORES, read_stored
from prep.sources.stores.seekable import LONG_READ, open_stored
from prep.sources.stores.store import Archive, DamagedMember, Entry, check_unchanged

__all__ = ["DamagedMember", "Entry", "ReadAhead", "Undecoded", "digest_of", "read_entry"]

_CONCURRENT_READS = 16
_LARGEST_READ_AHEAD = 16 << 20
_MOST_REELS = 3

_reels: dict[Entry, tuple[IO[bytes], Reel]] = {}
"""The files that this process is taking pictures from, the least recently used first."""


@dataclass(frozen=True)
class Undecoded:
    """A picture that only its container can decode. It may be sent to another process to be opened there."""

    entry: Entry
    data: bytes | None = None
    """The file, if that is this one picture."""

    def __call__(self, notes: Notes, max_pixels: int) -> Source:
        container = CONTAINERS[str(self.entry.container)]
        picture = _take(self.entry) if self.data is None else container.reel(io.BytesIO(self.data))("")
        assert not isinstance(picture, bytes)
        return picture(notes, max_pixels)


def read_entry(entry: Entry) -> bytes:
    """A whole file. For a picture, see `ReadAhead.picture`."""
    return CONTAINERS[entry.container].read(entry) if entry.container else read_stored(entry)


def digest_of(picture: Encoded) -> bytes:
    """Of its bytes. One that has none has the digest of its file in its address."""
    if isinstance(picture, Undecoded):
        picture = str(picture.entry.inside).encode() if picture.data is None else picture.data
    assert isinstance(picture, bytes)
    return xxh3_128_digest(picture)


class ReadAhead:
    """Reads entries in a known order, fetching remote ones several at a time before they are asked for.

    What was read is only to be trusted once `close` has returned.
    """

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._coming = filter(_is_worth_fetching, entries)
        self._pool = ThreadPoolExecutor(_CONCURRENT_READS)
        self._started: deque[tuple[Entry, Future[bytes]]] = deque()
        self._read_in_part: dict[str, Entry] = {}

    def read(self, entry: Entry) -> bytes:
        if isinstance(STORES[entry.store], Archive):
            self._read_in_part[entry.file] = entry
        for coming in islice(self._coming, _CONCURRENT_READS - len(self._started)):
            self._started.append((coming, self._pool.submit(read_entry, coming)))
        if self._started and self._started[0][0] == entry:
            return self._started.popleft()[1].result()
        return read_entry(entry)

    def picture(self, entry: Entry) -> Encoded:
        """Raises `DamagedMember` or `Undecodable` if it cannot be had, now or on a retry."""
        is_undecoded = entry.container is not None and CONTAINERS[entry.container].decodes
        if entry.inside is None:
            return Undecoded(entry, self.read(entry)) if is_undecoded else self.read(entry)
        if entry.inside.startswith(FAULT):
            raise DamagedMember(_address(entry).removeprefix(FAULT))
        self._read_in_part[entry.file] = entry
        return Undecoded(entry) if is_undecoded else _take(entry)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        while _reels:
            _reels.popitem()[1][0].close()
        for entry in self._read_in_part.values():
            check_unchanged(entry)


def _take(entry: Entry) -> Encoded:
    if (whole := entry.holder) not in _reels:
        container = CONTAINERS[str(entry.container)]
        file = open_stored(whole, LONG_READ, all_of_it=container.sequential)
        try:
            _reels[whole] = file, container.reel(file)
        except BaseException:
            file.close()
            raise
    _, reel = _reels[whole] = _reels.pop(whole)
    if len(_reels) > _MOST_REELS:
        _reels.pop(next(iter(_reels)))[0].close()
    return reel(_address(entry))


def _address(entry: Entry) -> str:
    return str(entry.inside).rpartition("@")[0]


def _is_worth_fetching(entry: Entry) -> bool:
    is_small = entry.inside is None and entry.size <= _LARGEST_READ_AHEAD
    return is_small and remote.is_url(entry.file) and STORES[entry.store].reads_at_once
