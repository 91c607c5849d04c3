"""Propose the pairs whose codes are closest, and gather those that the pixels confirm.

Two bounds keep the cost linear whatever the data: each group of images proposes only its few closest matches,
and in a crowd a code meets only the next few in each run. Matches are ranked by distance and then by number,
so the result does not depend on the order in which partitions finish.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from prep.columns import Ints, Mask
from prep.graph import NO_PAIRS, Pairs, Proof, components, distinct, group_sizes, inside, place_in_run
from prep.progress import progress
from prep.stages.dedupe.matching.neighbours import neighbours
from prep.stages.dedupe.matching.partitions import Index
from prep.stages.dedupe.matching.probes import (
    Entries,
    Matches,
    apart_in,
    collisions,
    ends,
    matches_of,
    pairs_in,
    probing_for,
    renumbered,
    within_runs,
)
from prep.workspace.cache import find

Finder = Callable[[Ints, Ints, Pairs], Matches]
"""Of some images, their groups and pairs to skip: each group's closest matches. All go by position."""

MATCHES_EACH = 2

_MOST_ROUNDS = 12
_REACH = 4
_MOST_PROBES = 64  # in a crowd, where close codes are many
_NO_MATCHES: Matches = np.empty(0, np.uint64)


class Search:
    """The pairs among `count` images that codes have proposed and that `confirms` has accepted."""

    def __init__(self, count: int, confirms: Proof) -> None:
        self.count, self.confirms = count, confirms
        self.confirmed = self._refuted = NO_PAIRS

    def propose(self, pairs: Pairs) -> bool:
        """Try these pairs, and say whether any holds."""
        holds = self.confirms(pairs)
        self.confirmed = distinct(self.confirmed, pairs[holds])
        self._refuted = distinct(self._refuted, pairs[~holds])
        return bool(holds.any())

    def extend(self, finder: Finder) -> None:
        """Try each image's closest matches, then each group's, until none grows.

        An image with many copies spends its quota on them. The later rounds look past those, so that ten
        copies of a picture are still tied to ten copies of its mirror image.
        """
        chosen, groups = np.arange(self.count), components(self.count, self.confirmed)
        for _ in range(_MOST_ROUNDS):
            own = groups[chosen]
            matches = finder(chosen, own, inside(self._refuted, chosen))
            filled = np.bincount(own[ends(matches)[0]], minlength=self.count)[own] == MATCHES_EACH
            if not self.propose(chosen[distinct(pairs_in(matches))]):
                return
            groups = components(self.count, self.confirmed)
            # A match that was passed over was passed over by both of its ends.
            chosen = chosen[filled & (group_sizes(groups)[chosen] > 1)]
            if not len(chosen):
                return


def finder_in(index: Index, wanted: Ints) -> Finder:
    """For a search of the images `wanted`, of which `neighbours` says more."""
    known, limit = neighbours(index, wanted), probing_for(index.field, len(wanted)).limit

    def finder(chosen: Ints, groups: Ints, skip: Pairs) -> Matches:
        listed = known.among(chosen)
        found = [_both_ways(*ends(listed.matches), apart_in(listed.matches), groups, _keys(skip))]
        crowd = np.flatnonzero(listed.crowded)
        if len(crowd) and np.ptp(groups[crowd]):
            skip = inside(skip[groups[skip[:, 0]] != groups[skip[:, 1]]], crowd)
            within = _in_a_crowd(index.among(wanted[chosen[crowd]]), groups[crowd], skip, limit)
            found.append(renumbered(within, crowd))
        return _closest(np.concatenate(found), groups)

    return finder


def _in_a_crowd(index: Index, groups: Ints, skip: Pairs, limit: int) -> Matches:
    probing, best = probing_for(index.field, len(groups)), _NO_MATCHES
    probing = probing._replace(each=min(probing.each, _MOST_PROBES // probing.tables))
    with progress("search", probing.tables * probing.each, "probes") as done:
        for table in probing.all_tables():
            pending, size = list[Matches](), 0
            for found in index.search(table, groups, partial(nearest, limit, skip), "nearest", limit, skip):
                pending.append(found)
                if (size := size + len(found)) > len(groups):
                    best, pending, size = _closest(np.concatenate([best, *pending]), groups), [], 0
            best = _closest(np.concatenate([best, *pending]), groups)
            done(probing.each)
    return best


def nearest(limit: int, skip: Pairs, masks: list[int], entries: Entries) -> Matches:
    """Match each group of images with the MATCHES_EACH other groups that have the closest codes.

    An image's tag is its group. No pair is further apart than `limit` bits, or is one of `skip`.
    """
    entries = entries.in_order()
    owners, groups = entries.owners, np.unique(entries.tags, return_inverse=True)[1]
    skipped, best = _keys(inside(skip, entries.images)), _NO_MATCHES
    # Only to save work: what is further than this from a group would be ranked out anyway.
    worst = np.full(len(groups), limit, np.int16)
    for mask in masks:
        found = [best]
        for these, those in within_runs(*collisions(entries.words, mask), _REACH):
            ours, theirs = groups[owners[these]], groups[owners[those]]
            at = np.flatnonzero(ours != theirs)
            apart = entries.apart(these[at], those[at])
            close = apart <= np.maximum(worst[ours[at]], worst[theirs[at]])
            found.append(
                _both_ways(owners[these[at[close]]], owners[those[at[close]]], apart[close], groups, skipped)
            )
        best = _closest(np.concatenate(found), groups)
        seekers = groups[ends(best)[0]]
        last = place_in_run(seekers) == MATCHES_EACH - 1
        worst[seekers[last]] = apart_in(best[last])
    return renumbered(best, entries.images)


def _keys(pairs: Pairs) -> Matches:
    return matches_of(pairs[:, 0], pairs[:, 1], 0)


def _both_ways(a: Ints, b: Ints, apart: NDArray[np.integer], groups: Ints, skipped: Matches) -> Matches:
    """The pairs that join two groups and are not `skipped`. The lower number comes first, in that too."""
    wanted: Mask = (groups[a] != groups[b]) & (find(skipped, matches_of(a, b, 0)) < 0)
    a, b, apart = a[wanted], b[wanted], apart[wanted]
    return np.concatenate([matches_of(a, b, apart), matches_of(b, a, apart)])


def _closest(matches: Matches, groups: Ints) -> Matches:
    """For the group of each first image, its best matches with distinct other groups, the best first."""
    image, other = ends(matches)
    ranking = matches << 56 | other.astype(np.uint64) << 28 | image.astype(np.uint64)
    ours, theirs = groups[image], groups[other]
    found = []
    # With a quota this small, picking the best in turn is far quicker than sorting.
    for _ in range(MATCHES_EACH):
        best = np.full(groups.max(initial=0) + 1, np.iinfo(np.uint64).max, np.uint64)
        np.minimum.at(best, ours, ranking)
        wins, taken = np.flatnonzero(ranking == best[ours]), np.full(len(best), -1)
        taken[ours[wins]] = wins
        found.append(matches[taken[taken >= 0]])
        left = theirs != theirs[taken[ours]]
        matches, ranking, ours, theirs = matches[left], ranking[left], ours[left], theirs[left]
    chosen = np.concatenate(found)
    return chosen[np.argsort(groups[ends(chosen)[0]], kind="stable")]
