"""Pairs of images as arrays, and the groups that they join."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
Mask = NDArray[np.bool_]

Pairs = NDArray[np.int64]
"""One row of two image numbers for each pair."""

Proof = Callable[[Pairs], Mask]
"""Says of each pair whether it passes."""

NO_PAIRS: Pairs = np.empty((0, 2), np.int64)


def paired(a: Numbers, b: Numbers) -> Pairs:
    return np.stack([a, b], axis=1).astype(np.int64, copy=False)


def pair_keys(pairs: Pairs) -> Numbers:
    """One number for each pair, the same in either order."""
    keys: Numbers = pairs.min(axis=1) << 32 | pairs.max(axis=1)
    return keys


def distinct(*lists: Pairs) -> Pairs:
    """Each pair once, the lower number first, in order."""
    keys = np.sort(pair_keys(np.concatenate([NO_PAIRS, *lists])))
    keys = keys[run_starts(keys)]
    return paired(keys >> 32, keys & 0xFFFFFFFF)


def inside(pairs: Pairs, chosen: Numbers) -> Pairs:
    """The pairs with both ends among the sorted numbers `chosen`, as positions in it."""
    return np.searchsorted(chosen, pairs[np.isin(pairs, chosen).all(axis=1)])


def run_starts(*columns: NDArray[np.generic]) -> Mask:
    """Which rows of sorted columns differ from the row before."""
    starts: Mask = np.arange(len(columns[0])) == 0
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts


def components(count: int, pairs: Pairs) -> Numbers:
    """For each of `count` images, the number of the group that chains of pairs join it to."""
    # Imported late, since the workers load this module and never come here.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(pairs), bool), (pairs[:, 0], pairs[:, 1])), shape=(count, count))
    groups: Numbers = connected_components(links, directed=False)[1].astype(np.int64)
    return groups


def leaders(groups: Numbers, rank: NDArray[np.number]) -> Numbers:
    """For each item, the position of the item of lowest rank in its group."""
    order = np.lexsort((rank, groups))
    starts = run_starts(groups[order])
    leader = np.empty_like(order)
    leader[order] = order[starts][np.cumsum(starts) - 1]
    return leader


def group_sizes(groups: Numbers) -> Numbers:
    """For each item, the size of its group."""
    return np.bincount(groups)[groups]
