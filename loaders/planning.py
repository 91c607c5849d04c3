"""From a `ShardLoader`'s arguments to its schedule, and what is refused on the way."""

import copy
import logging
from collections.abc import Callable, Iterator, Sized
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from torch.utils.data import SequentialSampler

from loaders.blocks import BlockSchedule
from loaders.order import Balanced, Order, Sequential, Shuffled, Stratified, Weighted
from loaders.pipeline import Pipeline
from loaders.ranks import Ranks, group_store
from loaders.remote import network_file_system
from loaders.samplers import BatchSamplerSchedule, SamplerSchedule, own_ranks
from loaders.schedule import Batching, Cursor, OrderSchedule, Schedule, Step
from loaders.state import refit
from loaders.stream import ShardStream, StreamSchedule
from loaders.views import View

log = logging.getLogger(__name__)

_SIZE_SAMPLE = 1000  # shards are shuffled, so their first images stand for all


def choose_schedule(
    source: View | ShardStream,
    batching: Batching,
    workers: int,
    *,
    shuffle: bool | None,
    sampling: str | ArrayLike | None,
    sampler: Any,
    batch_sampler: Any,
) -> Schedule:
    """With a seed of 0, until it is `reseeded`."""
    seed, choices = 0, {"sampling": sampling, "sampler": sampler, "batch_sampler": batch_sampler}
    given = [name for name, value in choices.items() if value is not None]
    if len(given) > 1 or (shuffle and given and sampling is None):
        raise ValueError(
            f"Only one can choose the order, but {' and '.join([*given, 'shuffle'][:2])} are given."
        )
    if isinstance(source, ShardStream):
        if given:
            raise ValueError(f"{given[0]} needs an index: pass these shards through `prep run` first.")
        shuffled = source.split == "train" if shuffle is None else shuffle
        if batching.steps_per_epoch and not shuffled and source.split == "train":
            raise ValueError(
                f"{source!r} is not shuffled, so with steps_per_epoch every epoch would have the same "
                "samples: leave out shuffle=False, or open it with split='val' to evaluate on those."
            )
        return StreamSchedule(batching, seed, shuffled, max(1, workers))
    if len(source) == 0 and (batching.steps_per_epoch or sampling is not None):
        raise ValueError("The dataset is empty, so there is nothing to draw from.")
    if batching.steps_per_epoch and (isinstance(sampler, Sized) or isinstance(batch_sampler, Sized)):
        raise ValueError(
            f"A {given[0]} with a length starts again in every epoch, so steps_per_epoch could leave samples "
            "out for good: leave out one of the two, or use sampling= with steps_per_epoch."
        )
    if sampler is not None:
        return SamplerSchedule(sampler, batching, seed)
    if batch_sampler is not None:
        if batching.batch_size != 1 or batching.drop_last:
            raise ValueError("A batch_sampler makes the batches: leave out batch_size and drop_last.")
        return BatchSamplerSchedule(batch_sampler, batching, seed)
    return OrderSchedule(_order(source, seed, shuffle, sampling), batching, seed)


def _order(view: View, seed: int, shuffle: bool | None, sampling: str | ArrayLike | None) -> Order:
    if sampling is None:
        if view.is_train if shuffle is None else shuffle:
            return Shuffled(len(view), seed)
        return Sequential(len(view))
    if not isinstance(sampling, str):
        return Weighted(len(view), seed, sampling)
    if sampling == "balanced":
        return Balanced(len(view), seed, view.strata(overlapping=True))
    if sampling == "stratified":
        return Stratified(seed, view.strata(overlapping=False))
    raise ValueError(f"sampling must be 'balanced', 'stratified' or an array of weights, not {sampling!r}.")


def reseeded(schedule: Schedule, seed: int) -> Schedule:
    if schedule.seed == seed:
        return schedule
    changes: dict[str, Any] = {"seed": seed}
    if isinstance(schedule, OrderSchedule) and not isinstance(schedule.order, Sequential):
        changes["order"] = copy.copy(schedule.order)  # which spares sorting the classes again
        object.__setattr__(changes["order"], "seed", seed)
    return replace(schedule, **changes)  # type: ignore[type-var]


def choose_reading(schedule: Schedule, source: View | ShardStream, read: str | None) -> Schedule:
    """The schedule as it is, or turned into one that reads in blocks."""
    if read not in (None, "blocks", "random"):
        raise ValueError(f"read must be 'blocks' or 'random', not {read!r}.")
    parts = source.shard_datasets() if isinstance(source, View) else []
    readers = [part._stored.reader for part in parts]
    if read == "blocks" or (read is None and any(reader.is_remote for reader in readers)):
        blocks = _in_blocks(schedule, source)
        if isinstance(blocks, BlockSchedule):
            return blocks
        if read == "blocks":
            raise ValueError(f"read='blocks' cannot be used {blocks}: leave it out.")
        for part in parts:
            if part._stored.members(part.fields):
                part._stored.reader.warn_of_single_reads(blocks)
    elif read is None and len(readers) == 1 and readers[0].cache is None:
        root = readers[0].root
        if (kind := network_file_system(root)) and isinstance(_in_blocks(schedule, source), BlockSchedule):
            _suggest_blocks(root, kind)
    return schedule


