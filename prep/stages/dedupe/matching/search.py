"""Propose the pairs whose codes are closest, and gather those that the pixels confirm.

Two bounds keep the cost linear whatever the data: each group of images proposes only its few closest matches,
and in a crowd a code meets only the next few in each run. Matches are ranked by distance and then by number,
so the result does not depend on the order in which partitions finish.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from prep.columns import Ints, Mask
from prep.graph import NO_PAIRS, Pairs, Proof, components, distinct, group_sizes, inside
from prep.progress import progress
from prep.spill import spans
from prep.stages.dedupe.matching.neighbours import neighbours
from prep.stages.dedupe.matching.partitions import Index
from prep.stages.dedupe.matching.probes import (
    Entries,
    Matches,
    apart_in,
    collisions,
    ends,
    matches_of,
    probing_for,
    renumbered,
)
from prep.workspace.cache import find

Finder = Callable[[Ints, Ints, Pairs], Matches]
"""Of some images, their groups and pairs to skip: each group's closest matches. All go by position."""

MATCHES_EACH = 2

_MOST_ROUNDS = 12
_AT_ONCE = 1 << 15
_REACH = 4
_MOST_PROBES = 64  # in a crowd, where close codes are many
_NO_MATCHES: Matches = np.empty(0, np.uint64)


class Search:
    """The pairs among `count` images that codes have proposed and that `confirms` has accepted."""

    def __init__(self, count: int, confirms: Proof) -> None:
        self.count, self.confirms = count, confirms
        self.confirmed, self._refuted = NO_PAIRS, NO_PAIRS.astype(np.int32)

    def propose(self, pairs: Pairs) -> bool:
        """Try these pairs, and say whether any holds."""
        holds = self.confirms(pairs)
        self.confirmed = distinct(self.confirmed, pairs[holds])
        self._refuted = np.concatenate([self._refuted, pairs[~holds]], dtype=np.int32)
        return bool(holds.any())

    def extend(self, finder: Finder) -> None:
        """Try each image's closest matches, then each group's, until none grows.

        An image with many copies spends its quota on them. The later rounds look past those, so that ten
        copies of a picture are still tied to ten copies of its mirror image.
        """
        chosen, groups = np.arange(self.count, dtype=np.int32), self._groups()
        for _ in range(_MOST_ROUNDS):
            pairs, filled = self._proposed(finder, chosen, groups[chosen])
            if not self.propose(pairs):
                return
            groups = self._groups()
            # A match that was passed over was passed over by both of its ends.
            chosen = chosen[filled & (group_sizes(groups)[chosen] > 1)]
            if not len(chosen):
                return

    def _groups(self) -> Ints:
        return components(self.count, self.confirmed).astype(np.int32)

    def _proposed(self, finder: Finder, chosen: Ints, groups: Ints) -> tuple[Pairs, Mask]:
        """The pairs to try, and which of the images are in a group that has used up its quota."""
        seekers, others = ends(finder(chosen, groups, inside(self._refuted, chosen)))
        filled = (np.bincount(groups[seekers], minlength=self.count) == MATCHES_EACH)[groups]
        return distinct(np.stack([chosen[seekers], chosen[others]], axis=1)), filled


class _Closest:
    """Each group's closest matches among those added so far. Adding needs memory for a batch alone."""

    def __init__(self, groups: Ints) -> None:
        self._groups = groups
        self._best = np.zeros((groups.max(initial=0) + 1, MATCHES_EACH), np.uint64)  # 0 is no match

    def add(self, matches: Matches) -> None:
        for batch in _batches(matches):
            touched = np.unique(self._groups[ends(batch)[0]])
            held = self._best[touched]
            batch = np.concatenate([held[held > 0], batch])
            ours, theirs = (self._groups[end] for end in ends(batch))
            self._best[touched] = _ranked(batch, np.searchsorted(touched, ours), theirs, len(touched))

    def matches(self) -> Matches:
        return self._best[self._best > 0]


