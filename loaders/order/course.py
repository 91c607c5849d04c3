"""The course that a `ShardLoader` takes through its data: this rank's steps, and how far it has come.

Nothing here reads a sample. The loader asks for an epoch's steps, has its workers build them, and
reports each one as it hands it over.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch

from loaders.order import state
from loaders.order.hashing import Purpose, root_key
from loaders.order.orders import without_weights
from loaders.order.peers import Peers
from loaders.order.progress import Pass, Progress
from loaders.order.ranks import Ranks, find_ranks
from loaders.order.schedule import Cursor, Schedule, Step
from loaders.order.seeds import Seed
from prep.format import TRAIN


class Samples(NamedTuple):
    """All that a course knows of the data."""

    identity: str
    """Equal for the same samples in the same order, wherever they are stored."""
    split: str
    alias: str | None = None
    """What a saved state may hold in place of the identity."""


@dataclass(frozen=True)
class Leg:
    """What one iterator has to do: the rest of an epoch."""

    own: Pass
    start: Cursor
    ranks: Ranks
    seed: int
    length: int | None
    steps: Callable[[], Iterator[Step]]

    @property
    def worker_seed(self) -> int:
        return int(root_key(self.seed, Purpose.WORKER, self.start.epoch, self.ranks.rank).item())


class Course:
    """A schedule, the rank that follows it, its seed and its progress. The arguments are the loader's."""

    def __init__(
        self,
        samples: Samples,
        schedule: Schedule,
        rank: int | None,
        world_size: int | None,
        seed: int | None,
        generator: torch.Generator | None,
    ) -> None:
        self.samples, self.schedule, self.progress = samples, schedule, Progress(schedule.sampler)
        self._rank, self._world_size = rank, world_size
        if None not in (rank, world_size):
            self.ranks()  # refuses a wrong pair now
        is_alone = (world_size or find_ranks().world_size) == 1
        self.seed = Seed(seed, generator, (samples.identity, schedule.name), is_alone=is_alone)
        self._peers = Peers(f"{samples.split} {'shuffled' if self._is_shuffled else 'in order'}")

    @property
    def _is_shuffled(self) -> bool:
        return self.schedule.is_shuffled

    @property
    def _evaluates(self) -> bool:
        return not self._is_shuffled and self.samples.split != TRAIN

    def ranks(self) -> Ranks:
        """Looked up at each use, since trainers often form their group after the loader is built."""
        return self.schedule.ranks(self._rank, self._world_size)

    def length(self) -> int:
        steps = self.schedule.count(0, self.ranks())
        if steps is None:
            raise TypeError("Shards without an index have no known length: pass steps_per_epoch.")
        return steps

    def listed(self) -> Iterator[Step]:
        """The steps of the current epoch, from its top."""
        ranks = self.ranks()
        return self.schedule.listed(self.seed.use(ranks), replace(self.progress.cursor, offset=0), ranks)

    def begin(self, made: int) -> Leg:
        """The work of an iterator that was made at that tick."""
        ranks, schedule = self.ranks(), self.schedule
        own = self.progress.begin(ranks, made)
        try:
            seed, start = self.seed.begin(ranks, own, made), schedule.settled(own.origin, ranks)
            schedule.check(start, ranks)
            with self.progress.sampler_at(start.epoch):
                draw = schedule.draw(seed, start, ranks)
        except BaseException:
            self.progress.close(own)
            raise
        length = schedule.count(start.offset, ranks) if draw.length is None else draw.length
        return Leg(own, replace(start, drawn=draw.digest), ranks, seed, length, draw.steps)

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
        if self.schedule.shares_out and self._rank is None:
            self._peers.refuse_lone_pass(leg.ranks)

    def save(self) -> dict[str, Any]:
        ranks, schedule = self.ranks(), self.schedule
        cursor = schedule.settled(self.progress.report(), ranks)
        run = {"dataset": self.samples.identity, "seed": self.seed.use(ranks), "order": schedule.name}
        return state.save(run, cursor, schedule.epoch_size(ranks), _readers(schedule, ranks))

    def restore(self, saved: Mapping[str, Any], *, any_workers: bool) -> None:
        """Go to a saved position. With `any_workers`, an order that depends on them takes those it had."""
        state.check_form(saved)
        ranks, schedule = self.ranks(), self.schedule
        if schedule.lanes and any_workers and "readers" in saved:
            schedule = replace(schedule, lanes=saved["readers"][1])
        identity = saved["dataset"] if saved["dataset"] == self.samples.alias else self.samples.identity
        seed = saved["seed"] if self.seed.given is None else self.seed.given
        # Weights may change between epochs, so there they need not be those of the state.
        is_alike = not saved["offset"] and without_weights(saved["order"]) == without_weights(schedule.name)
        run = {"dataset": identity, "seed": seed, "order": saved["order"] if is_alike else schedule.name}
        cursor = state.restore(saved, run, _readers(schedule, ranks))
        cursor = schedule.resumed(cursor, saved["epoch_size"], ranks)
        self.schedule = schedule
        self.seed.adopt(seed, ranks)
        self.progress.resume_at(cursor)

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
        if self.schedule.shares_out:
            self._peers.join(leg.ranks)
        if not self._evaluates:
            self._compare_orders(leg, f"epoch {leg.start.epoch}")

    def _end(self, leg: Leg) -> None:
        """A pass is whole. Short of that, one rank may have been looking at held-out samples alone."""
        if self._evaluates:
            self._compare_orders(leg, "end")
        elif self.schedule.is_one_order and self._is_shuffled and leg.own.host is None:
            self._peers.compare(leg.ranks, f"end {self.progress.milestone}", {"epoch": leg.start.epoch})

    def _compare_orders(self, leg: Leg, occasion: str) -> None:
        if self.schedule.shares_out:
            facts = {
                "dataset": self.samples.identity,
                "seed": leg.seed if self._is_shuffled else None,
                "batch_size": self.schedule.batching.batch_size,
                "num_workers": self.schedule.lanes,
                "indices": leg.start.drawn,
            }
            self._peers.compare(leg.ranks, occasion, facts)


def _readers(schedule: Schedule, ranks: Ranks) -> list[int] | None:
    return [ranks.world_size, schedule.lanes, schedule.batching.batch_size] if schedule.lanes else None
