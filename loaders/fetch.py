"""Building a step's batch. This is what runs in the workers.

Everything random is seeded from the step, so it does not matter which worker builds a batch, or what
that worker built before.
"""

import gc
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import cv2
import numpy as np
import torch
from torch.utils.data import Dataset, get_worker_info

from loaders.collate import mixed_sizes, stack_field, stack_samples
from loaders.generators import Generators
from loaders.geometry import Edited, Size
from loaders.hashing import Keys, Purpose, derive
from loaders.nested import map_tensors
from loaders.pipeline import Finish, Unfinished
from loaders.samples import Assembler
from loaders.schedule import Step
from loaders.seeding import seed_globals
from loaders.transport import Bytes, Slabs

Collate = Callable[[list[Any]], Any]


@dataclass(frozen=True)
class Batch:
    data: Any
    end: int
    """The offset in the epoch that delivering it reaches."""
    seed: int
    """For what is random about the batch as a whole."""
    pending: Finish | None = None
    """What the images still need on the device."""
    placeholder: bool = False
    """The rank has no sample in this step. The data is one sample, there to give the shapes."""

    def pin_memory(self) -> "Batch":
        """Called by the DataLoader's pinning thread."""
        return replace(self, data=map_tensors(_pinned, self.data, "pin_memory"))


def _pinned(leaf: Any) -> Any:
    return leaf.pin_memory() if getattr(leaf, "is_cpu", True) else leaf


class Source(Protocol):
    """What a worker reads from."""

    def read(self, step: Step) -> tuple[Sequence[Any], Keys] | None:
        """A step's items and their seeds, or None once a stream has ended."""


class Fetcher(Dataset[Any]):
    """The dataset that the inner DataLoader sees: it is indexed by steps and returns whole batches.

    Args:
        dataset: The user's, which workers report as theirs.
        assembler: Turns the source's items, which are records, into samples. Without one, the items
            are functions that return a sample.
        finish_on_device: Leave fused images as uint8.
        slab_limit: How many of each worker's batches can be in use before they are copied.
    """

    def __init__(
        self,
        dataset: Any,
        source: Source,
        assembler: Assembler | None,
        collate_fn: Collate | None,
        *,
        finish_on_device: bool,
        slab_limit: int,
    ) -> None:
        self.dataset = dataset
        self._source, self._assembler, self._collate_fn = source, assembler, collate_fn
        self._finish_on_device = finish_on_device
        self._slabs = Slabs(slab_limit)
        self._seeds_globals = assembler is None or assembler.runs_user_code or collate_fn is not None

    def __getitem__(self, step: Step) -> Any:
        in_worker = get_worker_info() is not None
        with self._generators.preserved() if self._seeds_globals else nullcontext(), _NeverStopping():
            batch = self._batch(step, self._slabs.reserve if in_worker else _allocate)
        return self._slabs.send(batch) if in_worker else batch

    @cached_property
    def _generators(self) -> Generators:
        """Looked for at the first batch, since a `worker_init_fn` may make some."""
        assembler = self._assembler
        code = (self.dataset,) if assembler is None else (assembler.transform, assembler.target_transform)
        return Generators(*code, self._collate_fn)

    def _batch(self, step: Step, allocate: Callable[[int], Bytes]) -> Batch | None:
        if (found := self._source.read(step)) is None:
            return None
        items, seeds = found
        seed = derive(seeds[:1], Purpose.BATCH).item()
        data, pending = self._fused(items, seeds, allocate) or (self._collated(items, seeds, seed), None)
        return Batch(data, step.end, seed, pending, placeholder=len(step.indices) == 0)

    def _seeded(self, items: Sequence[Any], seeds: Keys) -> Iterator[tuple[Any, int]]:
        for item, seed in zip(items, seeds.tolist(), strict=True):
            if self._seeds_globals:
                self._generators.seed(seed)
            yield item, seed

    def _collated(self, items: Sequence[Any], seeds: Keys, batch_seed: int) -> Any:
        assembler = self._assembler
        samples = [
            item() if assembler is None else assembler.sample(item, seed)
            for item, seed in self._seeded(items, seeds)
        ]
        if self._collate_fn is not None:
            self._generators.seed(batch_seed)
            return self._collate_fn(samples)
        if assembler is None:
            return stack_samples(samples)
        return list(map(stack_field, assembler.fields, zip(*samples, strict=True)))

    def _fused(
        self, records: Sequence[Any], seeds: Keys, allocate: Callable[[int], Bytes]
    ) -> tuple[list[Any], Finish | None] | None:
        """Write each image into the batch while it is still in the CPU's cache, if the pipeline allows."""
        assembler = self._assembler
        if assembler is None or self._collate_fn is not None or "image" not in assembler.fields:
            return None
        if assembler.pipeline is None or assembler.pipeline.after:
            return None
        pending = assembler.pipeline.finish if self._finish_on_device else None
        finish = Finish() if pending else assembler.pipeline.finish
        images = _Images(len(records), finish, allocate)
        at, names = assembler.fields.index("image"), [name for name in assembler.fields if name != "image"]
        if assembler.runs_user_code or "mask" in names:
            rows = []
            for record, seed in self._seeded(records, seeds):
                values = assembler.unfinished(record, seed)
                if not isinstance(image := values.pop(at), Unfinished):
                    return None  # a step of the user's changed the kind of image, as Grayscale does
                images.append(image)
                rows.append(values)
            columns: Iterable[tuple[Any, ...]] = zip(*rows, strict=True)
        else:
            for edited in assembler.edited(records, seeds.tolist()):
                images.append(edited)
            # Tuples, as `zip` gives: torch hands a column of strings back as it is.
            columns = (tuple([record.field(name) for record in records]) for name in names)
        data = list(map(stack_field, names, columns))
        data.insert(at, images.tensor)
        return data, pending


