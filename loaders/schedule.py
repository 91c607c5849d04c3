"""Cutting an epoch into steps and sharing each step among the ranks.

A step takes the next `batch_size * world_size` positions and each rank a slice. The tail is spread
without padding. When it is shorter than the world size it borrows from the step before, so that all
ranks take the same number of steps and none of them is empty. Thirteen samples, batches of two:

            step 0   step 1   step 2
    rank 0   0 1      6 7       10
    rank 1   2 3      8         11
    rank 2   4 5      9         12

Progress is the number of positions consumed, which means the same for any batch or world size.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from loaders.hashing import Integers, Keys, Purpose, derive, root_key
from loaders.order import Order
from loaders.ranks import Ranks

_LOOKUP = 4096  # positions to look up together, so that small batches share NumPy's overhead


@dataclass(frozen=True)
class Cursor:
    """A place in training. `shift` is nonzero only once `steps_per_epoch` epochs changed length."""

    epoch: int = 0
    offset: int = 0
    shift: int = 0
    deals: tuple[tuple[int, int], ...] = ()
    """When reading in blocks: each place in this pass from which there was a new number of ranks."""
    drawn: str = ""
    """A digest of the indices that the user's sampler gave for this epoch, if all ranks share them."""


class Span(NamedTuple):
    """One rank's positions in a step, and the offset that all ranks have reached after it."""

    start: int
    stop: int
    end: int


@dataclass(frozen=True)
class Step:
    """One rank's work for one step. It carries its seeds, so workers need no state."""

    indices: Integers
    seeds: Keys
    end: int
    fetched: Mapping[tuple[int, str], bytes] = field(default_factory=dict, kw_only=True)
    """The samples' bytes, if they were read ahead."""


@dataclass(frozen=True)
class Batching:
    batch_size: int
    drop_last: bool
    steps_per_epoch: int | None
    empty_batches: bool = False
    """Whether a rank may be left without a sample in a step."""

    def count(self, samples: int, world_size: int) -> int:
        """The steps that it takes to deliver this many samples."""
        full, tail = divmod(max(samples, 0), self.batch_size * world_size)
        return full + bool(tail and not self.drop_last)

    def epoch_size(self, samples: int, world_size: int) -> int:
        if self.steps_per_epoch is None:
            return samples
        return self.steps_per_epoch * self.batch_size * world_size

    def leaves_a_rank_empty(self, samples: int, world_size: int) -> bool:
        return 0 < samples < self.count(samples, world_size) * world_size

    def share(self, size: int, ranks: Ranks) -> int:
        """How many samples of an epoch this rank gets. Only the last two steps can be short."""
        full = max(0, self.count(size, ranks.world_size) - 2)
        last = self.spans(full * self.batch_size * ranks.world_size, size, ranks)
        return full * self.batch_size + sum(span.stop - span.start for span in last)

    def spans(self, offset: int, size: int, ranks: Ranks) -> Iterator[Span]:
        """This rank's part of every step from `offset` to the end of an epoch of `size`."""
        world = ranks.world_size
        for _ in range(self.count(size - offset, world)):
            end = min(offset + self.batch_size * world, size)
            if not self.drop_last and 0 < size - end < world and size - offset >= 2 * world:
                end = size - world
            share, extra = divmod(end - offset, world)
            start = offset + ranks.rank * share + min(ranks.rank, extra)
            yield Span(start, start + share + (ranks.rank < extra), end)
            offset = end


class Schedule(Protocol):
    """Where a loader's steps come from."""

    @property
    def seed(self) -> int: ...

    @property
    def name(self) -> str:
        """Stands in saved states."""

    def epoch_size(self, ranks: Ranks) -> int:
        """Positions in an epoch, over all ranks."""

    def count(self, offset: int, ranks: Ranks) -> int | None:
        """The steps left in an epoch after `offset` positions, if that is known."""

    def steps(self, cursor: Cursor, ranks: Ranks) -> Iterator[Step]:
        """Those steps. Must change nothing: the DataLoader asks twice, and runs ahead."""


def sample_seeds(seed: int, lap: int, positions: Integers) -> Keys:
    return derive(root_key(seed, Purpose.SAMPLE, lap), positions)


@dataclass(frozen=True)
class OrderSchedule:
    """Steps along one of the built-in orders.

    Epochs lie end to end on the order's endless sequence of passes. So with `steps_per_epoch` a
    short epoch starts where the last one stopped, and a long one runs on into the next pass.
    """

    order: Order
    batching: Batching
    seed: int

    @property
    def name(self) -> str:
        return self.order.name + (", continuous" if self.batching.steps_per_epoch else "")

    def epoch_size(self, ranks: Ranks) -> int:
        return self.batching.epoch_size(self.order.size, ranks.world_size)

    def count(self, offset: int, ranks: Ranks) -> int:
        return self.batching.count(self.epoch_size(ranks) - offset, ranks.world_size)

    def steps(self, cursor: Cursor, ranks: Ranks) -> Iterator[Step]:
        size = self.epoch_size(ranks)
        origin = max(0, cursor.epoch * size + cursor.shift + cursor.offset) - cursor.offset
        spans = self.batching.spans(cursor.offset, size, ranks)
        while chunk := list(islice(spans, _LOOKUP // self.batching.batch_size + 1)):
            places = np.concatenate([np.arange(span.start, span.stop) for span in chunk])
            indices, seeds = self._look_up(origin + places)
            start = 0
            for span in chunk:
                stop = start + span.stop - span.start
                yield Step(indices[start:stop], seeds[start:stop], span.end)
                start = stop

    def _look_up(self, places: Integers) -> tuple[Integers, Keys]:
        laps, positions = np.divmod(places, self.order.size)
        indices, seeds = np.empty(len(places), np.int64), np.empty(len(places), np.uint64)
        for lap in np.unique(laps).tolist():
            here = laps == lap
            indices[here] = self.order.at(lap, positions[here])
            seeds[here] = sample_seeds(self.seed, lap, positions[here])
        return indices, seeds
