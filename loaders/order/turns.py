"""The schedule for shards without an index. Every worker of every rank is a reader, and they take turns."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from loaders.order.hashing import Purpose, derive, root_key
from loaders.order.ranks import Ranks, group_store
from loaders.order.schedule import Cursor, Draw, Schedule, Step


class Share(NamedTuple):
    """One reader's part of an epoch."""

    seed: int
    epoch: int
    reader: int
    readers: int


@dataclass(frozen=True)
class Turn(Step):
    """Its `indices` are places in the share."""

    share: Share


@dataclass(frozen=True, eq=False, kw_only=True)
class TurnSchedule(Schedule):
    """Gives the workers turns until all have run dry. Progress counts turns."""

    lanes: int
    shuffle: bool
    is_train: bool

    @property
    def name(self) -> str:
        return "shuffled stream" if self.shuffle else "sequential stream"

    @property
    def is_shuffled(self) -> bool:
        return self.shuffle

    def epoch_size(self, ranks: Ranks) -> int:
        return self.batching.steps_per_epoch or 0

    def count(self, offset: int, ranks: Ranks) -> int | None:
        steps = self.batching.steps_per_epoch
        return None if steps is None else max(0, steps - offset)

    def draw(self, seed: int, cursor: Cursor, ranks: Ranks) -> Draw:
        size, world = self.batching.batch_size, ranks.world_size

        def steps() -> Iterator[Step]:
            for number in islice(count(cursor.offset), self.count(cursor.offset, ranks)):
                turn, lane = divmod(number, self.lanes)
                reader, places = lane * world + ranks.rank, turn * size + np.arange(size)
                seeds = derive(root_key(seed, Purpose.SAMPLE, cursor.epoch, reader), places)
                yield Turn(places, seeds, number + 1, Share(seed, cursor.epoch, reader, self.lanes * world))

        return Draw(steps)

    def listed(self, seed: int, cursor: Cursor, ranks: Ranks) -> Iterator[Step]:
        raise TypeError("Shards without an index have no sample indices.")

    def check(self, start: Cursor, ranks: Ranks) -> None:
        trains = self.is_train and self.shuffle and ranks.world_size > 1
        if trains and self.batching.steps_per_epoch is None and group_store(ranks) is not None:
            raise ValueError(
                "Ranks get different numbers of batches from shards without an index, which hangs "
                "distributed training: pass steps_per_epoch, or pass the shards through `prep run`."
            )
