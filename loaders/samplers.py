"""Schedules that take their order from a torch sampler.

A sampler that already knows its rank is followed as it is. Any other is run under the same seed on
every rank, which gives all of them one order to share out.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
import xxhash

from loaders.hashing import Integers, Purpose, root_key
from loaders.ranks import Ranks
from loaders.schedule import Batching, Cursor, Step, sample_seeds
from loaders.seeding import preserved_globals, seed_globals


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


@dataclass(frozen=True)
class Draw:
    """What a sampler gave for an epoch. It is asked once, since it may answer differently next time."""

    steps: Callable[[], Iterator[Step]]
    digest: str
    """Empty if each rank draws its own, since a state is equal on all ranks."""


@dataclass(frozen=True)
class SamplerSchedule:
    """Batches the indices that a sampler yields."""

    sampler: Iterable[int]
    batching: Batching
    seed: int

    @property
    def name(self) -> str:
        return _describe(self.sampler)

    def epoch_size(self, ranks: Ranks) -> int:
        if self.batching.steps_per_epoch:
            return self.batching.epoch_size(0, ranks.world_size)
        return _length(self.sampler) * self._stride(ranks)

    def count(self, offset: int, ranks: Ranks) -> int:
        offset -= offset % self._stride(ranks)
        return self.batching.count(self.epoch_size(ranks) - offset, ranks.world_size)

    def steps(self, cursor: Cursor, ranks: Ranks) -> Iterator[Step]:
        return self.draw(cursor, ranks).steps()

    def draw(self, cursor: Cursor, ranks: Ranks) -> Draw:
        stride = self._stride(ranks)
        # A rank-aware sampler holds every `stride`-th position of the epoch, from its rank on.
        first, sharers = (ranks.rank, Ranks()) if stride > 1 else (0, ranks)
        size = self.epoch_size(ranks) // stride
        drawn = _draw(self.sampler, self.seed, cursor.epoch, first, size, self.batching)
        indices = np.fromiter(drawn, np.int64)

        def steps() -> Iterator[Step]:
            for start, stop, end in self.batching.spans(cursor.offset // stride, size, sharers):
                seeds = sample_seeds(self.seed, cursor.epoch, np.arange(start, stop) * stride + first)
                yield Step(indices[start:stop], seeds, end * stride)

        return Draw(steps, "" if own_ranks(self.sampler) else _digest(self.sampler, [indices], cursor))

    def _stride(self, ranks: Ranks) -> int:
        return ranks.world_size if own_ranks(self.sampler) else 1


@dataclass(frozen=True)
class BatchSamplerSchedule:
    """Follows a batch sampler on every rank, as a DataLoader does. Progress counts batches."""

    sampler: Iterable[list[int]]
    batching: Batching
    seed: int

    @property
    def name(self) -> str:
        return f"batches of {_describe(self.sampler)}"

    def epoch_size(self, ranks: Ranks) -> int:
        return (self.batching.steps_per_epoch or _length(self.sampler)) * ranks.world_size

    def count(self, offset: int, ranks: Ranks) -> int:
        return max(0, self.epoch_size(ranks) // ranks.world_size - offset // ranks.world_size)

    def steps(self, cursor: Cursor, ranks: Ranks) -> Iterator[Step]:
        return self.draw(cursor, ranks).steps()

    def draw(self, cursor: Cursor, ranks: Ranks) -> Draw:
        size, world = self.count(0, ranks), ranks.world_size
        drawn = _draw(self.sampler, self.seed, cursor.epoch, ranks.rank, size, self.batching)
        batches = [np.array(batch, np.int64) for batch in drawn]

        def steps() -> Iterator[Step]:
            start = 0
            for number, batch in enumerate(batches):
                if number >= cursor.offset // world:
                    positions = np.arange(start, start + len(batch)) * world + ranks.rank
                    seeds = sample_seeds(self.seed, cursor.epoch, positions)
                    yield Step(batch, seeds, (number + 1) * world)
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


def _draw(
    sampler: Iterable[Any], seed: int, epoch: int, rank: int, count: int, batching: Batching
) -> list[Any]:
    """An epoch's `count` items, drawn with the generators seeded for that epoch."""
    key = root_key(seed, Purpose.SAMPLER, epoch, rank).item()
    with preserved_globals(), _preserved_epoch(epoch_keeper(sampler)):
        seed_globals(key)
        sampler = _with_fresh_generator(sampler, key)
        if batching.steps_per_epoch is None:
            items = list(islice(sampler, count + 1))
        else:
            items = []
            while len(items) < count and (more := list(islice(sampler, count - len(items)))):
                items += more
    if len(items) != count:
        raise ValueError(
            f"{type(sampler).__name__} yields {'more' if len(items) > count else 'fewer'} than the {count} "
            "items of an epoch: its __len__ must match what it yields."
        )
    return items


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
