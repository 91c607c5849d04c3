"""All pairs of images whose codes are close, kept from run to run so that only newcomers are searched for.

Two images are *neighbours* if some probe brings codes of theirs together and those are within the limit. That
depends on the two alone, so it stays true as others come and go.

Video frames or blank images have neighbours without number. So an image is *crowded* if it has many, or lies
in a very long run, and a pair of two crowded images is not listed: `search` looks among those with a quota.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from prep.columns import Ints, Mask
from prep.graph import run_starts
from prep.progress import progress
from prep.stages.dedupe.matching.partitions import Index
from prep.stages.dedupe.matching.probes import (
    Entries,
    Matches,
    Probing,
    apart_in,
    collisions,
    ends,
    matches_of,
    positions,
    probing_for,
    renumbered,
    step_for,
)
from prep.workspace.cache import Checksums, find, load, save

MANY = 8
LONGEST_RUN = 1024
"""Plain edges and blobs have common codes. Among a million images, their runs reach about half of this."""

_SHORT_RUN = 16
_NO_MATCHES: Matches = np.empty(0, np.uint64)
_NEW, _CROWDED = 1, 2
_RECORD = np.dtype([("checksum", "<u8", (2,)), ("apart", "u1")])
"""Two neighbours. Or one image twice, to say that it has been searched for, and whether it was crowded."""


@dataclass(frozen=True)
class Neighbours:
    matches: Matches
    """Each pair that has an end that is not crowded, with the lower number first."""
    crowded: Mask

    def plus(self, found: Matches) -> "Neighbours":
        """With more matches. That of an image with itself says that it is crowded."""
        matches = np.concatenate([self.matches, found])
        matches.sort()
        matches = matches[run_starts(matches >> 8)]
        a, b = ends(matches)
        degrees = np.zeros(len(self.crowded), np.int32)
        for end in (a, b):
            np.add.at(degrees, end, np.int32(1))
        crowded = self.crowded | (degrees >= MANY)
        crowded[a[a == b]] = True
        return Neighbours(matches[~(crowded[a] & crowded[b])], crowded)

    def among(self, chosen: Ints) -> "Neighbours":
        return Neighbours(
            renumbered(self.matches, positions(chosen, len(self.crowded))), self.crowded[chosen]
        )

    def as_found(self, numbers: Ints) -> Matches:
        """In the form that `plus` takes, with the images' `numbers` in their place."""
        crowded, (a, b) = numbers[self.crowded], np.sort(numbers[np.stack(ends(self.matches))], axis=0)
        return np.concatenate([matches_of(a, b, apart_in(self.matches)), matches_of(crowded, crowded, 0)])


def neighbours(index: Index, wanted: Ints) -> Neighbours:
    """Those among the images `wanted`, by their positions in that, just as if no other had ever been seen.

    The `index` has all images of the corpus that differ, in the order of their checksums.
    """
    probing = probing_for(index.field, len(wanted))
    path = index.workers.cache / f"neighbours-{index.field}-{step_for(len(wanted))}"
    # It names no image, so the cache drops it when any leaves. Tasks write it last, so it is read first.
    none_left = (mark := path.with_suffix(".whole")).exists()
    searched, known = _recall(path, index.checksums)
    is_new = (positions(wanted, len(searched)) >= 0) & ~searched
    everyone = np.flatnonzero(searched | is_new)
    known = known.among(everyone)
    if not none_left:
        known = _recounted(index.among(everyone), probing, known)
    if is_new.any():
        known = _scan(index.among(everyone), probing, known, is_new[everyone])
    if is_new.any() or not none_left:
        _keep(path, index.checksums[everyone], known)
        save(mark, _NO_MATCHES)
    known = known.among(np.searchsorted(everyone, wanted))
    return known if len(wanted) == len(everyone) else _recounted(index.among(wanted), probing, known)


def _recounted(index: Index, probing: Probing, known: Neighbours) -> Neighbours:
    """Some may have been crowded by images that are not in the index. The pairs that they alone form tell."""
    if not len(crowd := np.flatnonzero(known.crowded)):
        return known
    alone = _scan(index.among(crowd), probing, _none(len(crowd)), np.ones(len(crowd), bool))
    return _none(len(known.crowded)).plus(np.concatenate([known.matches, alone.as_found(crowd)]))


