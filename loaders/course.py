"""The course that a `ShardLoader` takes through its data: this rank's steps, and how far it has come.

Nothing here reads a sample. The loader asks for an epoch's steps, has its workers build them, and
reports each one as it hands it over.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from loaders import state
from loaders.blocks import BlockSchedule
from loaders.facades import BatchesFacade, SamplerFacade
from loaders.hashing import Purpose, root_key
from loaders.peers import Peers, refuse_own_share
from loaders.planning import (
    epoch_steps,
    is_leftover,
    is_shuffled,
    refitted,
    refuse_uneven_steps,
    reseeded,
)
from loaders.progress import Pass, Progress
from loaders.ranks import Ranks, find_ranks
from loaders.samplers import BatchSamplerSchedule, own_ranks
from loaders.schedule import Batching, Cursor, OrderSchedule, Schedule, Step
from loaders.seeds import Seed
from loaders.stream import ShardStream, StreamSchedule
from loaders.views import View


@dataclass(frozen=True)
class Leg:
    """What one iterator has to do: the rest of an epoch."""

    own: Pass
    start: Cursor
    ranks: Ranks
    seed: int
    length: int | None
    planned: Callable[[], Iterator[Step]]
    sizes: deque[int]
    """The samples in each step that has gone to the workers, since a collated batch does not tell."""

    @property
    def worker_seed(self) -> int:
        return int(root_key(self.seed, Purpose.WORKER, self.start.epoch, self.ranks.rank).item())

    def steps(self) -> Iterator[Step]:
        self.sizes.clear()
        for step in self.planned():
            self.sizes.append(len(step.indices))
            yield step


class Course:
    """A schedule, the rank that follows it, its seed and its progress.

    Args:
        sampler: The user's sampler or batch sampler, if any.
        given_ranks: The `rank` and `world_size` arguments.
    """

    def __init__(
        self,
        source: View | ShardStream,
        schedule: Schedule,
        batching: Batching,
        sampler: Any,
        given_ranks: tuple[int | None, int | None],
        seed: int | None,
        generator: torch.Generator | None,
    ) -> None:
        self.schedule, self.batching, self.identity = schedule, batching, source.identity
        self.progress = Progress(sampler)
        self._source, self._given_ranks, self._own_ranks = source, given_ranks, own_ranks(sampler)
        if None not in given_ranks:
            self.ranks()  # refuses a wrong pair now
        is_alone = (given_ranks[1] or find_ranks().world_size) == 1
        self.seed = Seed(seed, generator, (self.identity, schedule.name), is_alone=is_alone)
        self._shares_out = self._own_ranks is None and not isinstance(schedule, BatchSamplerSchedule)
        self._is_shuffled = is_shuffled(schedule)
        self._evaluates = not self._is_shuffled and source.split != "train"
        self._peers = Peers(f"{source.split} {'shuffled' if self._is_shuffled else 'in order'}")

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

    def begin(self, made: int) -> Leg:
        """The work of an iterator that was made at that tick."""
        ranks = self.ranks()
        if isinstance(self._source, View) and isinstance(self.schedule, OrderSchedule):
            refuse_own_share(self._source, ranks)
        own = self.progress.begin(ranks, made)
        try:
            seed = self.seed.begin(ranks, own, made)
            schedule, start = self._schedule_for(seed), self._dealt(own.origin)
            refuse_uneven_steps(self._source, schedule, self.batching, start, ranks)
            with self.progress.sampler_at(start.epoch):
                steps, drawn = epoch_steps(schedule, start, ranks)
        except BaseException:
            self.progress.close(own)
            raise
        length = schedule.count(start.offset, ranks)
        return Leg(own, replace(start, drawn=drawn), ranks, seed, length, steps, deque())

    def advance(self, leg: Leg, offset: int, *, is_last: bool = False) -> None:
        """Count a batch that is about to be handed over."""
        if leg.own.taken == 1:
            self._train(leg)
        self.progress.advance(leg.own, replace(leg.start, offset=offset), is_last=is_last)
        if is_last and not leg.own.is_peek:
            self._end(leg)

    def exhaust(self, leg: Leg) -> None:
        """The caller has asked for more than the epoch holds."""
        if leg.own.taken <= 1:
            self._train(leg)
        self.progress.exhaust(leg.own)
        if leg.own.taken <= 1 or leg.length is None:
            self._end(leg)
        if self._shares_out and self._given_ranks[0] is None:
            self._peers.refuse_lone_pass(leg.ranks)

    def save(self) -> dict[str, Any]:
        ranks, cursor = self.ranks(), self._dealt(self.progress.report())
        run = state.Run(self.identity, self.seed.use(ranks), self.schedule.name)
        return state.save(run, cursor, self.schedule.epoch_size(ranks), self._readers(self.schedule))

    def restore(self, saved: Mapping[str, Any], *, any_workers: bool) -> None:
        """Go to a saved position. With `any_workers`, a stream takes as many as it had."""
        state.check_form(saved)
        ranks, schedule = self.ranks(), self.schedule
        if isinstance(schedule, StreamSchedule) and any_workers and "readers" in saved:
            schedule = replace(schedule, lanes=saved["readers"][1])
        is_signed = isinstance(self._source, ShardStream) and saved["dataset"] == self._source.signed_identity
        seed = saved["seed"] if self.seed.given is None else self.seed.given
        run = state.Run(saved["dataset"] if is_signed else self.identity, seed, schedule.name)
        cursor = state.restore(saved, run, self._readers(schedule))
        cursor = refitted(schedule, self.batching, cursor, saved["epoch_size"], ranks)
        self.schedule = schedule
        self.seed.adopt(seed, ranks)
        self.progress.resume_at(cursor)

    def facade(self, set_epoch: Callable[[int], None]) -> BatchesFacade:
        sampler = SamplerFacade(self._planned_steps, self._share, set_epoch)
        return BatchesFacade(sampler, self.length, self.batching.batch_size, self.batching.drop_last)

    def _train(self, leg: Leg) -> None:
        """A pass has turned out to be more than a peek, so in training all ranks must be making it."""
        if self._is_shuffled and leg.own.echoes_host:
            raise ValueError(
                "Two iterators of one ShardLoader give the same batches, as the first was taken for a peek: "
                "call iter() for both before either begins, or build a loader for each."
            )
        if not self.seed.train(leg.seed, leg.ranks) and self._is_shuffled:
            raise ValueError(
                "Two loaders of one dataset that begin together on several ranks would give the same "
                "batches: give each its own seed=."
            )
        if self._shares_out:
            self._peers.join(leg.ranks)
        if not self._evaluates:
            self._compare_orders(leg, f"epoch {leg.start.epoch}")

    def _end(self, leg: Leg) -> None:
        """A pass is whole. Short of that, one rank may have been looking at held-out samples alone."""
        is_one_order = self._shares_out or self._own_ranks is not None
        if self._evaluates:
            self._compare_orders(leg, "end")
        elif is_one_order and self._is_shuffled and leg.own.host is None:
            self._peers.compare(leg.ranks, f"end {self.progress.milestone}", {"epoch": leg.start.epoch})

    def _compare_orders(self, leg: Leg, occasion: str) -> None:
        if self._shares_out:
            facts = {
                "dataset": self.identity,
                "seed": leg.seed if self._is_shuffled else None,
                "batch_size": self.batching.batch_size,
                "num_workers": getattr(self.schedule, "lanes", None),
                "indices": leg.start.drawn,
            }
            self._peers.compare(leg.ranks, occasion, facts)

    def _schedule_for(self, seed: int) -> Schedule:
        self.schedule = reseeded(self.schedule, seed)
        return self.schedule

    def _dealt(self, cursor: Cursor) -> Cursor:
        schedule = self.schedule
        return schedule.dealt(cursor, self.ranks()) if isinstance(schedule, BlockSchedule) else cursor

    def _readers(self, schedule: Schedule) -> list[int] | None:
        if isinstance(schedule, StreamSchedule):
            return [self.ranks().world_size, schedule.lanes, self.batching.batch_size]
        return None

    def _planned_steps(self) -> Iterator[Step]:
        if isinstance(self.schedule, StreamSchedule):
            raise TypeError("Shards without an index have no sample indices.")
        ranks = self.ranks()
        return self._schedule_for(self.seed.use(ranks)).steps(replace(self.progress.cursor, offset=0), ranks)

    def _share(self) -> int:
        if isinstance(self.schedule, OrderSchedule):
            return self.batching.share(self.schedule.epoch_size(self.ranks()), self.ranks())
        return sum(len(step.indices) for step in self._planned_steps())