class _Images:
    """The images of a batch, of the size of the first."""

    def __init__(self, count: int, finish: Finish, allocate: Callable[[int], Bytes]) -> None:
        self._count, self._finish, self._allocate = count, finish, allocate
        self._written = 0

    def append(self, image: Unfinished | Edited) -> None:
        if not self._written:
            self._start(image.size)
        elif image.size != self._size:
            raise mixed_sizes((3, *self._size), (3, *image.size))
        if self._bytes is None:
            planes = np.empty((3, *self._size), np.uint8)
            image.write(planes)
            self._finish.write(torch.from_numpy(planes), self.tensor[self._written])
        else:
            image.write(self._bytes[self._written])
        self._written += 1

    def _start(self, size: Size) -> None:
        shape, dtype = (self._count, 3, *size), self._finish.dtype
        block = self._allocate(math.prod(shape) * dtype.itemsize)
        self._size, self.tensor = size, torch.from_numpy(block).view(dtype).view(shape)
        self._bytes = block.reshape(shape) if dtype == torch.uint8 else None


def _allocate(size: int) -> Bytes:
    return np.empty(size, np.uint8)


class _NeverStopping(AbstractContextManager[None]):
    """A DataLoader would take a `StopIteration` of the user's code for the end of the epoch."""

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, StopIteration):
            raise RuntimeError(
                "The dataset or a function given to the loader raised StopIteration."
            ) from error


def start_worker(user_init: Callable[[int], object] | None, worker_id: int) -> None:
    cv2.setNumThreads(0)  # the workers are the parallelism, and a forked thread pool has no threads
    gc.freeze()  # a collection would visit every inherited object, and so copy the parent's pages
    if (info := get_worker_info()) and isinstance(info.dataset, Fetcher):
        # Scripts reach their dataset through this record, which is frozen. torch does not read from it.
        object.__setattr__(info, "dataset", info.dataset.dataset)
    seed_globals(torch.initial_seed())  # which differs by rank and worker, for what `user_init` draws
    if user_init is not None:
        with _NeverStopping():
            user_init(worker_id)
