"""A map-style dataset as a loader's source: choosing its schedule, and reading its steps."""

import logging
from collections.abc import Iterator, Sequence, Sized
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from itertools import islice, tee
from typing import Any

import numpy as np

from loaders.batch.builder import Read
from loaders.dataset import IN_HAND, ShardDataset
from loaders.fields.assembler import Assembler
from loaders.order.blocks import BlockSchedule
from loaders.order.course import Samples
from loaders.order.hashing import Keys
from loaders.order.ordered import OrderSchedule
from loaders.order.orders import Balanced, Order, Sequential, Shuffled, Stratified, Weighted
from loaders.order.samplers import BatchSamplerSchedule, SamplerSchedule
from loaders.order.schedule import Batching, Schedule, Step
from loaders.read.readahead import read_ahead
from loaders.read.reader import Fetched, network_file_system
from loaders.read.stored import StoredSplit
from loaders.source import Choice, Source
from loaders.views import View

log = logging.getLogger(__name__)

_SIZE_SAMPLE = 1000  # shards are shuffled, so their first images stand for all


class IndexedSource(Source):
    def __init__(self, dataset: Any, batching: Batching, choice: Choice) -> None:
        view = View.of(dataset)
        self._dataset, self._view, self.fields = dataset, view, view.fields
        self.samples = Samples(view.identity, view.split)
        if (stored := view.stored) is not None:
            self.stored_at = stored.reader.root, stored.reader.name
        _check_choice(view, batching, choice)
        self._in_blocks = stored if _reads_blocks(view, choice) else None
        self.schedule = _schedule(view, batching, choice, self._in_blocks)
        view.check_labelled()
        self._warn_of_enlarging()

    def assembler(self, *, stacks: bool) -> Assembler | None:
        return self._view.base._assembler(stacks=stacks) if self._view.has_records else None

    def check_unchanged(self) -> None:
        then, now = self._view, View.of(self._dataset)
        for part in then.shard_datasets:
            part._stored.reader.check_index()
        same = now.base is then.base and now.size == then.size
        if not same or not np.array_equal(np.asarray(now.indices), np.asarray(then.indices)):
            raise ValueError(
                f"The samples of this {type(self._dataset).__name__} have changed since its loader was built "
                f"({then.size:,} then, {now.size:,} now): build a new ShardLoader after each change."
            )

    def supplied(self, steps: Iterator[Step]) -> Iterator[Step]:
        """No thread starts before the first step is wanted."""
        if (stored := self._in_blocks) is None:
            yield from steps
            return
        steps, ahead = tee(steps)
        windows = (stored.rows(self._view.inner(window)) for step in ahead for window in step.windows)
        with closing(read_ahead(stored.reader, windows, _members(self._view.base))) as samples:
            for step in steps:
                taken = islice(samples, len(step.indices))
                yield replace(step, windows=(), fetched={key: one[key] for one in taken for key in one})

    def reader(self) -> Read:
        return partial(_read, self._view)

    def _warn_of_enlarging(self) -> None:
        view, assembler = self._view, self.assembler(stacks=False)
        wanted = assembler.pipeline.shorter_side if assembler and assembler.pipeline else None
        if not wanted or view.stored is None or not view.size:
            return
        if wanted > (side := view.stored.median_side(slice(_SIZE_SAMPLE))):
            log.warning(
                "The transform asks for %d pixels, but the images of %r have a shorter side of about %d; "
                "if the originals are larger, prepare them with a larger --size.",
                wanted,
                view.base,
                side,
            )


def _members(dataset: ShardDataset) -> list[str]:
    """What has to be read from the shards to give its fields."""
    fields = dataset._catalogue.pick(dataset.fields)
    return dataset._stored.to_read(member for field in fields for member in field.members)


def _read(view: View, step: Step) -> tuple[Sequence[Any], Keys]:
    indices, seeds, stored = step.indices, step.seeds, view.stored
    if len(indices) == 0:
        indices, seeds = np.zeros(1, np.int64), np.zeros(1, np.uint64)
    chosen = view.inner(indices).tolist()
    if stored is not None:
        stored.reader.check_index()
        if view.has_records:
            return [stored.record(index, step.fetched) for index in chosen], seeds
    return [partial(_own_sample, view.base, index, {stored: step.fetched}) for index in chosen], seeds


