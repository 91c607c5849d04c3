"""Classic 64-bit hashes, with imagehash's values and an exact search, for reproducing other pipelines.

If two hashes differ in at most `d` bits and are cut into `m` blocks, at least `m - d` blocks are equal. So
probing every choice of `m - d` blocks misses no pair.
"""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from prep.columns import Ints
from prep.errors import PrepError
from prep.graph import NO_PAIRS, Pairs, distinct, leaders, paired
from prep.progress import progress
from prep.stages.dedupe.matching.probes import collisions, within_runs
from prep.stages.dedupe.pixels.decode import decode_colour

Hashes = NDArray[np.uint64]

MOST_PAIRS = 10_000_000
FUNCTIONS = {"phash": "phash", "dhash": "dhash", "whash": "whash", "ahash": "average_hash"}


def classic_hash(name: str, data: bytes) -> int:
    """The hash of a stored image, as the number whose hexadecimal imagehash prints."""
    import imagehash  # slow to import, and of no use to the default method

    return int(str(getattr(imagehash, FUNCTIONS[name])(Image.fromarray(decode_colour(data)))), 16)


def pairs_within(hashes: Hashes, distance: int, threads: int) -> Pairs:
    """Every pair of hashes within `distance` bits. The first image with a hash stands for its equals."""
    values, first, value_of = np.unique(hashes, return_index=True, return_inverse=True)
    equals = paired(first[value_of], np.arange(len(hashes)))
    masks = list(_masks(len(values), distance))

    def probe(mask: int) -> Pairs:
        found, count, (members, starts) = [NO_PAIRS], 0, collisions(values, mask)
        for places in within_runs(starts, len(values)):
            these, those = (members[at] for at in places)
            close = np.bitwise_count(values[these] ^ values[those]) <= distance
            found.append(paired(these[close], those[close]))
            _check_size(count := count + len(found[-1]), distance)
        return np.concatenate(found)

    pairs, pending = NO_PAIRS, list[Pairs]()
    with ThreadPoolExecutor(threads) as pool, progress("search", len(masks), "probes") as done:
        for start in range(0, len(masks), threads):
            batch = masks[start : start + threads]
            pending += pool.map(probe, batch)
            if sum(map(len, pending)) > len(pairs):
                pairs, pending = distinct(pairs, *pending), []
                _check_size(len(pairs), distance)
            done(len(batch))
    return distinct(equals, *(first[found] for found in (pairs, *pending)))


def spelled_out(pairs: Pairs, hashes: Hashes, named: Ints) -> Pairs:
    """The result of `pairs_within`, with each `named` image standing only for itself.

    Any pair of named images can then be cut without untying the others that have their hashes.
    """
    if not len(named):
        return pairs
    from scipy.sparse import coo_array  # late, since the workers load this module and never come here

    images, shape = np.arange(len(hashes)), (len(hashes), len(hashes))
    value = np.unique(hashes, return_inverse=True)[1]
    is_named = np.isin(images, named)
    deputy = np.where(is_named, images, leaders(value, is_named.astype(np.int64)))
    deputies = np.unique(deputy)
    stands_for = coo_array((np.ones(len(deputies), bool), (deputies, value[deputies])), shape)
    near = np.concatenate([value[pairs], paired(value, value)])
    linked = stands_for @ coo_array((np.ones(len(near), bool), tuple(near.T)), shape) @ stands_for.T
    return distinct(paired(*linked.nonzero()), paired(deputy, images))


def _masks(count: int, distance: int) -> Iterator[int]:
    """The probes of the cheapest cut: more blocks take more probes, but fewer chance collisions in each."""

    def cost(blocks: int) -> float:
        return math.comb(blocks, distance) * (count + 2000 + count**2 / 2 ** (56 * (1 - distance / blocks)))

    blocks = min(range(max(distance, 1), 33), key=cost)
    # Interleaved, because neighbouring bits of these hashes tend to agree.
    bits = [sum(1 << bit for bit in range(block, 64, blocks)) for block in range(blocks)]
    return (sum(chosen) for chosen in combinations(bits, blocks - distance))


def _check_size(pairs: int, distance: int) -> None:
    if pairs > MOST_PAIRS:
        raise PrepError(
            f"Over {MOST_PAIRS:,} pairs of hashes lie within --distance {distance}; "
            "lower it, or leave out --hash to let the pixels decide."
        )