def _none(count: int) -> Neighbours:
    return Neighbours(_NO_MATCHES, np.zeros(count, bool))


def _scan(index: Index, probing: Probing, known: Neighbours, is_new: Mask) -> Neighbours:
    """Add the neighbours of the new images to what is `known` of the others."""
    work = partial(_scan_partition, probing.limit)
    with progress("search", probing.tables * index.codes, "codes") as done:
        for table in probing.all_tables():
            if known.crowded.all():
                break
            tags = is_new * np.int8(_NEW) | known.crowded * np.int8(_CROWDED)
            pending, size = list[Matches](), 0
            for found in index.search(table, tags, done, work, probing.limit):
                pending.append(found)
                if (size := size + len(found)) > len(tags):
                    known, pending, size = known.plus(np.concatenate(pending)), [], 0
            known = known.plus(np.concatenate([_NO_MATCHES, *pending]))
    return known


def _scan_partition(limit: int, masks: list[int], entries: Entries) -> Matches:
    owners, is_new = entries.owners, entries.tags & _NEW > 0
    known = Neighbours(_NO_MATCHES, entries.tags & _CROWDED > 0)
    pending, size, seeds = list[Matches](), 0, _seeds(owners, is_new, ~known.crowded)
    for mask in masks:
        members, starts = collisions(entries.words, mask, seeds)
        lengths = np.diff(np.flatnonzero(starts), append=len(starts))
        too_many = members[np.repeat(lengths > LONGEST_RUN, lengths)]
        known.crowded[owners[too_many]] = True
        leads = np.repeat(lengths <= _SHORT_RUN, lengths)
        if len(long := np.flatnonzero(~leads)):
            images = owners[members[long]]
            order, leads[long] = _leaders_first(starts[long], is_new[images], ~known.crowded[images])
            members[long] = members[long[order]]
        for a, b, apart in entries.close_in_runs(members, starts, LONGEST_RUN, limit, leads):
            is_listed = (a != b) & ~(known.crowded[a] & known.crowded[b])
            pending.append(matches_of(np.minimum(a, b), np.maximum(a, b), apart)[is_listed])
            if (size := size + len(pending[-1])) > len(owners) // 4:  # or a crowd would fill the memory
                known, pending, size = known.plus(np.concatenate(pending)), [], 0
                seeds = _seeds(owners, is_new, ~known.crowded)
        if len(too_many):
            seeds = _seeds(owners, is_new, ~known.crowded)
    return known.plus(np.concatenate([_NO_MATCHES, *pending])).as_found(entries.images)


def _seeds(owners: Ints, *kinds: Mask) -> Ints | None:
    """A run can tell something new only if it has an image of each kind. The entries of the rarer, if few."""
    rarer = min(kinds, key=np.count_nonzero)
    return np.flatnonzero(rarer[owners]) if np.count_nonzero(rarer) < len(rarer) / 4 else None


def _leaders_first(starts: Mask, one: Mask, other: Mask) -> tuple[Ints, Mask]:
    """A pair needs both kinds too. An order that begins each run with its rarer, and where those stand."""
    runs = starts.cumsum() - 1
    leads = np.where((np.bincount(runs, one) <= np.bincount(runs, other))[runs], one, other)
    order = np.argsort(2 * runs - leads, kind="stable")
    return order, leads[order]


def _recall(path: Path, checksums: Checksums) -> tuple[Mask, Neighbours]:
    """Which of these images have been searched for among each other, and what was found."""
    searched, known = np.zeros(len(checksums), bool), _none(len(checksums))
    if (records := load(path, _RECORD)) is None:
        return searched, known
    a, b = (find(checksums, end) for end in records["checksum"].T)
    is_image, is_pair = (a >= 0) & (a == b), (a >= 0) & (a < b)
    searched[a[is_image]], known.crowded[a[is_image]] = True, records["apart"][is_image]
    return searched, Neighbours(matches_of(a[is_pair], b[is_pair], records["apart"][is_pair]), known.crowded)


def _keep(path: Path, checksums: Checksums, known: Neighbours) -> None:
    records = np.empty(len(checksums) + len(known.matches), _RECORD)
    images, pairs = np.split(records, [len(checksums)])
    images["checksum"], images["apart"] = checksums[:, None], known.crowded
    pairs["checksum"], pairs["apart"] = checksums[np.stack(ends(known.matches), 1)], apart_in(known.matches)
    save(path, records)
