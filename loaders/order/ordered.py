"""The schedule that steps along one of the built-in orders.

Epochs lie end to end on the order's endless sequence of passes. So with `steps_per_epoch` a short epoch
starts where the last one stopped, and a long one runs on into the next pass.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from loaders.order.hashing import Integers, Keys
from loaders.order.orders import Order
from loaders.order.peers import OWN_SHARE
from loaders.order.ranks import Ranks, group_store
from loaders.order.schedule import Cursor, Draw, Schedule, Step, foreign_state, sample_seeds

_LOOKUP = 4096  # positions to look up together, so that small batches share NumPy's overhead


class Selection(NamedTuple):
    """What a `Subset` takes of its dataset, which tells of scripts that split by rank themselves."""

    indices: Integers
    among: int
    """The size of the innermost dataset, which the indices are of."""
    parent: int
    """The size of what the outermost `Subset` was taken from."""

    def is_leftover(self, ranks: Ranks) -> bool:
        """Whether this is the end of a dataset that `DistributedSampler(drop_last=True)` leaves out."""
        end = np.arange(self.among - self.among % ranks.world_size, self.among)
        return len(end) > 0 and np.array_equal(self.indices, end)

    def may_be_share(self, ranks: Ranks) -> bool:
        """The start of a dataset is no share of a later rank, and rank 0 leaves the matter to those."""
        size, world = len(self.indices), ranks.world_size
        has_the_size = abs(size * world - self.parent) < world
        return ranks.rank > 0 and has_the_size and not np.array_equal(self.indices, np.arange(size))


@dataclass(frozen=True, eq=False, kw_only=True)
class OrderSchedule(Schedule):
    order: Order
    subset: Selection | None = None

    @property
    def name(self) -> str:
        return self.order.name + (", continuous" if self.batching.steps_per_epoch else "")

    @property
    def is_shuffled(self) -> bool:
        return self.order.is_shuffled

    def epoch_size(self, ranks: Ranks) -> int:
        return self.batching.epoch_size(self.order.size, ranks.world_size)

    def draw(self, seed: int, cursor: Cursor, ranks: Ranks) -> Draw:
        return Draw(partial(self._steps, seed, cursor, ranks))

    def ranks(self, rank: int | None, world_size: int | None) -> Ranks:
        """The classic ImageNet script has every rank evaluate the leftover whole, after summing the rest."""
        ranks = super().ranks(rank, world_size)
        is_plain = (rank, world_size, self.batching.steps_per_epoch) == (None,) * 3 and not self.is_shuffled
        return Ranks() if is_plain and self.subset and self.subset.is_leftover(ranks) else ranks

    def share(self, ranks: Ranks) -> int:
        return self.batching.share(self.epoch_size(ranks), ranks)

    def resumed(self, cursor: Cursor, saved_size: int, ranks: Ranks) -> Cursor:
        """The same place in the endless order, if epochs of as many steps have another size."""
        size, steps = self.epoch_size(ranks), self.batching.steps_per_epoch
        if not steps and (cursor.shift or saved_size != size):
            raise foreign_state(cursor, saved_size, size)
        if not steps or saved_size in (0, size):
            return cursor
        place = cursor.epoch * saved_size + cursor.shift + cursor.offset
        offset = cursor.offset * steps // saved_size * (size // steps)
        return replace(cursor, offset=offset, shift=place - cursor.epoch * size - offset)

    def check(self, start: Cursor, ranks: Ranks) -> None:
        # In a process group, `Peers` compares the Subsets instead.
        if self.subset and self.subset.may_be_share(ranks) and group_store(ranks) is None:
            raise ValueError(
                f"This Subset is as large as one of {ranks.world_size} ranks' shares, and splitting it again "
                f"would miss samples: {OWN_SHARE}; if all have this Subset, start torch.distributed or pass "
                "sampler=RandomSampler(subset) or SequentialSampler(subset)."
            )
        super().check(start, ranks)

    def _place(self, cursor: Cursor, ranks: Ranks) -> int:
        """How far along the endless order the cursor is."""
        return max(0, cursor.epoch * self.epoch_size(ranks) + cursor.shift + cursor.offset)

    def _steps(self, seed: int, cursor: Cursor, ranks: Ranks) -> Iterator[Step]:
        origin = self._place(cursor, ranks) - cursor.offset
        spans = self.batching.spans(cursor.offset, self.epoch_size(ranks), ranks)
        while chunk := list(islice(spans, _LOOKUP // self.batching.batch_size + 1)):
            places = np.concatenate([np.arange(span.start, span.stop) for span in chunk])
            indices, seeds = self._look_up(seed, origin + places)
            start = 0
            for span in chunk:
                stop = start + span.stop - span.start
                yield Step(indices[start:stop], seeds[start:stop], span.end)
                start = stop

    def _look_up(self, seed: int, places: Integers) -> tuple[Integers, Keys]:
        laps, positions = np.divmod(places, self.order.size)
        indices, seeds = np.empty(len(places), np.int64), np.empty(len(places), np.uint64)
        for lap in np.unique(laps).tolist():
            here = laps == lap
            indices[here] = self.order.at(seed, lap, positions[here])
            seeds[here] = sample_seeds(seed, lap, positions[here])
        return indices, seeds
