"""`ShardLoader`: a DataLoader that is exact on any workers and ranks, and can be resumed.

It is a plain iterable, not a DataLoader subclass, so Lightning and Accelerate do not rebuild it and
split its data a second time.
"""

import logging
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Literal

import torch
from numpy.typing import ArrayLike
from torch.utils.data import IterableDataset

from loaders import starvation
from loaders.collate import without_rows
from loaders.course import Course, Leg
from loaders.device import DeviceStage
from loaders.fetch import Collate, Fetcher
from loaders.fusion import name_of
from loaders.nested import map_tensors
from loaders.pipeline import Finish, Pipeline
from loaders.planning import choose_reading, choose_schedule, warn_of_enlarging
from loaders.progress import tick
from loaders.ranks import default_workers
from loaders.samples import Assembler
from loaders.schedule import Batching
from loaders.stats import LoaderStats, Stopwatch
from loaders.stream import ShardStream, StreamSchedule, StreamSource
from loaders.views import View
from loaders.workers import WorkerOptions, Workers

log = logging.getLogger(__name__)


class ShardLoader:
    """Batches whose order and pixels depend on (seed, epoch, position) alone.

    Arguments that are not listed mean what they do for a DataLoader.

    Args:
        dataset: A `ShardDataset`, a `Subset` of one, a `ShardStream` or any map-style dataset.
        batch_size: Samples a step on each rank.
        shuffle: None shuffles a train split and nothing else.
        num_workers: None takes this rank's share of the CPUs, up to 8.
        seed: The same on all ranks. Without one, each loader gets its own, which in a single process
            follows `generator` or `torch.manual_seed`.
        device: Deliver batches there. Fused images cross as uint8 and are normalised on it.
        sampling: "balanced", "stratified", or one weight for each sample.
        sampler: Shared out among the ranks, unless it has a rank of its own.
        rank, world_size: By default from `torch.distributed`, else from `RANK` and `WORLD_SIZE`.
        steps_per_epoch: Full steps an epoch. Built-in orders go on where the last epoch stopped.
        read: "blocks" fetches large ranges ahead of need, in an order that also depends on the world
            size. "random" reads each sample by itself. None takes blocks for a URL where it can.
        dtype, channels_last: The float type and the memory format of the images on the device.
        device_transform: Runs on each batch of images on the device, and takes the masks too if any.
        empty_batches: Give a rank a batch of no rows when samples are too few to go round.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool | None = None,
        *,
        num_workers: int | None = None,
        drop_last: bool = False,
        seed: int | None = None,
        device: torch.device | str | int | None = None,
        sampling: str | ArrayLike | None = None,
        sampler: Iterable[int] | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        steps_per_epoch: int | None = None,
        read: Literal["blocks", "random"] | None = None,
        dtype: torch.dtype | None = None,
        channels_last: bool = False,
        device_transform: Callable[..., Any] | None = None,
        empty_batches: bool = False,
        batch_sampler: Iterable[list[int]] | None = None,
        collate_fn: Collate | None = None,
        pin_memory: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
    ) -> None:
        if isinstance(dataset, IterableDataset) and not isinstance(dataset, ShardStream):
            raise TypeError(f"{type(dataset).__name__} has no index to order it by: use a DataLoader.")
        if generator is not None and seed:
            raise ValueError("seed and generator both give the seed: pass one of them.")
        self._dataset, self.collate_fn, self.generator = dataset, collate_fn, generator
        seed = None if seed is None or generator is not None else _whole("seed", seed, 0)
        batching = Batching(
            _whole("batch_size", batch_size, 1),
            drop_last,
            None if steps_per_epoch is None else _whole("steps_per_epoch", steps_per_epoch, 1),
            empty_batches,
        )
        self._source: Any = dataset if isinstance(dataset, ShardStream) else View.of(dataset)
        assembler = self._assembler()
        fields = self._source.fields
        self._image_at = 0 if fields is None else fields.index("image") if "image" in fields else None
        self._stage = None
        if device is not None or dtype or channels_last or device_transform is not None:
            target = torch.device("cpu" if device is None else device)
            self._stage = DeviceStage(target, dtype, channels_last, device_transform, self._image_at, fields)
        self._any_workers = num_workers is None
        self._num_workers = default_workers() if num_workers is None else num_workers
        # Plain attributes, read when workers start: Lightning assigns a `worker_init_fn`.
        self.prefetch_factor = 2 if prefetch_factor is None else prefetch_factor
        self.persistent_workers, self.pin_memory, self.timeout = persistent_workers, pin_memory, timeout
        self.worker_init_fn, self.multiprocessing_context = worker_init_fn, multiprocessing_context
        self._options()  # refuses wrong values now
        schedule = choose_schedule(
            self._source,
            batching,
            self.num_workers,
            shuffle=shuffle,
            sampling=sampling,
            sampler=sampler,
            batch_sampler=batch_sampler,
        )
        schedule = choose_reading(schedule, self._source, read)
        self._sampler, self._batch_sampler = sampler, batch_sampler
        followed = batch_sampler if sampler is None else sampler
        self._course = Course(self._source, schedule, batching, followed, (rank, world_size), seed, generator)
        self._stats, self._watch = LoaderStats(), starvation.Watch(self.num_workers)
        self._announced = False
        self._idle: Workers | None = None
        if isinstance(self._source, View):
            self._source.check_labelled()
            warn_of_enlarging(self._source, assembler.pipeline if assembler else None)

    @property
    def dataset(self) -> Any:
        return self._dataset

    @property
    def batch_size(self) -> int:
        return self._course.batching.batch_size

    @property
    def drop_last(self) -> bool:
        return self._course.batching.drop_last

    @property
    def num_workers(self) -> int:
        return self._num_workers

    @property
    def seed(self) -> int:
        return self._course.seed.use(self._course.ranks())

    @property
    def rank(self) -> int:
        return self._course.ranks().rank

    @property
    def world_size(self) -> int:
        return self._course.ranks().world_size

    @property
    def epoch(self) -> int:
        """The epoch that is under way or was broken off, or else the next."""
        return self._course.progress.epoch

    @property
    def stats(self) -> LoaderStats:
        """Images a second and the wait for data on this rank, in the epoch of the latest batch."""
        return self._stats

    @property
    def sampler(self) -> Any:
        """The sampler that was passed, or else this rank's indices, with `__len__` and `set_epoch`."""
        return self._course.facade(self.set_epoch).sampler if self._sampler is None else self._sampler

    @property
    def batch_sampler(self) -> Any:
        return self._course.facade(self.set_epoch) if self._batch_sampler is None else self._batch_sampler

    def __len__(self) -> int:
        """The steps in a whole epoch, the same on every rank."""
        return self._course.length()

    def __iter__(self) -> Iterator[Any]:
        return self._pass(tick())

    def _pass(self, made: int) -> Iterator[Any]:
        # A generator, so that nothing starts before the first batch is wanted: Lightning calls iter()
        # before it restores the state and sets the epoch.
        stopwatch = Stopwatch()
        if isinstance(self._source, View):
            self._source.check_unchanged(self.dataset)
        leg = self._course.begin(made)
        try:
            yield from self._batches(leg, stopwatch)
            self._course.exhaust(leg)
        finally:
            self._course.progress.close(leg.own)

    def _batches(self, leg: Leg, stopwatch: Stopwatch) -> Iterator[Any]:
        # Taken, not shared: a second iterator must not reset the workers under this one.
        workers, self._idle = self._idle or Workers(self._fetcher(), self._options()), None
        if not self._announced:
            self._announced = True
            log.info("%r", self)
        batches = workers.run(
            leg.steps, leg.worker_seed, self._stage.pinning() if self._stage else nullcontext()
        )
        last = []
        try:
            for number, batch in enumerate(self._stage.deliver(batches) if self._stage else batches, 1):
                data = self._emptied(batch.data) if batch.placeholder else batch.data
                self._time(stopwatch, leg.sizes.popleft(), data)
                if number == leg.length:
                    last.append((data, batch.end))
                    break
                self._course.advance(leg, batch.end)
                yield data
                stopwatch.asks()
        except GeneratorExit:
            self._park(workers)
            raise
        finally:
            batches.close()
        self._park(workers)
        for data, end in last:
            self._course.advance(leg, end, is_last=True)
            yield data

    def _emptied(self, data: Any) -> Any:
        if not self._course.batching.empty_batches:
            raise ValueError(
                "The batch_sampler gave an empty batch, whose mean loss is NaN: have it leave that out, or "
                "pass empty_batches=True and sum the losses."
            )
        return without_rows(data, custom=self.collate_fn is not None)

    def numpy(self) -> Iterator[Any]:
        """Iterate an epoch as NumPy arrays, with images as (N, H, W, C), for JAX and Keras."""
        for batch in self:
            arrays = map_tensors(_as_array, batch)
            if isinstance(arrays, list) and self._image_at is not None:
                images = arrays[self._image_at]
                if getattr(images, "ndim", 0) == 4:
                    arrays[self._image_at] = images.transpose(0, 2, 3, 1)
            yield arrays

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of an epoch. Naming the current one keeps the position in it."""
        self._course.progress.set_epoch(_whole("epoch", epoch, 0))

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch handed over: a few JSON values, equal on all ranks."""
        return self._course.save()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next `iter()` go on from a saved position, on any batch size, workers and ranks.

        A loader that was given no seed takes the state's. Raises `ValueError` for the state of another
        dataset, seed or order.
        """
        self._course.restore(state_dict, any_workers=self._any_workers)
        schedule = self._course.schedule
        if isinstance(schedule, StreamSchedule) and schedule.lanes != max(1, self.num_workers):
            self._num_workers, self._idle = schedule.lanes, None

    def __repr__(self) -> str:
        ranks, assembler = self._course.ranks(), self._assembler()
        if assembler is None:
            transform = "left to the dataset"
        elif assembler.pipeline is not None:
            transform = assembler.pipeline.summary
        else:
            transform = "none" if assembler.transform is None else f"as given {name_of(assembler.transform)}"
        device = f", device={self._stage.device}" if self._stage else ""
        return (
            f"ShardLoader({self.dataset!r}, batch_size={self.batch_size}, {self._course.schedule.name}, "
            f"seed={self._course.seed.value(ranks)}, rank {ranks.rank} of {ranks.world_size}, "
            f"num_workers={self.num_workers}{device}, transform: {transform})"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle": None}

    def _assembler(self) -> Assembler | None:
        """Made afresh for each epoch, since scripts swap a dataset's transform between them."""
        if isinstance(self._source, View) and not self._source.has_records:
            return None
        dataset = self._source.base if isinstance(self._source, View) else self._source
        assembler = Assembler.fused(dataset.fields, dataset.transform, dataset.target_transform)
        if dataset.transform is None and self.collate_fn is None:  # PIL images do not stack
            return replace(assembler, pipeline=Pipeline((), Finish(), summary="none, to uint8"))
        return assembler

    def _options(self) -> WorkerOptions:
        return WorkerOptions(
            self.num_workers,
            self.prefetch_factor,
            self.persistent_workers,
            self.pin_memory or (self._stage is not None and self._stage.device.type == "cuda"),
            self.timeout,
            self.worker_init_fn,
            self.multiprocessing_context,
        )

    def _fetcher(self) -> Fetcher:
        source = self._source
        if isinstance(self._course.schedule, StreamSchedule):
            source = StreamSource(source, self._course.schedule)
        return Fetcher(
            self.dataset,
            source,
            self._assembler(),
            self.collate_fn,
            finish_on_device=self._stage is not None,
            slab_limit=self._options().slab_limit,
        )

    def _time(self, stopwatch: Stopwatch, samples: int, data: Any) -> None:
        step = stopwatch.gets(samples, data)
        self._stats = stopwatch.stats
        if step is not None and (spell := self._watch.see(step)):
            stored = self._source.stored if isinstance(self._source, View) else None
            stored_at = None if stored is None else (stored.reader.root, stored.reader.name)
            starvation.warn(spell, self.num_workers, self._course.identity, stored_at)

    def _park(self, workers: Workers) -> None:
        if self.persistent_workers:
            self._idle = workers


def _as_array(tensor: torch.Tensor) -> Any:
    if tensor.dtype == torch.bfloat16:
        raise TypeError("NumPy has no bfloat16: load float16 or float32, and cast in your framework.")
    return tensor.numpy(force=True)


def _whole(name: str, value: Any, least: int) -> int:
    if not hasattr(value, "__index__") or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return operator.index(value)
