"""Read entries, whichever store or container holds them. Workers import this, so it loads no Arrow."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from prep.format import remote
from prep.sources.containers import CONTAINERS
from prep.sources.stores import STORES, read_stored
from prep.sources.stores.store import Archive, DamagedMember, Entry, check_unchanged

__all__ = ["DamagedMember", "Entry", "ReadAhead", "read_entry"]

_CONCURRENT_READS = 16
_LARGEST_READ_AHEAD = 16 << 20


def read_entry(entry: Entry) -> bytes:
    return CONTAINERS[entry.container].read(entry) if entry.container else read_stored(entry)


class ReadAhead:
    """Reads entries in a known order, fetching remote ones several at a time before they are asked for.

    What was read is only to be trusted once `close` has returned.
    """

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._coming = filter(_is_worth_fetching, entries)
        self._pool = ThreadPoolExecutor(_CONCURRENT_READS)
        self._started: deque[tuple[Entry, Future[bytes]]] = deque()
        self._archives: dict[str, Entry] = {}

    def read(self, entry: Entry) -> bytes:
        if isinstance(STORES[entry.store], Archive):
            self._archives[entry.file] = entry
        for coming in islice(self._coming, _CONCURRENT_READS - len(self._started)):
            self._started.append((coming, self._pool.submit(read_entry, coming)))
        if self._started and self._started[0][0] == entry:
            return self._started.popleft()[1].result()
        return read_entry(entry)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        for entry in self._archives.values():
            check_unchanged(entry)


def _is_worth_fetching(entry: Entry) -> bool:
    is_small = entry.size <= _LARGEST_READ_AHEAD
    return is_small and remote.is_url(entry.file) and STORES[entry.store].reads_at_once
