"""Fetching many samples in few requests, before they are needed.

A rank fetches in its own process, on threads, and each step carries its samples' bytes to the worker
that decodes them. So no byte is fetched twice however many workers there are, and they need no connection.
"""

import logging
import os
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np

from loaders.order.hashing import Integers
from loaders.read.reader import Fetched, Reader
from prep.format import without_secrets
from prep.format.errors import VersionError

log = logging.getLogger(__name__)

_THREADS = 8
_LARGEST_REQUEST = 8 << 20
_GAP = 1 << 20  # reading through this much takes about as long as starting another request
_SMALL_GAP = 16 << 10


class Request(NamedTuple):
    """One range of a shard, for the sake of these (row, member) pairs."""

    shard: int
    offset: int
    length: int
    members: list[tuple[int, str]]


def plan(reader: Reader, rows: Integers, members: Sequence[str]) -> list[Request]:
    """Requests that cover these members of the rows, in stored order."""
    if not members:
        return []
    rows = np.unique(rows)
    records = reader.index[rows]
    # Shards are laid end to end, too far apart for a request to join two.
    stride = max(shard.size for shard in reader.split.shards) + 2 * _GAP
    bases = records["shard"].astype(np.int64) * stride
    offsets, lengths = (
        np.stack([records[f"{member}_{field}"] for member in members]).astype(np.int64)
        for field in ("offset", "length")
    )
    kinds, which = np.nonzero(offsets)
    if not len(kinds):
        return []
    stored = np.argsort(bases[which] + offsets[kinds, which], kind="stable")
    kinds, which = kinds[stored], which[stored]
    starts = bases[which] + offsets[kinds, which]
    stops = starts + lengths[kinds, which]

    # LMDB scatters small values over the whole shard, so reading through to them would fetch it all.
    in_line = np.array([reader.manifest.container != "lmdb" or member == "image" for member in members])
    line = np.flatnonzero(in_line[kinds])
    reach = stops.copy()
    near = starts[line[1:]] - stops[line[:-1]] <= _GAP
    reach[line[:-1][near]] = starts[line[1:][near]]
    breaks = np.flatnonzero(starts[1:] > np.maximum.accumulate(reach)[:-1] + _SMALL_GAP) + 1

    requests = []
    for run in np.split(np.arange(len(starts)), breaks):
        along, size = starts[run] - starts[run[0]], stops[run].max() - starts[run[0]] + 1
        pieces = along * -(-size // _LARGEST_REQUEST) // size
        for piece in np.split(run, np.flatnonzero(np.diff(pieces)) + 1):
            first, stop = int(starts[piece[0]]), int(stops[piece].max())
            names = [members[kind] for kind in kinds[piece].tolist()]
            pairs = list(zip(rows[which[piece]].tolist(), names, strict=True))
            requests.append(Request(*divmod(first, stride), stop - first, pairs))
    return requests


def fetch(reader: Reader, request: Request) -> Fetched:
    """Only the members are kept, so what lies between them costs no memory.

    Nothing is raised here: the worker tries each sample, so an error comes with its batch and no sooner.
    """
    store, shard = reader.store, reader.split.shards[request.shard]
    found, failure = {}, None
    with _forks.held_off():
        try:
            data = reader.cached_range(request.shard, request.offset, request.length)
        except OSError as error:
            failure = without_secrets(f"{store.path(shard.name)} ({error.strerror})")
        else:
            for pair in request.members:
                _, offset, length = reader.place(*pair)
                found[pair] = data[offset - request.offset : offset - request.offset + length]
        has_moved = False
        if failure or not all(reader.matches(*pair, member) for pair, member in found.items()):
            with suppress(VersionError):
                has_moved = reader.has_moved_from(store)
    if has_moved:
        if reader.cache is not None:
            reader.cache.discard(shard, request.offset, request.length)
        return fetch(reader, request)
    if failure:
        log.warning("Cannot read ahead in %s: trying its samples one by one.", failure)
    return found


def read_ahead(
    reader: Reader, windows: Iterable[Integers], members: Sequence[str]
) -> Generator[Fetched, None, None]:
    """The members of each row of each window. The next window is fetched while one is in use."""
    threads = ThreadPoolExecutor(_THREADS, "shardprep-read")

    def start(rows: Integers) -> Iterator[Fetched]:
        futures: dict[tuple[int, str], Future[Fetched]] = {}
        for request in plan(reader, rows, members):
            futures.update(dict.fromkeys(request.members, threads.submit(fetch, reader, request)))

        def members_of(row: int) -> Fetched:
            pairs = ((row, member) for member in members if (row, member) in futures)
            return {pair: found[pair] for pair in pairs if pair in (found := futures[pair].result())}

        return map(members_of, rows.tolist())

    try:
        current: Iterator[Fetched] = iter(())
        for rows in windows:
            following = start(rows)
            yield from current
            current = following
        yield from current
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


class _Forks:
    """Makes a fork wait for the requests under way, as when validation starts in the middle of an epoch.

    The child would otherwise inherit the resolver's, TLS's or an import's lock with no thread to release it.
    """

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(before=self._close, after_in_parent=self._open, after_in_child=self._reset)

    @contextmanager
    def held_off(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._forking)
            self._requests += 1
        try:
            yield
        finally:
            with self._changed:
                self._requests -= 1
                self._changed.notify_all()

    def _close(self) -> None:
        with self._changed:
            self._forking += 1
            self._changed.wait_for(lambda: not self._requests)

    def _open(self) -> None:
        with self._changed:
            self._forking -= 1
            self._changed.notify_all()

    def _reset(self) -> None:
        self._changed, self._requests, self._forking = threading.Condition(), 0, 0


_forks = _Forks()
