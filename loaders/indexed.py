"""A map-style dataset as a loader's source: choosing its schedule, and reading its steps."""

import logging
from collections.abc import Iterator, Sized
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from itertools import islice, tee
from typing import Any

import numpy as np

from loaders.base import IN_HAND, StoredDataset
from loaders.batch.builder import Items, Read
from loaders.fields.assembler import Assembler
from loaders.nesting import Nest, Union
from loaders.order.blocks import BlockSchedule
from loaders.order.buckets import Buckets, BucketSchedule
from loaders.order.course import Samples
from loaders.order.hashing import Integers
from loaders.order.ordered import OrderSchedule
from loaders.order.orders import Balanced, Mixed, Order, Sequential, Shuffled, Stratified, Weighted
from loaders.order.samplers import BatchSamplerSchedule, SamplerSchedule
from loaders.order.schedule import Batching, Schedule, Step
from loaders.read.readahead import read_ahead
from loaders.read.reader import Fetched, network_file_system
from loaders.read.stored import StoredSplit
from loaders.source import Choice, Source
from loaders.strata import by_class

log = logging.getLogger(__name__)

_TRANSFORMS = ("transform", "transforms", "target_transform")
_SIZE_SAMPLE = 1000  # shards are shuffled, so their first images stand for all


class IndexedSource(Source):
    def __init__(self, dataset: Any, batching: Batching, choice: Choice) -> None:
        nest = Nest.of(dataset)
        self._dataset, self._nest, self.fields = dataset, nest, nest.fields
        self.samples = Samples(nest.identity, nest.split)
        if (stored := nest.stored) is not None:
            self.stored_at = stored.reader.root, stored.reader.name
        self._batching, self._choice = batching, choice
        _check_choice(nest, batching, choice)
        self._in_blocks = stored if _reads_blocks(nest, choice) else None
        self.schedule = _schedule(nest, batching, choice, self._in_blocks)
        nest.check_labelled()
        self._warn_of_enlarging()

    def assemblers(self, *, stacks: bool) -> list[Assembler]:
        leaves = self._nest.leaves if self._nest.has_records else ()
        return [dataset._assembler(catalogue, stacks=stacks) for dataset, catalogue in leaves]

    def transforms(self) -> list[Any]:
        """A class of the user's may hold them under the usual names, or in the dataset that it wraps."""
        holders = [nest.base for nest in self._nest.walk() if not nest.parts]
        holders += [getattr(holder, "dataset", None) for holder in holders]
        return [getattr(holder, name, None) for holder in holders for name in _TRANSFORMS]

    def rescheduled(self, choice: Choice) -> Schedule | None:
        is_mix = isinstance(self._nest.base, Union)
        if choice.sampling is self._choice.sampling and choice.sampling is None and not is_mix:
            return None
        _check_choice(self._nest, self._batching, choice)
        if self._in_blocks and choice.sampling is not None:
            raise ValueError("This loader reads in blocks, which rules out sampling: build a new one.")
        self._choice = choice
        return _schedule(self._nest, self._batching, choice, self._in_blocks)

    def check_unchanged(self) -> None:
        then, now = self._nest, Nest.of(self._dataset)
        for leaf in then.leaves:
            leaf.dataset._stored.reader.check_index()
        if not now.is_like(then):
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
        windows = (stored.rows(self._nest.inner(window)) for step in ahead for window in step.windows)
        with closing(read_ahead(stored.reader, windows, _members(self._nest.base))) as samples:
            for step in steps:
                taken = islice(samples, len(step.indices))
                yield replace(step, windows=(), fetched={key: one[key] for one in taken for key in one})

    def reader(self) -> Read:
        return partial(_read, self._nest)

    def _warn_of_enlarging(self) -> None:
        nest, assemblers = self._nest, self.assemblers(stacks=False)
        sides = [pipeline.shorter_side or 0 for one in assemblers for pipeline in one.treatment.pipelines]
        if not (wanted := max(sides, default=0)) or nest.stored is None or not nest.size:
            return
        if wanted > (side := nest.stored.median_side(slice(_SIZE_SAMPLE))):
            log.warning(
                "The transform asks for %d pixels, but the images of %r have a shorter side of about %d; "
                "if the originals are larger, prepare them with a larger --size.",
                wanted,
                nest.base,
                side,
            )


def _members(dataset: StoredDataset) -> list[str]:
    """What has to be read from the shards to give its fields."""
    fields = dataset._catalogue.pick(dataset.fields)
    return dataset._stored.to_read(member for field in fields.values() for member in field.members)


def _read(nest: Nest, step: Step) -> Items:
    indices, seeds = step.indices, step.seeds
    if len(indices) == 0:
        indices, seeds = np.zeros(1, np.int64), np.zeros(1, np.uint64)
    splits = [leaf.dataset._stored for leaf in nest.leaves]
    for stored in splits:
        stored.reader.check_index()
    if not nest.has_records:
        in_hand = {nest.stored: step.fetched}
        chosen = nest.inner(indices).tolist()
        return Items([partial(_own_sample, nest.base, index, in_hand) for index in chosen], seeds, [])
    leaves, chosen, shown = (places.tolist() for places in nest.locate(indices))
    places = zip(leaves, chosen, shown, strict=True)
    return Items([splits[leaf].record(index, step.fetched, at) for leaf, index, at in places], seeds, leaves)


def _own_sample(dataset: Any, index: int, in_hand: dict[StoredSplit | None, Fetched]) -> Any:
    token = IN_HAND.set(in_hand)
    try:
        return dataset[index]
    finally:
        IN_HAND.reset(token)


