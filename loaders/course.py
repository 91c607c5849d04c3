"""The course that a `ShardLoader` takes through its data: this rank's steps, and how far it has come.

Nothing here reads a sample. The loader asks for an epoch's steps, has its workers build them, and
moves `progress` on as it hands them over.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from loaders import state
from loaders.blocks import BlockSchedule
from loaders.facades import BatchesFacade, SamplerFacade
from loaders.hashing import Purpose, root_key
from loaders.planning import epoch_steps, is_leftover, refitted
from loaders.progress import Progress
from loaders.ranks import Ranks, find_ranks
from loaders.samplers import own_ranks
from loaders.schedule import Batching, Cursor, OrderSchedule, Schedule, Step
from loaders.stream import ShardStream, StreamSchedule
from loaders.views import View


@dataclass(frozen=True)
class Leg:
    """What one iterator has to do: the rest of an epoch."""

    ticket: int
    length: int | None
    worker_seed: int
    planned: Callable[[], Iterator[Step]]
    sizes: deque[int]
    """The samples in each step that has gone to the workers, since a collated batch does not tell."""

    def steps(self) -> Iterator[Step]:
        self.sizes.clear()
        for step in self.planned():
            self.sizes.append(len(step.indices))
            yield step


class Course:
    """A schedule, the rank that follows it and its progress.

    Args:
        sampler: The user's sampler or batch sampler, if any.
        given_ranks: The `rank` and `world_size` arguments.
    """

    def __init__(
        self,
        source: View | ShardStream,
        schedule: Schedule,
        batching: Batching,
        seed: int,
        sampler: Any,
        given_ranks: tuple[int | None, int | None],
    ) -> None:
        self.schedule, self.batching, self.seed = schedule, batching, seed
        self.progress = Progress(sampler)
        self._source, self._given_ranks, self._own_ranks = source, given_ranks, own_ranks(sampler)
        if None not in given_ranks:
            self.ranks()  # refuses a wrong pair now

    @cached_property
    def run(self) -> state.Run:
        return state.Run(self._source.identity, self.seed, self.schedule.name)

    def ranks(self) -> Ranks:
        """Looked up at each use, since trainers often form their group after the loader is built."""
        if self._own_ranks is not None:
            return self._own_ranks
        ranks = find_ranks(*self._given_ranks)
        automatic = self._given_ranks == (None, None) and self.schedule.name.split(" in ")[0] == "sequential"
        if automatic and isinstance(self._source, View) and is_leftover(self._source, ranks):
            return Ranks()
        return ranks

    def length(self) -> int:
        steps = self.schedule.count(0, self.ranks())
        if steps is None:
            raise TypeError("Shards without an index have no known length: pass steps_per_epoch.")
        return steps

    def begin(self) -> Leg:
        ticket = self.progress.begin()
        ranks, cursor = self.ranks(), self._cursor()
        steps, drawn = epoch_steps(self.schedule, cursor, ranks)
        self.progress.record(cursor.deals, drawn)
        seed = root_key(self.seed, Purpose.WORKER, cursor.epoch, ranks.rank).item()
        return Leg(ticket, self.schedule.count(cursor.offset, ranks), seed, steps, deque())

    def save(self) -> dict[str, Any]:
        ranks, cursor = self.ranks(), self._cursor()
        return state.save(self.run, cursor, self.schedule.epoch_size(ranks), self._readers(ranks))

    def restore(self, saved: Mapping[str, Any]) -> None:
        ranks = self.ranks()
        cursor, size = state.restore(saved, self.run, self._readers(ranks))
        if self.batching.steps_per_epoch:
            cursor = refitted(self.schedule, cursor, size, ranks)
        self.progress.resume_at(cursor)

    def facade(self, set_epoch: Callable[[int], None]) -> BatchesFacade:
        sampler = SamplerFacade(self._planned_steps, self._share, set_epoch)
        return BatchesFacade(sampler, self.length, self.batching.batch_size, self.batching.drop_last)

    def _cursor(self) -> Cursor:
        cursor, schedule = self.progress.cursor, self.schedule
        return schedule.dealt(cursor, self.ranks()) if isinstance(schedule, BlockSchedule) else cursor

    def _readers(self, ranks: Ranks) -> list[int] | None:
        if isinstance(self.schedule, StreamSchedule):
            return [ranks.world_size, self.schedule.lanes, self.batching.batch_size]
        return None

    def _planned_steps(self) -> Iterator[Step]:
        if isinstance(self.schedule, StreamSchedule):
            raise TypeError("Shards without an index have no sample indices.")
        return self.schedule.steps(replace(self.progress.cursor, offset=0), self.ranks())

    def _share(self) -> int:
        if isinstance(self.schedule, OrderSchedule):
            return self.batching.share(self.schedule.epoch_size(self.ranks()), self.ranks())
        return sum(len(step.indices) for step in self._planned_steps())