def finder_in(index: Index, wanted: Ints) -> Finder:
    """For a search of the images `wanted`, of which `neighbours` says more."""
    known, limit = neighbours(index, wanted), probing_for(index.field, len(wanted)).limit

    def finder(chosen: Ints, groups: Ints, skip: Pairs) -> Matches:
        listed, best, skipped = known.among(chosen), _Closest(groups), _keys(skip)
        for batch in _batches(listed.matches):
            best.add(_both_ways(*ends(batch), apart_in(batch), groups, skipped))
        crowd = np.flatnonzero(listed.crowded).astype(np.int32)
        if len(crowd) and np.ptp(groups[crowd]):
            skip = inside(skip[groups[skip[:, 0]] != groups[skip[:, 1]]], crowd)
            for found in _in_a_crowd(index.among(wanted[chosen[crowd]]), groups[crowd], skip, limit):
                best.add(renumbered(found, crowd))
        return best.matches()

    return finder


def _in_a_crowd(index: Index, groups: Ints, skip: Pairs, limit: int) -> Iterator[Matches]:
    probing = probing_for(index.field, len(groups))
    probing = probing._replace(each=min(probing.each, _MOST_PROBES // probing.tables))
    work = partial(nearest, limit, skip)
    with progress("search", probing.tables * index.codes, "codes") as done:
        for table in probing.all_tables():
            yield from index.search(table, groups, done, work, "nearest", limit, skip)


def nearest(limit: int, skip: Pairs, masks: list[int], entries: Entries) -> Matches:
    """Match each group of images with the MATCHES_EACH other groups that have the closest codes.

    An image's tag is its group. No pair is further apart than `limit` bits, or is one of `skip`.
    """
    entries = entries.in_order()
    groups = np.unique(entries.tags, return_inverse=True)[1]
    skipped, best = _keys(inside(skip, entries.images)), _NO_MATCHES
    count = int(groups.max(initial=0)) + 1
    # Only to save work: what is further than this from a group would be ranked out anyway.
    worst = np.full(count, limit, np.int16)
    for mask in masks:
        found = [best]
        for a, b, apart in entries.close_in_runs(*collisions(entries.words, mask), _REACH, limit):
            close = apart <= np.maximum(worst[groups[a]], worst[groups[b]])
            found.append(_both_ways(a[close], b[close], apart[close], groups, skipped))
        best = np.concatenate(found)
        ours, theirs = (groups[end] for end in ends(best))
        ranked = _ranked(best, ours, theirs, count)
        best, worst = ranked[ranked > 0], np.where(ranked[:, -1] > 0, apart_in(ranked[:, -1]), worst)
    return renumbered(best, entries.images)


def _keys(pairs: Pairs) -> Matches:
    return np.sort(matches_of(pairs[:, 0], pairs[:, 1], 0))


def _both_ways(a: Ints, b: Ints, apart: NDArray[np.integer], groups: Ints, skipped: Matches) -> Matches:
    """The pairs that join two groups and are not `skipped`. The lower number comes first, in that too."""
    wanted: Mask = (groups[a] != groups[b]) & (find(skipped, matches_of(a, b, 0)) < 0)
    a, b, apart = a[wanted], b[wanted], apart[wanted]
    return np.concatenate([matches_of(a, b, apart), matches_of(b, a, apart)])


def _batches(matches: Matches) -> Iterator[Matches]:
    return (matches[span] for span in spans(len(matches), _AT_ONCE))


def _ranked(matches: Matches, ours: Ints, theirs: Ints, count: int) -> Matches:
    """For each of `count` groups, its best matches with distinct other groups, the best first, then zeros.

    `ours` and `theirs` are the groups of each match's ends.
    """
    image, other = ends(matches)
    ranking = matches << 56 | other.astype(np.uint64) << 28 | image.astype(np.uint64)
    ranked = np.zeros((count, MATCHES_EACH), np.uint64)
    # With a quota this small, picking the best in turn is far quicker than sorting.
    for place in ranked.T:
        best, taken = np.full(count, np.iinfo(np.uint64).max, np.uint64), np.empty(count, theirs.dtype)
        np.minimum.at(best, ours, ranking)
        wins = np.flatnonzero(ranking == best[ours])
        place[ours[wins]], taken[ours[wins]] = matches[wins], theirs[wins]
        left = theirs != taken[ours]
        matches, ranking, ours, theirs = matches[left], ranking[left], ours[left], theirs[left]
    return ranked