def _check_choice(nest: Nest, batching: Batching, choice: Choice) -> None:
    if nest.size == 0 and (batching.steps_per_epoch or choice.sampling is not None):
        raise ValueError("The dataset is empty, so there is nothing to draw from.")
    has_length = isinstance(choice.sampler, Sized) or isinstance(choice.batch_sampler, Sized)
    if batching.steps_per_epoch and has_length:
        raise ValueError(
            f"A {choice.given[0]} with a length starts again in every epoch, so steps_per_epoch could leave "
            "samples out for good: leave out one of the two, or use sampling= with steps_per_epoch."
        )
    inner = [part.base for part in islice(nest.walk(), 1, None)]
    if any(map(_has_weights, [*inner, *_wrapped(nest)])):
        raise ValueError(
            "A Mix can have weights only as the outermost dataset: list all datasets in that one, and wrap "
            "it in nothing but a Subset."
        )
    rivals = [
        *choice.given,
        *["buckets"] * bool(choice.buckets),
        *["shuffle=False"] * (choice.shuffle is False),
    ]
    if rivals and _has_weights(nest.base):
        raise ValueError(f"The weights of a Mix choose the order: leave out those or {rivals[0]}.")
    if choice.buckets and (batching.steps_per_epoch or not nest.has_records):
        raise ValueError(
            "buckets needs whole epochs of ShardDatasets, or of subsets or mixes of them: leave out "
            "steps_per_epoch, and any __getitem__ of your own."
        )
    if choice.batch_sampler is not None and (batching.batch_size != 1 or batching.drop_last):
        raise ValueError("A batch_sampler makes the batches: leave out batch_size and drop_last.")


def _has_weights(dataset: Any) -> bool:
    return issubclass(type(dataset), Union) and dataset.weights is not None


def _wrapped(nest: Nest) -> list[Any]:
    """What the datasets in it hold, as a class of the user's may hold one of ours."""
    return [held for inner in nest.walk() for held in getattr(inner.base, "__dict__", {}).values()]


def _schedule(nest: Nest, batching: Batching, choice: Choice, in_blocks: StoredSplit | None) -> Schedule:
    if choice.sampler is not None:
        return SamplerSchedule(batching=batching, sampler=choice.sampler)
    if choice.batch_sampler is not None:
        return BatchSamplerSchedule(batching=batching, sampler=choice.batch_sampler)
    if (buckets := choice.buckets) is not None:
        return BucketSchedule(
            batching=batching, order=_order(nest, choice), buckets=buckets, shapes=_shapes(nest, buckets)
        )
    if in_blocks is None:
        return OrderSchedule(batching=batching, order=_order(nest, choice), subset=nest.selection)
    index, rows = in_blocks.reader.index, in_blocks.rows(nest.indices)
    return BlockSchedule(
        batching=batching,
        order=_order(nest, choice),
        subset=nest.selection,
        split=in_blocks.reader.split,
        shards=index["shard"][rows],
        offsets=index["image_offset"][rows],
    )


def _shapes(nest: Nest, buckets: Buckets) -> Integers:
    places, shapes = nest.locate(np.arange(nest.size)), np.empty(nest.size, np.int64)
    for number, (dataset, _) in enumerate(nest.leaves):
        here = places.leaves == number
        shapes[here] = buckets.nearest(
            *(dataset._stored.column(side, places.indices[here]) for side in ("height", "width"))
        )
    return shapes


def _order(nest: Nest, choice: Choice) -> Order:
    if isinstance(mix := nest.base, Union) and mix.weights is not None:
        parts = np.searchsorted(
            mix.cumulative_sizes, nest.inner(np.arange(nest.size)) % len(mix), side="right"
        )
        return Mixed(parts, len(mix.datasets), mix.weights)
    if (sampling := choice.sampling) is None:
        return Shuffled(nest.size) if choice.shuffles(nest.is_train) else Sequential(nest.size)
    if not isinstance(sampling, str):
        return Weighted(nest.size, sampling)
    if sampling == "balanced":
        return Balanced(nest.size, by_class(nest, overlapping=True))
    if sampling == "stratified":
        return Stratified(by_class(nest, overlapping=False))
    raise ValueError(f"sampling must be 'balanced', 'stratified' or an array of weights, not {sampling!r}.")


def _reads_blocks(nest: Nest, choice: Choice) -> bool:
    """If asked to, and for a URL where it can be done. Other slow reading gets a warning."""
    parts = [leaf.dataset for leaf in nest.leaves]
    readers = [part._stored.reader for part in parts]
    if choice.read == "blocks" or (choice.read is None and any(reader.is_remote for reader in readers)):
        if (obstacle := _obstacle_to_blocks(nest, choice)) is None:
            return True
        if choice.read == "blocks":
            raise ValueError(f"read='blocks' cannot be used {obstacle}: leave it out.")
        for part in parts:
            if _members(part):
                part._stored.reader.warn_of_single_reads(obstacle)
    elif choice.read is None and len(readers) == 1 and readers[0].cache is None:
        root = readers[0].root
        if (system := network_file_system(root)) and _obstacle_to_blocks(nest, choice) is None:
            _suggest_blocks(root, system)
    return False


def _obstacle_to_blocks(nest: Nest, choice: Choice) -> str | None:
    if nest.stored is None:
        return "with anything but one ShardDataset or a Subset of it"
    if choice.given or choice.buckets:
        return "when sampling, a sampler or buckets choose the order"
    in_order = not choice.shuffles(nest.is_train) and _members(nest.base)
    if in_order and (np.diff(nest.stored.rows(nest.indices)) < 0).any():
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