def _in_blocks(schedule: Schedule, source: View | ShardStream) -> BlockSchedule | str:
    """The same epochs in blocks, or else what stands in the way."""
    if not isinstance(source, View) or (stored := source.stored) is None:
        return "with anything but one ShardDataset or a Subset of it"
    if not isinstance(schedule, OrderSchedule) or not isinstance(schedule.order, Sequential | Shuffled):
        return "when sampling or a sampler chooses the order"
    rows, members = stored.rows(source.indices), stored.members(source.base.fields)
    if isinstance(schedule.order, Sequential) and members and (np.diff(rows) < 0).any():
        return "for an unshuffled Subset whose indices are not sorted"
    return BlockSchedule(schedule.order, schedule.batching, schedule.seed, stored.reader, rows, members)


@cache
def _suggest_blocks(root: str, kind: str) -> None:
    log.warning(
        "%s is on %s, where small reads are slow: try ShardLoader(..., read='blocks'), or pass "
        "read='random' to go on as now.",
        root,
        kind,
    )


def epoch_steps(schedule: Schedule, cursor: Cursor, ranks: Ranks) -> tuple[Callable[[], Iterator[Step]], str]:
    """What gives the workers the rest of an epoch, and the digest of a sampler's indices for it."""
    if isinstance(schedule, SamplerSchedule | BatchSamplerSchedule):
        draw = schedule.draw(cursor, ranks)
        return draw.steps, draw.digest
    steps = schedule.fetched_steps if isinstance(schedule, BlockSchedule) else schedule.steps
    return partial(steps, cursor, ranks), ""


def refitted(schedule: Schedule, batching: Batching, cursor: Cursor, saved_size: int, ranks: Ranks) -> Cursor:
    """A saved cursor for this loader, whose epochs of `steps_per_epoch` may have another size."""
    size = schedule.epoch_size(ranks)
    if not batching.steps_per_epoch:
        if cursor.shift or (isinstance(schedule, OrderSchedule) and saved_size != size):
            raise ValueError(
                f"The loader state has epoch_size {saved_size:,} and shift {cursor.shift:,}, which this "
                f"loader of {size:,} samples cannot have saved: call set_epoch to go on without the state."
            )
        return cursor
    if isinstance(schedule, OrderSchedule):
        return refit(cursor, saved_size, size, schedule.count(0, ranks))
    if cursor.offset and saved_size != size:
        raise ValueError(
            f"The loader state was saved within an epoch of {saved_size:,} positions where this loader has "
            f"{size:,}: keep steps_per_epoch, the batch size and the world size, "
            "or call set_epoch to go on without the state."
        )
    return cursor


def refuse_uneven_steps(
    source: View | ShardStream, schedule: Schedule, batching: Batching, start: Cursor, ranks: Ranks
) -> None:
    """Stop every rank before the first step, if some rank would be left without samples in a later one."""
    if isinstance(schedule, StreamSchedule):
        trains = source.split == "train" and schedule.shuffle and ranks.world_size > 1
        if trains and batching.steps_per_epoch is None and group_store(ranks) is not None:
            raise ValueError(
                "Ranks get different numbers of batches from shards without an index, which hangs "
                "distributed training: pass steps_per_epoch, or pass the shards through `prep run`."
            )
    elif not batching.empty_batches and not isinstance(schedule, BatchSamplerSchedule):
        left = schedule.epoch_size(ranks) - start.offset
        if batching.leaves_a_rank_empty(left, ranks.world_size) and not own_ranks(
            getattr(schedule, "sampler", None)
        ):
            raise ValueError(
                f"{left:,} samples in batches of {batching.batch_size} leave some of {ranks.world_size} "
                "ranks an empty batch, whose mean loss is NaN: pass drop_last=True, or "
                "empty_batches=True and sum the losses."
            )


def warn_of_enlarging(view: View, pipeline: Pipeline | None) -> None:
    dataset, stored = view.base, view.stored
    if stored is None or len(view) == 0:
        return
    if pipeline is not None and (wanted := pipeline.shorter_side):
        first = slice(_SIZE_SAMPLE)
        side = int(np.median(np.minimum(stored.column("width", first), stored.column("height", first))))
        if wanted > side:
            log.warning(
                "The transform asks for %d pixels, but the images of %r have a shorter side of about %d; "
                "if the originals are larger, prepare them with a larger --size.",
                wanted,
                dataset,
                side,
            )


def is_shuffled(schedule: Schedule) -> bool:
    """As far as can be told of somebody else's sampler."""
    sampler = getattr(schedule, "sampler", None)
    in_order = schedule.name.startswith("sequential") or isinstance(sampler, SequentialSampler)
    return not in_order and bool(getattr(sampler, "shuffle", True))


def is_leftover(view: View, ranks: Ranks) -> bool:
    """Whether this is the end of a dataset that `DistributedSampler(drop_last=True)` leaves out.

    The classic ImageNet script has every rank evaluate that Subset whole, after summing the rest.
    """
    if view.indices is None or not 0 < len(view) < ranks.world_size:
        return False
    size = len(view.base)
    return np.array_equal(view.indices, np.arange(size - size % ranks.world_size, size))
