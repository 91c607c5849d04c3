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

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from loaders.order.hashing import Integers, Keys, Purpose, derive, root_key
from loaders.order.ranks import Ranks, find_ranks


@dataclass(frozen=True)
class Cursor:
    """A place in training. `shift` is nonzero only once `steps_per_epoch` epochs changed length."""

    epoch: int = 0
    offset: int = 0
    shift: int = 0
    deals: tuple[tuple[int, int], ...] = ()
    """Where in this pass the number of ranks changed (in blocks), or the batch size (in buckets)."""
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
    windows: tuple[Integers, ...] = field(default=(), kw_only=True)
    """When reading in blocks: the runs of indices that begin in this step, each to be fetched whole."""
    fetched: Mapping[tuple[int, str], bytes] = field(default_factory=dict, kw_only=True)
    """The samples' bytes, if they were read ahead."""
    shape: tuple[int, int] | None = field(default=None, kw_only=True)
    """With buckets: the height and the width that the images are to have."""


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


@dataclass(frozen=True)
class Draw:
    """The rest of an epoch, for one rank."""

    steps: Callable[[], Iterator[Step]]
    """Changes nothing: the DataLoader asks twice, and runs ahead."""
    digest: str = ""
    """Of a sampler's indices. Empty if each rank draws its own, since a state is equal on all ranks."""
    length: int | None = None
    """The number of steps, if `Schedule.count` cannot tell."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Schedule(ABC):
    """Where a loader's steps come from. By default, all ranks share out one row of samples."""

    batching: Batching
    sampler: Any = None
    """The user's, if the order is taken from one."""
    lanes: int | None = None
    """The number of workers, if the order depends on it."""

    @property
    @abstractmethod
    def name(self) -> str:
        """Stands in saved states, so it never changes."""

    @property
    @abstractmethod
    def is_shuffled(self) -> bool: ...

    @abstractmethod
    def epoch_size(self, ranks: Ranks) -> int:
        """Positions in an epoch, over all ranks."""

    @abstractmethod
    def draw(self, seed: int, cursor: Cursor, ranks: Ranks) -> Draw:
        """This rank's steps from the cursor on."""

    @property
    def shares_out(self) -> bool:
        """Whether it is the loader that gives each rank its part."""
        return True

    @property
    def is_one_order(self) -> bool:
        """Whether the ranks take parts of one order, and so have to be in the same epoch."""
        return True

    def ranks(self, rank: int | None, world_size: int | None) -> Ranks:
        """The ranks that follow it, given the loader's arguments."""
        return find_ranks(rank, world_size)

    def count(self, offset: int, ranks: Ranks) -> int | None:
        """The steps left in an epoch after `offset` positions, if that is known."""
        return self.batching.count(self.epoch_size(ranks) - offset, ranks.world_size)

    def share(self, ranks: Ranks) -> int | None:
        """This rank's samples in an epoch, if that is known without drawing it."""
        return None

    def listed(self, seed: int, cursor: Cursor, ranks: Ranks) -> Iterator[Step]:
        """The steps, for a caller who wants their indices into the dataset."""
        return self.draw(seed, cursor, ranks).steps()

    def settled(self, cursor: Cursor, ranks: Ranks) -> Cursor:
        """The cursor with all that other ranks would need to go on from it."""
        return cursor

    def resumed(self, cursor: Cursor, saved_size: int, ranks: Ranks) -> Cursor:
        """A cursor that was saved in epochs of `saved_size`, for these ranks; or `ValueError`."""
        size = self.epoch_size(ranks)
        if not self.batching.steps_per_epoch:
            if cursor.shift:
                raise foreign_state(cursor, saved_size, size)
        elif cursor.offset and saved_size != size:
            raise ValueError(
                f"The loader state was saved within an epoch of {saved_size:,} positions where this loader "
                f"has {size:,}: keep steps_per_epoch, the batch size and the world size, "
                "or call set_epoch to go on without the state."
            )
        return cursor

    def check(self, start: Cursor, ranks: Ranks) -> None:
        """Stop every rank before the first step, if the epoch would go wrong in a later one."""
        left, batching = self.epoch_size(ranks) - start.offset, self.batching
        is_short = 0 < left < batching.count(left, ranks.world_size) * ranks.world_size
        if is_short and self.shares_out and not batching.empty_batches:
            raise too_few(left, batching.batch_size, ranks.world_size)


def too_few(samples: int, batch_size: int, world_size: int) -> ValueError:
    return ValueError(
        f"{samples:,} samples in batches of {batch_size} leave some of {world_size} ranks an empty batch, "
        "whose mean loss is NaN: pass drop_last=True, or empty_batches=True and sum the losses."
    )


def foreign_state(cursor: Cursor, saved_size: int, size: int) -> ValueError:
    return ValueError(
        f"The loader state has epoch_size {saved_size:,} and shift {cursor.shift:,}, which this "
        f"loader of {size:,} samples cannot have saved: call set_epoch to go on without the state."
    )


def sample_seeds(seed: int, lap: int, positions: Integers) -> Keys:
    return derive(root_key(seed, Purpose.SAMPLE, lap), positions)
