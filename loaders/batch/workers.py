"""The stock DataLoader that a `ShardLoader` owns, used only to run workers and keep their order."""

import gc
import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import cv2
import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info

from loaders.batch.builder import Batch, Builder
from loaders.batch.transport import Slabs
from loaders.order.schedule import Step
from loaders.order.seeding import seed_globals
from loaders.read.memory import OwnBytes

_HELD_BY_CALLER = 3  # the batch in use, the one before it, and one on its way to the device


class _Steps(Dataset[Any]):
    """The dataset that the DataLoader sees: it is indexed by steps, and returns whole batches."""

    def __init__(self, builder: Builder, slabs: Slabs, own: OwnBytes) -> None:
        self.builder, self._slabs, self._own = builder, slabs, own

    def __getitem__(self, step: Step) -> Any:
        with _NeverStopping():
            if get_worker_info() is None:
                return self.builder.build(step, self._own)
            return self._slabs.send(self.builder.build(step, self._slabs.reserve))


class _NeverStopping(AbstractContextManager[None]):
    """A DataLoader would take a `StopIteration` of the user's code for the end of the epoch."""

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, StopIteration):
            raise RuntimeError(
                "The dataset or a function given to the loader raised StopIteration."
            ) from error


def _start_worker(user_init: Callable[[int], object] | None, worker_id: int) -> None:
    cv2.setNumThreads(0)  # the workers are the parallelism, and a forked thread pool has no threads
    gc.freeze()  # a collection would visit every inherited object, and so copy the parent's pages
    if (info := get_worker_info()) and isinstance(info.dataset, _Steps):
        # Scripts reach their dataset through this record, which is frozen. torch does not read from it.
        object.__setattr__(info, "dataset", info.dataset.builder.dataset)
    seed_globals(torch.initial_seed())  # which differs by rank and worker, for what `user_init` draws
    if user_init is not None:
        with _NeverStopping():
            user_init(worker_id)


class _Feed:
    """The DataLoader's sampler. That cannot be replaced, so what it yields is."""

    steps: Callable[[], Iterator[Step]]

    def __iter__(self) -> Iterator[Step]:
        return self.steps()


def _as_it_is(batch: Any) -> Any:
    return batch


@contextmanager
def _without_opencv_pool() -> Iterator[None]:
    """A forked worker that resizes an inherited pool waits forever for threads that it does not have."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)


class Workers:
    """Runs one epoch at a time. The options are a DataLoader's."""

    def __init__(
        self,
        builder: Builder,
        own: OwnBytes,
        num_workers: int,
        pin_memory: bool,
        worker_init_fn: Callable[[int], object] | None,
        **for_processes: Any,
    ) -> None:
        self._feed, self._lanes = _Feed(), max(1, num_workers)
        # A generator of its own, or starting an epoch would draw from the caller's.
        self._generator = torch.Generator()
        self._loader = DataLoader(
            _Steps(builder, Slabs(for_processes["prefetch_factor"] + _HELD_BY_CALLER), own),
            batch_size=None,
            sampler=self._feed,
            num_workers=num_workers,
            collate_fn=_as_it_is,
            pin_memory=pin_memory,
            worker_init_fn=partial(_start_worker, worker_init_fn),
            generator=self._generator,
            **(for_processes if num_workers else {}),
        )

    def run(
        self, steps: Callable[[], Iterator[Step]], seed: int, starting: AbstractContextManager[Any]
    ) -> Generator[Batch, None, None]:
        self._feed.steps = steps
        self._generator.manual_seed(seed)
        with starting, _without_opencv_pool() if self._loader.num_workers else nullcontext():
            # With no worker to run and nothing to pin, a DataLoader would only add its time to each batch.
            is_bare = not self._loader.num_workers and not self._loader.pin_memory
            batches = map(self._loader.dataset.__getitem__, steps()) if is_bare else iter(self._loader)
        dry = 0
        try:
            for batch in batches:
                dry = dry + 1 if batch is None else 0
                if batch is not None:
                    yield batch
                elif dry == self._lanes:  # every worker has come to the end of its stream
                    return
        except (Exception, KeyboardInterrupt) as error:
            # torch stops its workers when their iterator is dropped. The traceback would keep that until the
            # garbage collector comes, after which each worker takes five seconds to go.
            if self._loader.num_workers:
                del batches, self._loader
                traceback.clear_frames(error.__traceback__)
            raise
