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

from loaders.batch.builder import Builder, Collate
from loaders.batch.device import DeviceStage
from loaders.batch.generators import snapshot
from loaders.batch.nested import map_tensors, with_parts, without_rows
from loaders.batch.workers import Workers
from loaders.fields.assembler import Assembler
from loaders.fields.base import IMAGE
from loaders.indexed import IndexedSource
from loaders.monitor import starvation
from loaders.monitor.stats import LoaderStats, Stopwatch
from loaders.order.buckets import Buckets
from loaders.order.course import Course, Leg
from loaders.order.facades import BatchesFacade, SamplerFacade
from loaders.order.progress import tick
from loaders.order.ranks import default_workers
from loaders.order.schedule import Batching
from loaders.read.memory import OwnBytes
from loaders.source import Choice, Source
from loaders.stream import ShardStream, StreamSource
from prep import kernel

log = logging.getLogger(__name__)


class ShardLoader:
    """Batches whose order and pixels depend on (seed, epoch, position) alone.

    Arguments that are not listed mean what they do for a DataLoader.

    Args:
        dataset: A `ShardDataset`, a `Mix`, a `Subset` of those, a `ShardStream` or any map-style dataset.
        batch_size: Samples a step on each rank.
        shuffle: None shuffles a train split and nothing else.
        num_workers: None takes this rank's share of the CPUs, up to 8.
        seed: The same on all ranks. Without one, each loader gets its own, which in a single process
            follows `generator` or `torch.manual_seed`.
        device: Deliver batches there. Fused images cross as uint8 and are normalised on it.
        sampling: "balanced", "stratified", or one weight for each sample, which may change between epochs.
        buckets: Give each batch one of these shapes, near those of its images.
        sampler: Shared out among the ranks, unless it has a rank of its own.
        rank, world_size: By default from `torch.distributed`, else from `RANK` and `WORLD_SIZE`.
        steps_per_epoch: Full steps an epoch. Built-in orders go on where the last epoch stopped.
        read: "blocks" fetches large ranges ahead of need, in an order that also depends on the world
            size. "random" reads each sample by itself. None takes blocks for a URL where it can.
        dtype, channels_last: The float type and the memory format of the images on the device.
        device_transform: Runs on each batch of images on the device, and takes the masks too if any.
        batch_transform: Runs after that on the whole batch, as `f(*batch)` or `f(dict)`, and returns the
            batch to deliver. For mixup and CutMix.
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
        buckets: Buckets | None = None,
        sampler: Iterable[int] | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        steps_per_epoch: int | None = None,
        read: Literal["blocks", "random"] | None = None,
        dtype: torch.dtype | None = None,
        channels_last: bool = False,
        device_transform: Callable[..., Any] | None = None,
        batch_transform: Callable[..., Any] | None = None,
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
        if generator is not None and seed:
            raise ValueError("seed and generator both give the seed: pass one of them.")
        self._dataset, self.collate_fn, self.generator = dataset, collate_fn, generator
        seed = None if seed is None or generator is not None else _whole("seed", seed, 0)
        self._batching = Batching(
            _whole("batch_size", batch_size, 1),
            drop_last,
            None if steps_per_epoch is None else _whole("steps_per_epoch", steps_per_epoch, 1),
            empty_batches,
        )
        self._any_workers = num_workers is None
        self._num_workers = default_workers() if num_workers is None else num_workers
        # Plain attributes, read when workers start: Lightning assigns a `worker_init_fn`.
        self.prefetch_factor = 2 if prefetch_factor is None else prefetch_factor
        self.persistent_workers, self.pin_memory, self.timeout = persistent_workers, pin_memory, timeout
        self.worker_init_fn, self.multiprocessing_context = worker_init_fn, multiprocessing_context
        if self.num_workers < 0 or self.prefetch_factor < 1 or timeout < 0:
            raise ValueError("num_workers and timeout cannot be negative, nor prefetch_factor below 1.")
        self._choice = Choice(shuffle, sampling, sampler, batch_sampler, read, buckets)
        self._source = source = _source(dataset, self._batching, self._choice, self.num_workers)
        self._assemblers()  # refuses a wrong transform now
        places = {IMAGE: 0} if source.fields is None else {one.name: at for at, one in source.fields.items()}
        self._image_at = places.get(IMAGE)
        self._placing = device, dtype, channels_last
        self.device_transform, self.batch_transform = device_transform, batch_transform
        self._stage = self._staged()
        self._course = Course(source.samples, source.schedule, rank, world_size, seed, generator)
        self._stats, self._watch = LoaderStats(), starvation.Watch(self.num_workers)
        self._announced = False
        self._idle: tuple[Workers, list[object]] | None = None
        """Persistent workers between epochs, and a snapshot of the transforms that they have."""
        self._own_bytes = OwnBytes()

    @property
    def dataset(self) -> Any:
        return self._dataset

    @property
    def batch_size(self) -> int:
        return self._batching.batch_size

    @property
    def drop_last(self) -> bool:
        return self._batching.drop_last

    @property
    def num_workers(self) -> int:
        return self._num_workers

    @property
    def sampling(self) -> str | ArrayLike | None:
        """Set it, or change its weights in place, to sample otherwise from the next epoch on."""
        return self._choice.sampling

    @sampling.setter
    def sampling(self, sampling: str | ArrayLike | None) -> None:
        self._choice = replace(self._choice, sampling=sampling)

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
        given = self._choice.sampler
        return SamplerFacade(self._course, self.set_epoch) if given is None else given

    @property
    def batch_sampler(self) -> Any:
        if self._choice.batch_sampler is not None:
            return self._choice.batch_sampler
        return BatchesFacade(SamplerFacade(self._course, self.set_epoch), self.batch_size, self.drop_last)

    def __len__(self) -> int:
        """The steps in a whole epoch, the same on every rank."""
        return self._course.length()

    def __iter__(self) -> Iterator[Any]:
        return self._pass(tick())

    def _pass(self, made: int) -> Iterator[Any]:
        # A generator, so that nothing starts before the first batch is wanted: Lightning calls iter()
        # before it restores the state and sets the epoch.
        stopwatch = Stopwatch()
        self._source.check_unchanged()
        self._reschedule()
        self._stage = self._staged()
        leg = self._course.begin(made)
        try:
            yield from self._batches(leg, stopwatch)
            self._course.exhaust(leg)
        finally:
            self._course.progress.close(leg.own)

    def _batches(self, leg: Leg, stopwatch: Stopwatch) -> Iterator[Any]:
        # Taken, not shared: a second iterator must not reset the workers under this one.
        idle, self._idle = self._idle, None
        keeps = self.persistent_workers and self.num_workers
        transforms = snapshot(*self._source.transforms()) if keeps else []
        transforms.append(self._stage is None)  # which decides who finishes the images
        workers = idle[0] if idle and idle[1] == transforms else self._workers()
        del idle  # or workers with the old transforms would live on through this epoch
        if not self._announced:
            self._announced = True
            log.info("%r", self)
        source, pinning = self._source, self._stage.pinning() if self._stage else nullcontext()
        batches = workers.run(lambda: source.supplied(leg.steps()), leg.worker_seed, pinning)
        last = []
        try:
            for number, batch in enumerate(self._stage.deliver(batches) if self._stage else batches, 1):
                data = batch.data if batch.samples else self._emptied(batch.data)
                self._time(stopwatch, batch.samples, data)
                if number == leg.length:
                    last.append((data, batch.end))
                    break
                self._course.advance(leg, batch.end)
                yield data
                stopwatch.asks()
        except GeneratorExit:
            self._idle = (workers, transforms) if keeps else None
            raise
        finally:
            batches.close()
        self._idle = (workers, transforms) if keeps else None
        for data, end in last:
            self._course.advance(leg, end, is_last=True)
            yield data

    def _emptied(self, data: Any) -> Any:
        if not self._batching.empty_batches:
            raise ValueError(
                "The batch_sampler gave an empty batch, whose mean loss is NaN: have it leave that out, or "
                "pass empty_batches=True and sum the losses."
            )
        return without_rows(data, custom=self.collate_fn is not None)

    def numpy(self) -> Iterator[Any]:
        """Iterate an epoch as NumPy arrays, with images as (N, H, W, C), for JAX and Keras."""
        for batch in self:
            arrays = map_tensors(_as_array, batch)
            at = self._image_at
            if at is not None and isinstance(arrays, list | tuple if isinstance(at, int) else dict):
                arrays = with_parts(arrays, {at: _channels_last(arrays[at])})  # type: ignore[index]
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
        self._reschedule()
        self._course.restore(state_dict, any_workers=self._any_workers)
        if (lanes := self._course.schedule.lanes) and lanes != max(1, self.num_workers):
            self._num_workers, self._idle = lanes, None

    def __repr__(self) -> str:
        ranks, treatments = self._course.ranks(), [one.treatment for one in self._assemblers()]
        transform = " | ".join(dict.fromkeys(one.summary for one in treatments)) or "left to the dataset"
        if kernel.MISSING and any(one.pipelines for one in treatments):
            transform += f"; on the slower Python reference of the pixel kernel, as {kernel.MISSING}"
        device = f", device={self._stage.device}" if self._stage else ""
        return (
            f"ShardLoader({self.dataset!r}, batch_size={self.batch_size}, {self._course.schedule.name}, "
            f"seed={self._course.seed.value(ranks)}, rank {ranks.rank} of {ranks.world_size}, "
            f"num_workers={self.num_workers}{device}, transform: {transform})"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle": None}

    def _assemblers(self) -> list[Assembler]:
        assemblers = self._source.assemblers(stacks=self.collate_fn is None)
        for assembler in assemblers if self._choice.buckets else ():
            assembler.check_takes_shapes()
        return assemblers

    def _staged(self) -> DeviceStage | None:
        """Made afresh for each epoch, since scripts turn mixup off for the last ones."""
        (device, dtype, channels_last), transforms = (
            self._placing,
            (self.device_transform, self.batch_transform),
        )
        if device is None and not dtype and not channels_last and transforms == (None, None):
            return None
        target = torch.device("cpu" if device is None else device)
        return DeviceStage(target, dtype, channels_last, *transforms, self._image_at, self._source.fields)

    def _reschedule(self) -> None:
        self._course.schedule = self._source.rescheduled(self._choice) or self._course.schedule

    def _workers(self) -> Workers:
        stage = self._stage
        return Workers(
            Builder(self.dataset, self._source.reader(), self._assemblers(), self.collate_fn, bool(stage)),
            self._own_bytes,
            self.num_workers,
            self.pin_memory or (stage is not None and stage.device.type == "cuda"),
            self.worker_init_fn,
            prefetch_factor=self.prefetch_factor,
            persistent_workers=self.persistent_workers,
            timeout=self.timeout,
            multiprocessing_context=self.multiprocessing_context,
        )

    def _time(self, stopwatch: Stopwatch, samples: int, data: Any) -> None:
        step = stopwatch.gets(samples, data)
        self._stats = stopwatch.stats
        if step is not None and (spell := self._watch.see(step)):
            starvation.warn(spell, self.num_workers, self._source.samples.identity, self._source.stored_at)


def _source(dataset: Any, batching: Batching, choice: Choice, workers: int) -> Source:
    if isinstance(dataset, ShardStream):
        return StreamSource(dataset, batching, choice, workers)
    if isinstance(dataset, IterableDataset):
        raise TypeError(f"{type(dataset).__name__} has no index to order it by: use a DataLoader.")
    return IndexedSource(dataset, batching, choice)


def _channels_last(images: Any) -> Any:
    if type(images) is list:
        return list(map(_channels_last, images))
    return images.transpose(0, 2, 3, 1) if getattr(images, "ndim", 0) == 4 else images


def _as_array(tensor: torch.Tensor) -> Any:
    if tensor.dtype == torch.bfloat16:
        raise TypeError("NumPy has no bfloat16: load float16 or float32, and cast in your framework.")
    return tensor.numpy(force=True)


def _whole(name: str, value: Any, least: int) -> int:
    if not hasattr(value, "__index__") or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return operator.index(value)
