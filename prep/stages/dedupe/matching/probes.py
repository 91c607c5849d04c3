"""Find codes that are close without comparing all pairs.

One *probe* sorts the codes by a few of their bits and compares those that agree in them, which form a *run*.
Close codes agree in most bits, so some of many probes, each with other bits, brings them together.

The probes of one *table* have some bits in common. Codes that differ in those meet in none of its probes, so
the table can be searched in partitions, each by itself.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prep.columns import Ints, Mask
from prep.graph import run_starts
from prep.stages.dedupe.pixels.signature import Codes, Poses, cost_of_turning

Field = Literal["outline", "views", "spots"]
Words = NDArray[np.uint64]

Matches = NDArray[np.uint64]
"""Two images and the bits between their codes, packed into a number that sorts by the three in that order."""

MOST_IMAGES = 1 << 28

_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)
_BLOCK = 1 << 15  # words or pairs that fit the CPU's cache
_STEADY_BITS = 48  # the coarsest terms, which edits change least


class Table(NamedTuple):
    shift: int
    width: int
    """The bits that its probes have in common are so many, from `shift` on."""
    masks: list[int]


class Probing(NamedTuple):
    limit: int
    """How many bits apart two codes may be and still be worth a look at the pixels."""
    bits: int
    tables: int
    each: int
    """Probes in a table."""
    common: int

    def all_tables(self) -> Iterator[Table]:
        random = np.random.RandomState(0)  # its stream is frozen across NumPy versions
        for shift in np.linspace(0, _STEADY_BITS - self.common, self.tables).astype(int).tolist():
            common = list(range(shift, shift + self.common))
            others = np.delete(np.arange(64), common)
            choices = (random.permutation(others)[: self.bits - self.common] for _ in range(self.each))
            yield Table(shift, self.common, [sum(1 << int(b) for b in (*common, *own)) for own in choices])


# Among more images, codes must be closer and agree in more bits, or chance would propose more than about one
# pair for each photo. More probes make up for the bits. Within a step nothing depends on the number of
# images, so whether two of them are proposed depends on the two alone, and is known for good.
_STEPS = (1 << 12, 1 << 17, 1 << 21, 1 << 25)
_FIELDS: tuple[Field, ...] = ("outline", "views", "spots")
_PROBINGS = (
    (Probing(24, 13, 1, 24, 0), Probing(33, 17, 1, 32, 0), Probing(31, 18, 1, 128, 0)),
    (Probing(24, 18, 2, 12, 1), Probing(28, 23, 3, 16, 4), Probing(27, 24, 4, 32, 4)),
    (Probing(24, 22, 2, 16, 3), Probing(25, 27, 3, 16, 7), Probing(24, 28, 4, 40, 7)),
    (Probing(24, 26, 3, 16, 6), Probing(23, 31, 4, 24, 10), Probing(21, 32, 8, 32, 10)),
    (Probing(24, 29, 4, 16, 9), Probing(21, 34, 6, 24, 12), Probing(18, 35, 8, 32, 12)),
)


def step_for(images: int) -> int:
    return bisect_left(_STEPS, images)


def probing_for(field: Field, images: int) -> Probing:
    return _PROBINGS[step_for(images)][_FIELDS.index(field)]


def matches_of(a: Ints, b: Ints, apart: NDArray[np.integer] | int) -> Matches:
    matches: Matches = a.astype(np.uint64) << 36 | b.astype(np.uint64) << 8 | np.asarray(apart, np.uint64)
    return matches


def ends(matches: Matches) -> tuple[Ints, Ints]:
    return (matches >> 36).astype(np.int32), (matches >> 8 & MOST_IMAGES - 1).astype(np.int32)


def apart_in(matches: Matches) -> NDArray[np.uint8]:
    return matches.astype(np.uint8)


def renumbered(matches: Matches, numbers: Ints) -> Matches:
    """With the images' `numbers` in their place, less the matches of those that have -1."""
    a, b = (numbers[end] for end in ends(matches))
    return matches_of(a, b, apart_in(matches))[(a >= 0) & (b >= 0)]


def positions(chosen: Ints, count: int) -> Ints:
    """For each of `count` images, where it stands among those `chosen`, or -1."""
    numbers = np.full(count, -1, np.int32)
    numbers[chosen] = np.arange(len(chosen), dtype=np.int32)
    return numbers


