"""Randomness without state: every draw is a hash of a key and a counter.

Draw number one billion costs the same as draw number one, so resuming replays nothing and no array
grows with the dataset. The arithmetic is spelled out here because saved loader states depend on it,
and NumPy does not promise the same `Generator` streams from one release to the next.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Keys = NDArray[np.uint64]

_ROUNDS = 12  # four would do for a large range; a handful of samples needs more to shuffle evenly


class Purpose(IntEnum):
    """Keeps the streams of one seed independent. Saved states depend on the values."""

    ORDER = 0
    SAMPLE = 1
    SAMPLER = 2
    WORKER = 3
    BATCH = 4
    LOADER = 5
    GENERATOR = 6


def root_key(seed: int, purpose: Purpose, *path: int) -> Keys:
    """One key, in an array so that it broadcasts."""
    sequence = np.random.SeedSequence(seed, spawn_key=(purpose, *path))
    return np.asarray(sequence.generate_state(1, np.uint64), np.uint64)


def derive(keys: Keys, counters: Integers | Keys | int) -> Keys:
    """Output number `counter` of the SplitMix64 generator that starts at `key`."""
    steps = np.atleast_1d(counters).astype(np.uint64) + np.uint64(1)
    mixed = keys + steps * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    hashed: Keys = mixed ^ (mixed >> np.uint64(31))
    return hashed


def uniform(keys: Keys) -> NDArray[np.float64]:
    """A number in [0, 1) for each key."""
    return (keys >> np.uint64(11)).astype(np.float64) * 2.0**-53


def permute(positions: Integers, sizes: Integers | int, keys: Keys) -> Integers:
    """What stands at each position of the shuffle of `range(size)` that its key selects.

    A Feistel network shuffles the cells of the smallest square that holds the range. A position
    that lands in a spare cell goes through again until it is back in the range.
    """
    values, limits, keys = np.broadcast_arrays(positions, sizes, keys)
    values, limits = values.astype(np.uint64), limits.astype(np.uint64)
    # Even sides, because on an odd one the network reaches only half of all permutations.
    sides = 2 * np.ceil(np.sqrt(limits) / 2).astype(np.uint64)
    pending = np.arange(len(values))
    while len(pending):
        side = sides[pending]
        left, right = np.divmod(values[pending], side)
        for round_key in derive(keys[pending], np.arange(_ROUNDS)[:, None]):
            left, right = right, (left + derive(round_key, right) % side) % side
        values[pending] = left * side + right
        pending = pending[values[pending] >= limits[pending]]
    return values.astype(np.int64)
