"""Each image's few closest neighbours, which can be brought up to date by searching for newcomers alone.

Two images are *neighbours* if some probe brings codes of theirs together and those are within the limit. That
depends on the two alone. So as others come, an image's closest are among those that it had and the newcomers.

Video frames or blank images have neighbours without number, and to rank them all would take too long. So an
image is *crowded* if it has many very close ones, or lies in a very long run. It then has no list, and
`search` looks among such images with a quota.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from prep.columns import Ints, Mask
from prep.graph import place_in_run, run_starts
from prep.progress import progress
from prep.spill import spans
from prep.stages.dedupe.matching.partitions import Index
from prep.stages.dedupe.matching.probes import (
    AT_ONCE,
    Entries,
    Matches,
    Probing,
    apart_in,
    collisions,
    ends,
    matches_of,
)

MANY = 8
LONGEST_RUN = 1024
"""Plain edges and blobs have common codes. Among a million images, their runs reach about half of this."""
VERY_CLOSE = 2 / 3
"""Of the limit. Each bit less about halves the matches by chance, so those are hardly ever this close."""

NOBODY = 255

_NEW, _CROWDED, _FLAGS = 1, 2, 2
"""A tag has so many bits of flags, and above them the distance of the last on the image's list."""


@dataclass(frozen=True)
class Neighbours:
    """A row for each image, the closest first and then by number. That of a crowded image means nothing."""

    limit: int
    others: NDArray[np.int32]
    apart: NDArray[np.uint8]
    """NOBODY where a row has ended."""
    crowded: Mask

    @classmethod
    def none(cls, count: int, limit: int) -> "Neighbours":
        shape = count, MANY
        return cls(limit, np.zeros(shape, np.int32), np.full(shape, NOBODY, np.uint8), np.zeros(count, bool))

    @property
    def full(self) -> Mask:
        """Which images may have more neighbours than are listed."""
        full: Mask = self.crowded | (self.apart[:, -1] != NOBODY)
        return full

    def matches(self, chosen: Ints) -> Iterator[Matches]:
        """From each of these images to those on its list, in batches."""
        for span in spans(len(chosen), AT_ONCE // MANY):
            images = chosen[span][~self.crowded[chosen[span]]]
            apart = self.apart[images]
            yield matches_of(images[:, None], self.others[images], apart)[apart != NOBODY]

    def add(self, matches: Matches) -> None:
        """Offer each match to the list of its first image."""
        for span in spans(len(matches), AT_ONCE):
            images, offers = ends(matches[span])[0], matches[span]
            wanted = ~self.crowded[images] & (apart_in(offers) <= self.apart[images, -1])
            touched = np.unique(images[wanted])
            offers = np.sort(np.concatenate([offers[wanted], *self.matches(touched)]))
            offers = offers[run_starts(offers >> 8)]
            offers = offers[np.argsort(offers >> 36 << 8 | apart_in(offers), kind="stable")]
            places = place_in_run(ends(offers)[0])
            offers, places = offers[places < MANY], places[places < MANY]
            images, others = ends(offers)
            self.others[images, places], self.apart[images, places] = others, apart_in(offers)
            self.crowded[touched] = self.apart[touched, -1] <= self.limit * VERY_CLOSE


def scan(index: Index, probing: Probing, known: Neighbours, is_new: Mask) -> None:
    """Add the pairs that have a new image to what is `known` of the others."""
    work = partial(_scan_partition, probing.limit)
    with progress("search", probing.tables * index.codes, "codes") as done:
        for table in probing.all_tables():
            if known.crowded.all():
                break
            # Tasks name a step after these, and a crowded image's row depends on the order of the results.
            tags = np.where(known.crowded, _CROWDED, known.apart[:, -1].astype(np.int16) << _FLAGS)
            tags[is_new] |= _NEW
            for found in index.search(table, tags, done, work, probing.limit):
                images, others = ends(found)
                known.crowded[images[images == others]] = True
                known.add(found)


def _scan_partition(limit: int, masks: list[int], entries: Entries) -> Matches:
    """The matches that may enter a list. That of an image with itself says that it is crowded."""
    images, owners, is_new = entries.images, entries.owners, entries.tags & _NEW > 0
    # Its rows are the images of this partition, but it lists others by their numbers among all.
    known, farthest = Neighbours.none(len(images), limit), entries.tags >> _FLAGS
    crowded, was_crowded = known.crowded, entries.tags & _CROWDED > 0
    crowded |= was_crowded
    pending, size, counted = list[Matches](), 0, -1
    for mask in masks:
        if (count := np.count_nonzero(crowded)) != counted:
            # A pair can tell something new only if it has an image of each kind, so the rarer kind leads.
            leads, counted = min(is_new, ~crowded, key=np.count_nonzero)[owners], count
            seeds = np.flatnonzero(leads) if np.count_nonzero(leads) < len(leads) / 4 else None
        members, starts = collisions(entries.words, mask, seeds)
        lengths = np.diff(np.flatnonzero(starts), append=len(starts))
        if lengths.max(initial=0) > LONGEST_RUN:
            is_short = np.repeat(lengths <= LONGEST_RUN, lengths)
            crowded[owners[members[~is_short]]] = True
            members, starts = members[is_short], starts[is_short]
        if not leads.all():
            members = members[np.argsort(2 * starts.cumsum() - leads[members], kind="stable")]
        for a, b, apart in entries.close_in_runs(members, starts, LONGEST_RUN, limit, leads[members]):
            is_news = (a != b) & (is_new[a] | is_new[b])
            for one, other in ((a, b), (b, a)):
                offered = is_news & ~crowded[one] & (apart <= farthest[one])
                pending.append(matches_of(one[offered], images[other[offered]], apart[offered]))
                size += len(pending[-1])
            if size > len(owners) // 4:  # or a crowd would fill the memory
                known.add(np.sort(np.concatenate(pending)))
                pending, size = [], 0
    known.add(np.sort(np.concatenate([np.empty(0, np.uint64), *pending])))
    found = np.concatenate(list(known.matches(np.flatnonzero(known.apart[:, 0] != NOBODY))))
    (rows, others), crowd = ends(found), images[crowded & ~was_crowded]
    return np.concatenate([matches_of(crowd, crowd, 0), matches_of(images[rows], others, apart_in(found))])
