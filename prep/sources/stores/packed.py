"""A long list of entries in little memory: as objects they take 450 bytes each, and packed about 25."""

import heapq
import marshal
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, compress, groupby, islice, pairwise, starmap
from operator import attrgetter, le
from typing import TypeVar, overload

from prep.sources.stores.store import Entry

LOOSE = 1 << 13
"""So many stay objects, so that a small source pays nothing. It is also how many are sorted at once."""
_BLOCK = 128
_Item = TypeVar("_Item")


class Entries(Sequence[Entry]):
    """Quick to go through in order, and to append to."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._blocks: list[bytes] = []
        self._starts = [0]
        self._loose: list[Entry] = []
        self.extend(entries)

    def append(self, entry: Entry) -> None:
        self._loose.append(entry)
        if len(self._loose) > LOOSE:
            self._pack()

    def extend(self, entries: Iterable[Entry]) -> None:
        if isinstance(entries, Entries) and entries._blocks:
            self._pack()
            self._blocks += entries._blocks
            self._starts += [self._starts[-1] + start for start in entries._starts[1:]]
            entries = entries._loose
        for entry in entries:
            self.append(entry)

    def only(self, chosen: Iterable[object]) -> "Entries":
        """Those whose item in `chosen` is true."""
        flags = bytes(map(bool, islice(chosen, len(self))))
        return Entries(compress(self, flags) if 0 in flags else self)

    def where(self, test: Callable[[Entry], bool]) -> "Entries":
        return self.only(map(test, self))

    def sorted(self, key: Callable[[Entry], str] | None = None) -> "Entries":
        return Entries(self._in_order(key))

    def last_by_path(self) -> "Entries":
        """The last entry of each path, in the order of those."""
        by_path = groupby(self._in_order(path := attrgetter("path")), path)
        return Entries([*own][-1] for _, own in by_path)

    def __len__(self) -> int:
        return self._starts[-1] + len(self._loose)

    def __iter__(self) -> Iterator[Entry]:
        return chain(chain.from_iterable(map(_unpacked, self._blocks)), self._loose)

    @overload
    def __getitem__(self, at: int) -> Entry: ...
    @overload
    def __getitem__(self, at: slice) -> list[Entry]: ...
    def __getitem__(self, at: int | slice) -> Entry | list[Entry]:
        if isinstance(at, slice):
            return [self[number] for number in range(len(self))[at]]
        block = bisect_right(self._starts, number := range(len(self))[at]) - 1
        entries = _unpacked(self._blocks[block]) if block < len(self._blocks) else self._loose
        return entries[number - self._starts[block]]

    def _in_order(self, key: Callable[[Entry], str] | None) -> Iterable[Entry]:
        if not self._blocks:
            return sorted(self._loose, key=key)
        ordered = []
        for run in runs(self):
            (own := Entries(sorted(run, key=key)))._pack()
            ordered.append(_drained(own._blocks))
        return heapq.merge(*ordered, key=key)

    def _pack(self) -> None:
        for start in range(0, len(self._loose), _BLOCK):
            block = self._loose[start : start + _BLOCK]
            self._blocks.append(zlib.compress(marshal.dumps([*zip(*block, strict=True)]), 1))
            self._starts.append(self._starts[-1] + len(block))
        self._loose = []


class Keyed:
    """Entries by a key, as in a dict. It is quick if they are asked for in about the order of their keys."""

    def __init__(self, entries: Iterable[Entry], key: Callable[[Entry], str] = attrgetter("path")) -> None:
        ordered = Entries(entries)
        if not all(starmap(le, pairwise(map(key, ordered)))):
            ordered = ordered.sorted(key)
        self._firsts = list(map(key, islice(ordered, 0, None, _BLOCK)))

        @lru_cache(maxsize=max(1, LOOSE // _BLOCK))
        def block(number: int) -> dict[str, Entry]:
            return {key(entry): entry for entry in ordered[(number - 1) * _BLOCK : number * _BLOCK]}

        self._block = block

    def get(self, key: str) -> Entry | None:
        number = bisect_right(self._firsts, key)
        return self._block(number).get(key) if number else None

    def __contains__(self, key: str) -> bool:
        return self.get(key) is not None

    def __bool__(self) -> bool:
        return bool(self._firsts)


def paths_of(entries: Iterable[Entry]) -> Iterator[str]:
    return map(attrgetter("path"), entries)


def runs(items: Iterable[_Item]) -> Iterator[list[_Item]]:
    """As many at a time as may be Python objects, and at least one list."""
    rest = iter(items)
    yield list(islice(rest, LOOSE))
    while run := list(islice(rest, LOOSE)):
        yield run


def _drained(blocks: list[bytes]) -> Iterator[Entry]:
    """Each block goes once it is read, which makes room for what becomes of it."""
    while blocks:
        yield from _unpacked(blocks.pop(0))


@lru_cache(maxsize=1)
def _unpacked(block: bytes) -> list[Entry]:
    return list(map(Entry._make, zip(*marshal.loads(zlib.decompress(block)), strict=True)))
