"""Pairs of items as arrays, and the groups that they join. A group is a number beside each item."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from prep.columns import Ints, Mask, highest

Pairs = Ints
"""One row of two numbers for each pair. They may be 32 bits wide, so widen them before any shift."""

Proof = Callable[[Pairs], Mask]
"""Says of each pair whether it passes."""

NO_PAIRS: Pairs = np.empty((0, 2), np.int64)


def paired(a: Ints, b: Ints) -> Pairs:
    return np.stack([a, b], axis=1).astype(np.int64, copy=False)


def pair_keys(pairs: Pairs) -> Ints:
    """One number for each pair, the same in either order."""
    keys: Ints = np.minimum(*pairs.T, dtype=np.int64)
    keys <<= 32
    keys |= np.maximum(*pairs.T)
    return keys


def distinct(*lists: Pairs) -> Pairs:
    """Each pair of two different items once, the lower number first, in order."""
    keys = np.concatenate([pair_keys(pairs)[pairs[:, 0] != pairs[:, 1]] for pairs in (NO_PAIRS, *lists)])
    keys.sort()
    halves = keys[run_starts(keys)].astype("<i8", copy=False).view("<i4").reshape(-1, 2)
    return halves[:, ::-1].astype(np.int64)


def inside(pairs: Pairs, chosen: Ints) -> Pairs:
    """The pairs with both ends among the sorted numbers `chosen`, as positions in it."""
    return np.searchsorted(chosen, pairs[np.isin(pairs, chosen).all(axis=1)])


def run_starts(*columns: NDArray[np.generic]) -> Mask:
    """Which rows of sorted columns differ from the row before."""
    starts = np.zeros(len(columns[0]), bool)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts


def place_in_run(values: Ints) -> Ints:
    """How many equal values come just before each."""
    positions = np.arange(len(values))
    return positions - np.maximum.accumulate(positions * run_starts(values))


def components(count: int, pairs: Pairs) -> Ints:
    """For each of `count` items, the number of the group that chains of pairs join it to."""
    # Imported late, since dedupe's workers load this module and never come here.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(pairs), bool), (pairs[:, 0], pairs[:, 1])), shape=(count, count))
    groups: Ints = connected_components(links, directed=False)[1].astype(np.int64)
    return groups


def leaders(groups: Ints, rank: NDArray[np.number]) -> Ints:
    """For each item, the position of the item of lowest rank in its group."""
    order = np.lexsort((rank, groups))
    starts = run_starts(groups[order])
    leader = np.empty_like(order)
    leader[order] = order[starts][np.cumsum(starts) - 1]
    return leader


def group_sizes(groups: Ints) -> Ints:
    """For each item, the size of its group."""
    return np.bincount(groups)[groups]


def throughout(groups: Ints, values: Ints) -> Ints:
    """For each item, the highest value in its group. The groups are numbered below the count of items."""
    return highest(groups, values, len(groups))[groups]


def bit_masks(bits: int, count: int) -> list[int]:
    """Random choices of so many of 64 bits, the same in every run. Close codes agree in some such choice."""
    random = np.random.RandomState(0)  # its stream is frozen across NumPy versions
    return [sum(1 << int(bit) for bit in random.permutation(64)[:bits]) for _ in range(count)]
