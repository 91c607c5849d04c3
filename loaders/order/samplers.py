"""Schedules that take their order from a torch sampler.

A sampler that already knows its rank is followed as it is. Any other is run under the same seed on
every rank, which gives all of them one order to share out.
"""

import copy
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np
import torch
import xxhash
from torch.utils.data import SequentialSampler

from loaders.order.hashing import Integers, Purpose, root_key
from loaders.order.ranks import Ranks
from loaders.order.schedule import Cursor, Draw, Schedule, Step, sample_seeds
from loaders.order.seeding import preserved, seed_globals


def own_ranks(sampler: object) -> Ranks | None:
    """The rank that a sampler splits for by itself, as `DistributedSampler` and its kin do."""
    rank = getattr(sampler, "rank", None)
    world_size = getattr(sampler, "num_replicas", getattr(sampler, "world_size", None))
    if isinstance(rank, int) and isinstance(world_size, int):
        return Ranks(rank, world_size)
    inner = getattr(sampler, "sampler", None)
    return None if inner is None else own_ranks(inner)


def epoch_keeper(sampler: Any) -> Any:
    """The sampler, or the one inside it, that has `set_epoch`. None if there is none."""
    while sampler is not None and not hasattr(sampler, "set_epoch"):
        sampler = getattr(sampler, "sampler", None)
    return sampler


