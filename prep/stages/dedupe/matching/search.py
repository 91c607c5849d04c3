"""Find codes that are close without comparing all pairs.

One *probe* sorts all codes by a few of their bits and compares neighbours that agree in those bits. Close
codes agree in most bits, so some of several probes, each with other bits, brings them together.

Two bounds keep the cost linear whatever the data: a code meets only its next few neighbours in each probe,
and each group of images keeps only its few closest matches. Matches are ranked by distance and then by
number, so the result does not depend on the order in which probes finish.
"""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from prep.columns import Ints, Mask
from prep.graph import (
    NO_PAIRS,
    Pairs,
    Proof,
    bit_masks,
    components,
    distinct,
    group_sizes,
    inside,
    pair_keys,
    place_in_run,
    run_starts,
)
from prep.progress import progress
from prep.stages.dedupe.pixels.signature import Codes, distances

MATCHES_EACH = 2

_MOST_ROUNDS = 12
_NEIGHBOURS = 4
_BLOCK = 1 << 16
_NO_MATCHES = np.empty((3, 0), np.int64)
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class Search:
    """The pairs among `count` images that codes have proposed and that `confirms` has accepted."""

    def __init__(self, count: int, confirms: Proof, threads: int) -> None:
        self.count, self.confirms, self.threads = count, confirms, threads
        self.confirmed = self._tried = NO_PAIRS

    def propose(self, pairs: Pairs) -> bool:
        """Try these pairs, and say whether any holds."""
        held = pairs[self.confirms(pairs)]
        self.confirmed, self._tried = distinct(self.confirmed, held), distinct(self._tried, pairs)
        return bool(len(held))

    def extend(self, codes: Callable[[Ints], Codes], limit: int, probes: int) -> None:
        """Try each image's closest matches by the `codes` of images, then each group's, until none grows.

        An image with many copies spends its quota on them. The later rounds look past those, so that ten
        copies of a picture are still tied to ten copies of its mirror image.
        """
        chosen, groups = np.arange(self.count), components(self.count, self.confirmed)
        for _ in range(_MOST_ROUNDS):
            tried = inside(self._tried, chosen)
            pairs, crowded = nearest(codes(chosen), groups[chosen], tried, limit, probes, self.threads)
            if not self.propose(chosen[pairs]):
                return
            groups = components(self.count, self.confirmed)
            # A match that was passed over was passed over by both of its ends.
            chosen = chosen[crowded & (group_sizes(groups)[chosen] > 1)]
            if not len(chosen):
                return


def nearest(
    codes: Codes, groups: Ints, skip: Pairs, limit: int, probes: int, threads: int
) -> tuple[Pairs, Mask]:
    """Pair each group of images with the MATCHES_EACH other groups that have the closest codes.

    `codes` has a row of codes for each image, and `groups` a number. No pair is further apart than `limit`
    bits, or is one of `skip`. Also returns the images whose group filled its quota, and so may have more.
    """
    count, each, words = codes.shape
    flat = codes.reshape(-1, words)
    first_words = np.ascontiguousarray(flat[:, 0])
    skipped = np.sort(np.append(pair_keys(skip), np.iinfo(np.int64).max))
    # Threads read this as it tightens. A stale value only lets through matches that are ranked out later.
    worst = np.full(groups.max(initial=0) + 1, limit, np.int16)

    def compare(entries: Ints, runs: NDArray[np.uint64]) -> Ints:
        found = []
        images, near = entries // each, flat.take(entries, axis=0)
        owners = groups[images]
        for gap in range(1, _NEIGHBOURS + 1):
            at = np.flatnonzero((runs[:-gap] == runs[gap:]) & (owners[:-gap] != owners[gap:]))
            apart = distances(near.take(at, axis=0), near.take(at + gap, axis=0))
            at, apart = at[apart <= limit], apart[apart <= limit]
            for here, there in ((at, at + gap), (at + gap, at)):
                wanted = apart <= worst[owners[here]]
                found.append(np.stack([images[here[wanted]], images[there[wanted]], apart[wanted]]))
        matches = np.concatenate(found, axis=1)
        keys = pair_keys(matches[:2].T)
        return _closest(matches[:, skipped[np.searchsorted(skipped, keys)] != keys], groups)

    def probe(mask: int) -> Ints:
        # Each block is cut to its best at once, or near-identical images would fill the memory.
        blocks = [compare(*block) for block in collisions(first_words, mask, _NEIGHBOURS)]
        return _closest(np.concatenate([_NO_MATCHES, *blocks], axis=1), groups)

    bits = math.ceil(math.log2(max(count * each, 256))) + 1  # just enough to give most codes their own run
    best, full = _NO_MATCHES, np.zeros(len(worst), bool)
    with ThreadPoolExecutor(threads) as pool, progress("search", probes, "probes") as done:
        for matches in pool.map(probe, bit_masks(bits, probes)):
            best = _closest(np.concatenate([best, matches], axis=1), groups)
            owners = groups[best[0]]
            last = np.flatnonzero(place_in_run(owners) == MATCHES_EACH - 1)
            worst[owners[last]], full[owners[last]] = best[2, last], True
            done(1)
    return distinct(best[:2].T), full[groups]


def collisions(
    words: NDArray[np.uint64], mask: int, overlap: int | None = None
) -> Iterator[tuple[Ints, NDArray[np.uint64]]]:
    """Sort the words by the bits of `mask`, and yield those that share them with another.

    Yields their positions, and beside each a number that is equal within a run. With `overlap`, zero words
    are left out and the rest come in blocks that fit the CPU's cache and overlap by that many.
    """
    shift = np.uint64(len(words).bit_length())
    keys, used = np.empty_like(words), 0
    for start in range(0, len(words), _BLOCK):
        block = words[start : start + _BLOCK]
        # Hashing the chosen bits frees the low end of the key for the position, so a plain sort will do.
        hashed = block & np.uint64(mask)
        hashed ^= hashed >> np.uint64(32)
        hashed *= _SCRAMBLE
        hashed = hashed >> shift << shift | np.arange(start, start + len(block), dtype=np.uint64)
        if overlap is not None and not block.all():
            hashed = hashed[block != 0]
        keys[used : used + len(hashed)] = hashed
        used += len(hashed)
    keys = keys[:used]
    keys.sort()
    step = max(used, 1) if overlap is None else _BLOCK
    for start in range(0, used, step):
        block = keys[start : start + step + (overlap or 0)]
        runs = block >> shift
        repeats = np.zeros(len(block) + 1, bool)
        repeats[1:-1] = runs[1:] == runs[:-1]
        at = np.flatnonzero(repeats[1:] | repeats[:-1])
        runs = runs[at]
        yield (block[at] ^ runs << shift).view(np.int64), runs


def _closest(matches: Ints, groups: Ints) -> Ints:
    """Of columns of (image, other image, distance), each group's best with distinct other groups."""
    image, other, apart = matches
    ranking = apart << 56 | other << 28 | image
    order = np.lexsort((ranking, groups[image] << 32 | groups[other]))
    order = order[run_starts(groups[image[order]], groups[other[order]])]
    order = order[np.lexsort((ranking[order], groups[image[order]]))]
    return matches[:, order[place_in_run(groups[image[order]]) < MATCHES_EACH]]
