"""Batches of one shape, near that of their images.

An epoch is a shuffled row of samples, as ever. Each bucket's samples are cut into batches in that order, and
the batches are lined up by their first samples. A step gives each rank the next batch, so ranks may have
other shapes. A few batches are halved to make the steps come out even:

    shuffled   a1 b1 a2 a3 c1 b2 a4 a5 b3           batches of two, on three ranks
    batches    a1 a2 | b1 b2 | a3 a4 | c1 | a5 | b3

Progress counts samples along the row of batches, which is the same for any number of ranks. With another
batch size, what is left is dealt again, so a cursor lists its deals: each place where the batch size changed.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from loaders.order.hashing import Integers
from loaders.order.orders import Order, spread
from loaders.order.ranks import Ranks
from loaders.order.schedule import Cursor, Draw, Schedule, Step, foreign_state, sample_seeds, too_few

_LEAST_AREA = 0.75  # of size²
_LONGEST = 4  # times the shorter side


@dataclass(frozen=True)
class Buckets:
    """Shapes of at most `size`² pixels, whose sides are multiples of `step`.

    Each image is resized to cover the shape that is nearest its own, and cropped to it at the centre.
    """

    size: int
    step: int = 64

    def __post_init__(self) -> None:
        if not (isinstance(self.size, int) and isinstance(self.step, int) and 0 < self.step <= self.size):
            raise ValueError(f"Buckets needs a size in pixels, and a step no larger than it, not {self}.")
        if self.size % self.step:
            raise ValueError(f"{self} has no shape for square images: pass a step that divides the size.")

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """(height, width), from the tallest to the widest."""
        area, found = self.size**2, set()
        for short in range(self.step, self.size + 1, self.step):
            long = area // short // self.step * self.step
            if long <= _LONGEST * short and short * long >= _LEAST_AREA * area:
                found |= {(short, long), (long, short)}
        return sorted(found, key=lambda shape: shape[1] / shape[0])

    def nearest(self, heights: Integers, widths: Integers) -> Integers:
        """For each image, the number of its shape."""
        aspects = [width / height for height, width in self.shapes]
        borders = [math.sqrt(one * other) for one, other in pairwise(aspects)]
        return np.searchsorted(borders, widths / heights)


@dataclass(frozen=True, eq=False, kw_only=True)
class BucketSchedule(Schedule):
    order: Order
    """One that has every sample once."""
    buckets: Buckets
    shapes: Integers
    """The number of each sample's shape."""

    @property
    def name(self) -> str:
        dropping = " with drop_last" * self.batching.drop_last  # which moves the short batches to the end
        return f"{self.order.name} in buckets of {self.buckets.size} by {self.buckets.step}{dropping}"

    @property
    def is_shuffled(self) -> bool:
        return self.order.is_shuffled

    def epoch_size(self, ranks: Ranks) -> int:
        return self.order.size

    def count(self, offset: int, ranks: Ranks) -> int | None:
        if offset:
            return None  # it depends on the seed, so `draw` tells
        size, whole = self.batching.batch_size, np.bincount(self.shapes)
        if self.batching.drop_last:
            return int((whole // size).sum()) // ranks.world_size
        return math.ceil(int((-(-whole // size)).sum()) / ranks.world_size)

    def settled(self, cursor: Cursor, ranks: Ranks) -> Cursor:
        top, size = cursor.epoch * self.order.size, self.batching.batch_size
        deals = tuple(deal for deal in cursor.deals if top <= deal[0] < top + cursor.offset)
        if not deals or deals[-1][1] != size:
            deals += ((top + cursor.offset if deals else top, size),)
        return replace(cursor, deals=deals)

    def resumed(self, cursor: Cursor, saved_size: int, ranks: Ranks) -> Cursor:
        if cursor.shift or saved_size != self.order.size:
            raise foreign_state(cursor, saved_size, self.order.size)
        return cursor

    def check(self, start: Cursor, ranks: Ranks) -> None:
        """`draw` does it, once it knows what is left."""

    def draw(self, seed: int, cursor: Cursor, ranks: Ranks) -> Draw:
        size, world = self.order.size, ranks.world_size
        indices = self.order.at(seed, cursor.epoch, np.arange(size))
        row, edges = np.arange(size), np.zeros(1, np.int64)
        for place, batch_size in self.settled(cursor, ranks).deals:
            start = place - cursor.epoch * size
            row[start:], edges = self._dealt(np.sort(row[start:]), indices, batch_size)
            edges += start
        edges = self._evened(np.append(cursor.offset, edges[edges > cursor.offset]), world)

        def steps() -> Iterator[Step]:
            for first in range(0, len(edges) - 1, world):
                start, stop = edges[first + ranks.rank :][:2]
                chosen = indices[row[start:stop]]
                shape = self.buckets.shapes[self.shapes[chosen[0]] if len(chosen) else 0]
                seeds = sample_seeds(seed, cursor.epoch, row[start:stop])
                yield Step(chosen, seeds, int(edges[first + world]), shape=shape)

        return Draw(steps, length=(len(edges) - 1) // world)

    def _dealt(self, positions: Integers, indices: Integers, batch_size: int) -> tuple[Integers, Integers]:
        """The positions batch by batch, and the edges of those batches that are to be delivered."""
        by_shape = positions[np.argsort(self.shapes[indices[positions]], kind="stable")]
        counts = np.bincount(self.shapes[indices[positions]])
        within = np.arange(len(positions)) - np.repeat(np.cumsum(counts) - counts, counts)
        starts = np.flatnonzero(within % batch_size == 0)
        sizes = np.diff(starts, append=len(positions))
        is_dropped = (sizes < batch_size) & self.batching.drop_last
        batches = np.lexsort((by_shape[starts], is_dropped))
        _, places = spread(starts[batches], sizes[batches])
        return by_shape[places], np.append(0, np.cumsum(sizes[batches])[: len(batches) - is_dropped.sum()])

    def _evened(self, edges: Integers, world: int) -> Integers:
        """With as many batches for each rank."""
        if self.batching.drop_last:
            return edges[: len(edges) - (len(edges) - 1) % world]
        while lacking := (1 - len(edges)) % world:
            sizes = np.diff(edges)
            largest = np.argsort(sizes, kind="stable")[-lacking:]
            if len(halved := largest[sizes[largest] > 1]):
                edges = np.sort(np.append(edges, edges[halved] + sizes[halved] // 2))
            elif self.batching.empty_batches:  # before the last sample, so that only the last step ends it
                edges = np.insert(edges, -1, [edges[-2]] * lacking)
            else:
                raise too_few(int(edges[-1] - edges[0]), self.batching.batch_size, world)
        return edges