class SamplerSchedule(Schedule):
    """Batches the indices that a sampler yields."""

    @property
    def name(self) -> str:
        return _describe(self.sampler)

    @property
    def is_shuffled(self) -> bool:
        """As far as can be told of somebody else's sampler."""
        sampler = self.sampler
        return not isinstance(sampler, SequentialSampler) and bool(getattr(sampler, "shuffle", True))

    @property
    def shares_out(self) -> bool:
        return own_ranks(self.sampler) is None

    def ranks(self, rank: int | None, world_size: int | None) -> Ranks:
        return own_ranks(self.sampler) or super().ranks(rank, world_size)

    def epoch_size(self, ranks: Ranks) -> int:
        if self.batching.steps_per_epoch:
            return self.batching.epoch_size(0, ranks.world_size)
        return _length(self.sampler) * self._stride(ranks)

    def count(self, offset: int, ranks: Ranks) -> int | None:
        return super().count(offset - offset % self._stride(ranks), ranks)

    def draw(self, seed: int, cursor: Cursor, ranks: Ranks) -> Draw:
        stride = self._stride(ranks)
        # A rank-aware sampler holds every `stride`-th position of the epoch, from its rank on.
        first, sharers = (ranks.rank, Ranks()) if stride > 1 else (0, ranks)
        size = self.epoch_size(ranks) // stride
        indices = np.fromiter(self._items(seed, cursor.epoch, first, size), np.int64)

        def steps() -> Iterator[Step]:
            for start, stop, end in self.batching.spans(cursor.offset // stride, size, sharers):
                seeds = sample_seeds(seed, cursor.epoch, np.arange(start, stop) * stride + first)
                yield Step(indices[start:stop], seeds, end * stride)

        return Draw(steps, _digest(self.sampler, [indices], cursor) if self.shares_out else "")

    def _stride(self, ranks: Ranks) -> int:
        return 1 if self.shares_out else ranks.world_size

    def _items(self, seed: int, epoch: int, rank: int, count: int) -> list[Any]:
        """An epoch's `count` items. The sampler is asked once, since it may answer differently next time."""
        key = root_key(seed, Purpose.SAMPLER, epoch, rank).item()
        with preserved(), _preserved_epoch(epoch_keeper(self.sampler)):
            seed_globals(key)
            sampler = _with_fresh_generator(self.sampler, key)
            if self.batching.steps_per_epoch is None:
                items = list(islice(sampler, count + 1))
            else:
                items = []
                while len(items) < count and (more := list(islice(sampler, count - len(items)))):
                    items += more
        if len(items) != count:
            raise ValueError(
                f"{type(sampler).__name__} yields {'more' if len(items) > count else 'fewer'} than the "
                f"{count} items of an epoch: its __len__ must match what it yields."
            )
        return items


class BatchSamplerSchedule(SamplerSchedule):
    """Follows a batch sampler on every rank, as a DataLoader does. Progress counts batches."""

    shares_out = False

    @property
    def name(self) -> str:
        return f"batches of {super().name}"

    @property
    def is_one_order(self) -> bool:
        return own_ranks(self.sampler) is not None

    def epoch_size(self, ranks: Ranks) -> int:
        return (self.batching.steps_per_epoch or _length(self.sampler)) * ranks.world_size

    def count(self, offset: int, ranks: Ranks) -> int:
        return max(0, self.epoch_size(ranks) // ranks.world_size - offset // ranks.world_size)

    def draw(self, seed: int, cursor: Cursor, ranks: Ranks) -> Draw:
        size, world = self.count(0, ranks), ranks.world_size
        batches = [np.array(batch, np.int64) for batch in self._items(seed, cursor.epoch, ranks.rank, size)]

        def steps() -> Iterator[Step]:
            start = 0
            for number, batch in enumerate(batches):
                if number >= cursor.offset // world:
                    positions = np.arange(start, start + len(batch)) * world + ranks.rank
                    yield Step(batch, sample_seeds(seed, cursor.epoch, positions), (number + 1) * world)
                start += len(batch)

        per_rank = world > 1 or own_ranks(self.sampler)
        return Draw(steps, "" if per_rank else _digest(self.sampler, batches, cursor))


def _describe(sampler: object) -> str:
    """Its class. A rank-aware sampler has no digest, so the settings that fix its order are added."""
    name = type(sampler).__name__
    if own_ranks(sampler) is None:
        return name
    parts = [
        f"{key}={value}" for key in ("seed", "shuffle") if _is_whole(value := getattr(sampler, key, None))
    ]
    if (inner := getattr(sampler, "sampler", None)) is not None:
        parts.append(_describe(inner))
    return f"{name}({', '.join(parts)})" if parts else name


def _is_whole(value: object) -> bool:
    return isinstance(value, int | np.integer)


def _digest(sampler: object, parts: list[Integers], cursor: Cursor) -> str:
    """A digest of an epoch's indices, or `ValueError` if the cursor was saved within other ones."""
    digest = xxhash.xxh3_64()
    for part in parts:
        digest.update(np.append(part, len(part)).astype("<i8", copy=False).tobytes())
    if cursor.drawn not in ("", digest.hexdigest()):
        raise ValueError(
            f"{type(sampler).__name__} gives other indices for epoch {cursor.epoch} than when the loader "
            "state was saved, so resuming would lose samples: build the sampler as it was, seeded by the "
            "global generators or by set_epoch, or call set_epoch to go on with the next epoch."
        )
    return digest.hexdigest()


def _length(sampler: object) -> int:
    if not isinstance(sampler, Sized):
        raise TypeError(f"{type(sampler).__name__} has no length: pass steps_per_epoch with it.")
    return len(sampler)


@contextmanager
def _preserved_epoch(sampler: Any) -> Iterator[None]:
    """Some samplers count an epoch whenever they are drawn, which would look like a call of `set_epoch`."""
    epoch = getattr(sampler, "epoch", None)
    try:
        yield
    finally:
        if _is_whole(epoch) and sampler.epoch != epoch:
            sampler.set_epoch(epoch)


def _with_fresh_generator(sampler: Any, key: int) -> Any:
    """A sampler's own generator remembers earlier epochs, which a resumed run has not drawn."""
    generator, inner = getattr(sampler, "generator", None), getattr(sampler, "sampler", None)
    if isinstance(generator, torch.Generator):
        sampler = copy.copy(sampler)
        sampler.generator = torch.Generator().manual_seed(key)
    elif inner is not None and (fresh := _with_fresh_generator(inner, key)) is not inner:
        sampler = copy.copy(sampler)
        sampler.sampler = fresh
    return sampler