@dataclass(frozen=True)
class Entries:
    """Some codes of some images. Those of one image follow each other."""

    codes: Codes
    poses: Poses
    owners: Ints
    """For each code, the position of its image in `images`."""
    images: Ints
    tags: Ints
    """For each of `images`, whatever the search needs to know of it."""

    @cached_property
    def words(self) -> Words:
        """The part of each code that probes look at."""
        return np.ascontiguousarray(self.codes[:, 0])

    def close_in_runs(
        self, members: Ints, starts: Mask, reach: int, limit: int, leads: Mask | bool = True
    ) -> Iterator[tuple[Ints, Ints, NDArray[np.uint16]]]:
        """Of the pairs of `within_runs` that differ in at most `limit` bits: both owners, and the bits."""
        # Fetched once, so that the pairs then read memory in order.
        words, poses = [word[members] for word in (self.words, *self.codes.T[1:])], self.poses[members]
        for these, those in within_runs(starts, reach, leads):
            bits = np.zeros(len(these), np.uint16)
            for word in words:
                bits += np.bitwise_count(word[these] ^ word[those])
            near = np.flatnonzero(bits <= limit)
            these, those = these[near], those[near]
            bits = bits[near] + cost_of_turning(poses[these], poses[those])
            close = bits <= limit
            yield self.owners[members[these[close]]], self.owners[members[those[close]]], bits[close]

    def in_order(self) -> "Entries":
        """By image, and so the same however they were dealt."""
        by_image = np.argsort(self.images)
        owners = positions(by_image, len(by_image))[self.owners]
        order = np.argsort(owners, kind="stable")
        return Entries(
            self.codes[order], self.poses[order], owners[order], self.images[by_image], self.tags[by_image]
        )


def collisions(words: Words, mask: int, seeds: Ints | None = None) -> tuple[Ints, Mask]:
    """The positions of the words that agree with another in the bits of `mask`, run by run and in order.

    Also returns where each run starts. With `seeds`, a run may be left out unless it holds one of those.
    """
    # Hashing the chosen bits frees the low end of the key for the position, so a plain sort will do.
    low = np.uint64((1 << len(words).bit_length()) - 1)
    chosen = np.arange(len(words)) if seeds is None else _agreeing(words, mask, seeds)
    keys = _hashed(words if seeds is None else words[chosen], mask)
    keys &= ~low
    keys |= chosen.view(np.uint64)
    keys.sort()
    repeats = np.zeros(len(keys) + 1, bool)
    repeats[1:-1] = keys[1:] ^ keys[:-1] <= low
    is_shared = repeats[1:] | repeats[:-1]
    entries, is_first = (keys[is_shared] & low).view(np.int64), ~repeats[:-1][is_shared]
    bits = words[entries] & np.uint64(mask)
    if len(clashes := np.flatnonzero(run_starts(bits) & ~is_first)):
        # Among millions, a few runs share what is left of their hash, and would cut each other into pieces.
        hashes = is_first.cumsum(dtype=np.int32)
        mixed = np.flatnonzero(np.isin(hashes, hashes[clashes]))
        order = mixed[np.lexsort((bits[mixed], hashes[mixed]))]
        entries[mixed], bits[mixed] = entries[order], bits[order]
    return entries, run_starts(bits)


def _hashed(words: Words, mask: int) -> Words:
    keys: Words = words & np.uint64(mask)
    keys *= _SCRAMBLE
    return keys


def _agreeing(words: Words, mask: int, seeds: Ints) -> Ints:
    """The words that agree with one of the seeds and a few more, found by a table and with no sort."""
    bits = len(seeds).bit_length() + 5
    is_wanted, found = np.zeros(1 << bits, bool), np.empty(len(words), bool)
    is_wanted[_hashed(words[seeds], mask) >> 64 - bits] = True
    for start in range(0, len(words), _BLOCK):
        slots = _hashed(words[start : start + _BLOCK], mask)
        slots >>= 64 - bits
        is_wanted.take(slots.view(np.int64), out=found[start : start + _BLOCK], mode="clip")
    return np.flatnonzero(found)


def within_runs(starts: Mask, reach: int, leads: Mask | bool = True) -> Iterator[tuple[Ints, Ints]]:
    """Each position that `leads` beside the next `reach` in its run, in batches."""
    at = np.flatnonzero(np.append(~starts[1:], False)[: len(starts)] & leads)
    run_ends = np.append(np.flatnonzero(starts), len(starts))[starts.cumsum(dtype=np.int32)[at]]
    counts = np.minimum(run_ends - at - 1, reach)
    totals = counts.cumsum()
    cuts = np.searchsorted(totals, np.arange(0, totals.max(initial=0), _BLOCK), "right")
    for start, end in pairwise([*np.unique(cuts).tolist(), len(at)]):
        own, before = counts[start:end], totals[start:end] - counts[start:end]
        those = np.arange(before[0], totals[end - 1]) + np.repeat(at[start:end] + 1 - before, own)
        yield np.repeat(at[start:end], own), those
