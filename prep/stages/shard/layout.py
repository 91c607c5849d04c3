"""Which shard each sample of a split lies in, and in what order. Arrays in, arrays out.

At first the samples are put in order of rank, a hash of seed and key, and cut into even shards. After that a
sample keeps its place, so an update leaves most shards as they are. Only these are pooled with the
newcomers, and dealt again:

- shards that have grown too large or shrunk too small;
- as many more as keep the newcomers to a fifth of the pool, so that no shard is only of one new batch.

So a corrected label changes one shard, and adding 1% changes about 5% of them. When the pool is the whole
split, the result is that of a first run. Laying out the same samples again changes nothing.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from prep.columns import Ints, Mask
from prep.format.tar import BLOCK

# Streaming readers give each worker whole shards, so a small split is cut finer than the default.
DEFAULT_SHARD_BYTES = 256_000_000
_SHARDS_WANTED = 64
_LEAST_SHARD_BYTES = 2_000_000
_END = 2 * BLOCK  # of a tar
_POOL_PER_NEWCOMER = 5
_SCRAMBLING = np.uint64(0x9E3779B97F4A7C15)
_LEAST_DEALT, _LEAST_LEFT = 0.6, 0.5  # of a full shard


@dataclass(frozen=True)
class Unplaced:
    """The samples of one split."""

    ranks: NDArray[np.uint64]
    sizes: Ints
    """In a tar. Other formats are cut alike, into the same shards."""
    filled: Ints
    """How many labels and numbers each has. One with the most leads the split."""


@dataclass(frozen=True)
class Layout:
    ranks: NDArray[np.uint64]
    """In stored order."""
    counts: Ints
    sizes: Ints
    """These two are by shard."""


def lay_out(samples: Unplaced, limit: int | None, earlier: Layout | None) -> tuple[Ints, Layout]:
    """The samples' numbers in stored order, and the layout that this is."""
    usual = max(_LEAST_SHARD_BYTES, int(samples.sizes.sum()) // _SHARDS_WANTED)
    # The default follows the size of the split, which is no reason to cut it again.
    wanted, most = (limit or min(DEFAULT_SHARD_BYTES, times * usual) for times in (1, 2))
    if earlier is None:
        order, counts = _dealt(samples, np.argsort(samples.ranks, kind="stable"), wanted, leads=True)
    else:
        order, counts = _updated(samples, earlier, wanted, most)
    sizes = np.add.reduceat(samples.sizes[order], counts.cumsum() - counts)
    return order, Layout(samples.ranks[order], counts, sizes)


def cut(sizes: Ints, limit: int) -> list[tuple[int, int]]:
    """Cut samples into runs of nearly equal bytes, each within the limit unless it is a single sample."""
    ends, total, room = np.cumsum(sizes), int(sizes.sum()), max(1, limit - _END)
    runs, start = [], 0
    while start < len(sizes):
        done = int(ends[start - 1]) if start else 0
        even_share = math.ceil((total - done) / math.ceil((total - done) / room))
        stop = min(np.searchsorted(ends, done + even_share) + 1, np.searchsorted(ends, done + room, "right"))
        runs.append((start, max(int(stop), start + 1)))
        start = runs[-1][1]
    return runs


def _dealt(samples: Unplaced, order: Ints, limit: int, *, leads: bool) -> tuple[Ints, Ints]:
    """Samples in order of rank, as shards. Gives their order and the shards' counts."""
    if leads and len(order):
        # Hugging Face cannot tell a type from empty lists or nulls.
        first = int(samples.filled[order].argmax())
        order[[0, first]] = order[[first, 0]]
    return order, np.array([stop - start for start, stop in cut(samples.sizes[order], limit)], np.int64)


def _updated(samples: Unplaced, earlier: Layout, wanted: int, most: int) -> tuple[Ints, Ints]:
    by_rank, count = np.argsort(samples.ranks, kind="stable"), len(earlier.counts)
    places = np.empty_like(by_rank)
    places[by_rank] = _places(samples.ranks[by_rank], earlier.ranks)
    shards = earlier.counts.cumsum().searchsorted(places, "right").astype(np.int32)
    pooled = _pooled(samples, places, shards, earlier, wanted, most)
    while True:
        order = by_rank[pooled[shards[by_rank]]]
        if not pooled.all():  # a few shards hold narrow ranges of rank, which would keep the newcomers apart
            ranks = samples.ranks[order]
            order = order[np.argsort((ranks ^ ranks.sum()) * _SCRAMBLING, kind="stable")]
        order, counts = _dealt(samples, order, wanted, leads=pooled[0])
        total = int((~pooled).sum()) + len(counts)
        if pooled[total:].all():
            break
        pooled[total:] = True  # the split has fewer shards now, and their numbers must have no gap
    del by_rank
    numbers = np.append(np.flatnonzero(pooled[:count]), np.arange(count, total))[: len(counts)]
    shards[order], places[order] = np.repeat(numbers, counts), np.arange(len(order))
    return np.lexsort((places, shards)), np.bincount(shards)


def _places(ranks: NDArray[np.uint64], earlier: NDArray[np.uint64]) -> Ints:
    """Where each of these sorted ranks stood, and for a newcomer, a place after all."""
    order = np.argsort(earlier, kind="stable")
    places: Ints = order[earlier[order].searchsorted(ranks).clip(max=len(order) - 1)]
    places[earlier[places] != ranks] = len(earlier)
    return places


def _pooled(samples: Unplaced, places: Ints, shards: Ints, earlier: Layout, wanted: int, most: int) -> Mask:
    """Which shards are dealt again. The newcomers count as one more, after the last."""
    count = len(earlier.counts)
    counts, sizes = (np.bincount(shards, weights, count + 1) for weights in (None, samples.sizes))
    altered = np.append((counts[:count] != earlier.counts) | (sizes[:count] != earlier.sizes), True)
    pooled: Mask = ((sizes + _END > most) & (counts > 1)) | (altered & (sizes < _LEAST_LEFT * wanted))
    pooled[count] = True
    best = samples.filled.argmax()
    if not counts[0] or samples.filled[places.argmin()] < samples.filled[best]:
        pooled[[0, shards[best]]] = True
    if (altered | pooled).all():  # so nothing is saved by leaving them
        return np.ones_like(pooled)

    # First those that must be written anyway. The others take turns, or every update would fill the same.
    turns = np.roll(np.arange(count), int(samples.ranks[shards == count].sum()) % count)
    size, room = sizes[pooled].sum(), max(1, wanted - _END)
    for number in turns[np.argsort(~altered[turns], kind="stable")]:
        is_mixed = size >= _POOL_PER_NEWCOMER * sizes[count]
        if is_mixed and size >= _LEAST_DEALT * room * math.ceil(size / room):
            break
        size += 0 if pooled[number] else sizes[number]
        pooled[number] = True
    return pooled
