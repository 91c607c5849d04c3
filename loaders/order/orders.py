"""Which sample stands at each position: pure functions that know nothing of ranks or storage.

An order is an endless sequence of passes, each `size` positions long. An ordinary epoch is one pass.
"""

import hashlib
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from loaders.order.hashing import Integers, Keys, Purpose, derive, permute, root_key, uniform

_LARGEST_SHARE = 720_720  # which 1 to 16 all divide. Saved states depend on it.


class Order(ABC):
    size: int
    """Positions in a pass."""
    name: str
    """Stands in saved states, so that a state is not resumed on another order."""
    is_shuffled = True

    @abstractmethod
    def at(self, seed: int, lap: int, positions: Integers) -> Integers:
        """The sample indices at these positions of pass number `lap`."""


@dataclass
class Sequential(Order):
    size: int
    name, is_shuffled = "sequential", False

    def at(self, seed: int, lap: int, positions: Integers) -> Integers:
        return positions


@dataclass
class Shuffled(Order):
    size: int
    name = "shuffled"

    def at(self, seed: int, lap: int, positions: Integers) -> Integers:
        return permute(positions, self.size, root_key(seed, Purpose.ORDER, lap))


def spread(starts: Integers, counts: Integers) -> tuple[Integers, Integers]:
    """For every element of these slices of an array: the number of its slice, and its place."""
    places = np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
    return np.repeat(np.arange(len(counts)), counts), places


@dataclass(frozen=True, eq=False)
class Strata:
    """Sample indices grouped by class: stratum `i` is `members[starts[i]:][:sizes[i]]`."""

    members: Integers
    sizes: Integers

    @classmethod
    def of(cls, samples: Integers, classes: Integers) -> "Strata":
        """Group (sample, class) pairs. Classes without samples get no stratum."""
        _, sizes = np.unique(classes, return_counts=True)
        return cls(samples[np.argsort(classes, kind="stable")], sizes)

    @cached_property
    def starts(self) -> Integers:
        return np.cumsum(self.sizes) - self.sizes

    def member(self, strata: Integers, numbers: Integers) -> Integers:
        samples: Integers = self.members[self.starts[strata] + numbers]
        return samples

    def dealt(self, strata: Integers, turns: Integers, key: Keys) -> Integers:
        """What each stratum gives at its turn of this number, from a deck that is reshuffled when it ends."""
        sizes = self.sizes[strata]
        decks, cards = np.divmod(turns, sizes)
        return self.member(strata, permute(cards, sizes, derive(derive(key, strata), decks)))


@dataclass
class Balanced(Order):
    """Classes take turns, and each deals from its own deck, reshuffled when it runs out.

    The decks carry on from pass to pass, so a large class shows all of its samples before it
    repeats one.
    """

    size: int
    strata: Strata
    name = "balanced"

    def at(self, seed: int, lap: int, positions: Integers) -> Integers:
        count = len(self.strata.sizes)
        turn_key, deck_key = derive(root_key(seed, Purpose.ORDER), np.arange(2))[:, None]
        turns, seats = np.divmod(lap * self.size + positions, count)
        strata = permute(seats, count, derive(turn_key, turns))
        return self.strata.dealt(strata, turns, deck_key)


class Stratified(Order):
    """Every sample once, each class spread evenly, so that any stretch mirrors the class mix.

    Unlike the other orders this one sorts a whole pass, and keeps the latest.
    """

    name = "stratified"

    def __init__(self, strata: Strata) -> None:
        self.size, self._strata = len(strata.members), strata
        self._latest: tuple[tuple[int, int], Integers] | None = None

    def at(self, seed: int, lap: int, positions: Integers) -> Integers:
        keys = derive(root_key(seed, Purpose.ORDER, lap), np.arange(len(self._strata.sizes)))
        starts, sizes = self._strata.starts, self._strata.sizes
        if self._latest is None or self._latest[0] != (seed, lap):
            # Member j of a class of n stands at (j + phase) / n along the pass.
            places = np.arange(self.size) + np.repeat(uniform(keys) - starts, sizes)
            self._latest = (seed, lap), np.argsort(places / np.repeat(sizes, sizes), kind="stable")
        slots = self._latest[1][positions]
        strata = np.searchsorted(starts, slots, side="right") - 1
        dealt = permute(slots - starts[strata], sizes[strata], keys[strata])
        return self._strata.member(strata, dealt)


class Weighted(Order):
    """Independent draws with replacement, each sample as likely as its weight."""

    def __init__(self, size: int, weights: ArrayLike) -> None:
        values, digest = _checked(weights, size, "sampling", "samples")
        self.size, self.name = size, f"weighted {digest}"
        totals = np.cumsum(values / values.max())
        self._bounds = totals / totals[-1]

    def at(self, seed: int, lap: int, positions: Integers) -> Integers:
        draws = uniform(derive(root_key(seed, Purpose.ORDER, lap), positions))
        return np.searchsorted(self._bounds, draws, side="right")


class Mixed(Order):
    """Strata take turns by their weights, evenly, and each deals from its own deck as in `Balanced`."""

    def __init__(self, parts: Integers, count: int, weights: ArrayLike) -> None:
        """`parts` has each sample's stratum, of `count`."""
        values, digest = _checked(weights, count, "Mix", "datasets")
        sizes = np.bincount(parts, minlength=count)
        if (values > 0)[sizes == 0].any():
            raise ValueError("A dataset of the Mix has a weight but no samples.")
        self.size, self.name = len(parts), f"mixed {digest}"
        self._strata = Strata(np.argsort(parts, kind="stable"), sizes)
        self._shares = np.ceil(values / values.max() * _LARGEST_SHARE).astype(np.int64)

    def at(self, seed: int, lap: int, positions: Integers) -> Integers:
        turns, strata = lap * self.size + positions, np.full(len(positions), -1)
        for stratum, share in enumerate(self._shares.tolist()):
            # Of the turns that the earlier strata left, it takes those at which its due passes a whole one.
            total, is_open = max(1, int(self._shares[stratum:].sum())), strata < 0
            due = turns * share // total
            is_own = is_open & ((turns + 1) * share // total > due)
            strata[is_own], turns = stratum, np.where(is_own, due, turns - due * is_open)
        return self._strata.dealt(strata, turns, root_key(seed, Purpose.ORDER))


def _checked(weights: ArrayLike, count: int, owner: str, things: str) -> tuple[NDArray[np.float64], str]:
    """The weights, and a digest of them."""
    values: NDArray[np.float64] = np.asarray(weights).astype("<f8")
    if values.shape != (count,):
        raise ValueError(f"{owner} needs one weight for each of {count} {things}, not shape {values.shape}.")
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise ValueError(f"{owner} weights must be finite, not negative and not all zero.")
    return values, hashlib.sha256(values.tobytes()).hexdigest()[:12]


def without_weights(name: str) -> str:
    """An order's name, less the digest of its weights."""
    return re.sub(r"^(weighted|mixed) \w+", r"\1", name)