def _own_sample(dataset: Any, index: int, in_hand: dict[StoredSplit | None, Fetched]) -> Any:
    token = IN_HAND.set(in_hand)
    try:
        return dataset[index]
    finally:
        IN_HAND.reset(token)


def _check_choice(view: View, batching: Batching, choice: Choice) -> None:
    if view.size == 0 and (batching.steps_per_epoch or choice.sampling is not None):
        raise ValueError("The dataset is empty, so there is nothing to draw from.")
    has_length = isinstance(choice.sampler, Sized) or isinstance(choice.batch_sampler, Sized)
    if batching.steps_per_epoch and has_length:
        raise ValueError(
            f"A {choice.given[0]} with a length starts again in every epoch, so steps_per_epoch could leave "
            "samples out for good: leave out one of the two, or use sampling= with steps_per_epoch."
        )
    if choice.batch_sampler is not None and (batching.batch_size != 1 or batching.drop_last):
        raise ValueError("A batch_sampler makes the batches: leave out batch_size and drop_last.")


def _schedule(view: View, batching: Batching, choice: Choice, in_blocks: StoredSplit | None) -> Schedule:
    if choice.sampler is not None:
        return SamplerSchedule(batching=batching, sampler=choice.sampler)
    if choice.batch_sampler is not None:
        return BatchSamplerSchedule(batching=batching, sampler=choice.batch_sampler)
    if in_blocks is None:
        return OrderSchedule(batching=batching, order=_order(view, choice), subset=view.selection)
    index, rows = in_blocks.reader.index, in_blocks.rows(view.indices)
    return BlockSchedule(
        batching=batching,
        order=_order(view, choice),
        subset=view.selection,
        split=in_blocks.reader.split,
        shards=index["shard"][rows],
        offsets=index["image_offset"][rows],
    )


def _order(view: View, choice: Choice) -> Order:
    if (sampling := choice.sampling) is None:
        return Shuffled(view.size) if choice.shuffles(view.is_train) else Sequential(view.size)
    if not isinstance(sampling, str):
        return Weighted(view.size, sampling)
    if sampling == "balanced":
        return Balanced(view.size, view.strata(overlapping=True))
    if sampling == "stratified":
        return Stratified(view.strata(overlapping=False))
    raise ValueError(f"sampling must be 'balanced', 'stratified' or an array of weights, not {sampling!r}.")


def _reads_blocks(view: View, choice: Choice) -> bool:
    """If asked to, and for a URL where it can be done. Other slow reading gets a warning."""
    parts = view.shard_datasets
    readers = [part._stored.reader for part in parts]
    if choice.read == "blocks" or (choice.read is None and any(reader.is_remote for reader in readers)):
        if (obstacle := _obstacle_to_blocks(view, choice)) is None:
            return True
        if choice.read == "blocks":
            raise ValueError(f"read='blocks' cannot be used {obstacle}: leave it out.")
        for part in parts:
            if _members(part):
                part._stored.reader.warn_of_single_reads(obstacle)
    elif choice.read is None and len(readers) == 1 and readers[0].cache is None:
        root = readers[0].root
        if (system := network_file_system(root)) and _obstacle_to_blocks(view, choice) is None:
            _suggest_blocks(root, system)
    return False


def _obstacle_to_blocks(view: View, choice: Choice) -> str | None:
    if view.stored is None:
        return "with anything but one ShardDataset or a Subset of it"
    if choice.given:
        return "when sampling or a sampler chooses the order"
    in_order = not choice.shuffles(view.is_train) and _members(view.base)
    if in_order and (np.diff(view.stored.rows(view.indices)) < 0).any():
        return "for an unshuffled Subset whose indices are not sorted"
    return None


@cache
def _suggest_blocks(root: str, system: str) -> None:
    log.warning(
        "%s is on %s, where small reads are slow: try ShardLoader(..., read='blocks'), or pass "
        "read='random' to go on as now.",
        root,
        system,
    )
