"""The stock DataLoader that a `ShardLoader` owns, used only to run workers and keep their order."""

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import torch
from torch.utils.data import DataLoader

from loaders.fetch import Batch, Fetcher, start_worker
from loaders.schedule import Step

_HELD_BY_CALLER = 3  # the batch in use, the one before it, and one on its way to the device


@dataclass(frozen=True)
class WorkerOptions:
    num_workers: int
    prefetch_factor: int
    persistent: bool
    pin_memory: bool
    timeout: float
    init: Callable[[int], object] | None
    context: Any

    def __post_init__(self) -> None:
        if self.num_workers < 0 or self.prefetch_factor < 1 or self.timeout < 0:
            raise ValueError("num_workers and timeout cannot be negative, nor prefetch_factor below 1.")

    @property
    def slab_limit(self) -> int:
        return self.prefetch_factor + _HELD_BY_CALLER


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
    """Runs one epoch at a time."""

    def __init__(self, fetcher: Fetcher, options: WorkerOptions) -> None:
        self._feed, self._lanes = _Feed(), max(1, options.num_workers)
        # A generator of its own, or starting an epoch would draw from the caller's.
        self._generator = torch.Generator()
        for_processes: dict[str, Any] = {
            "prefetch_factor": options.prefetch_factor,
            "persistent_workers": options.persistent,
            "timeout": options.timeout,
            "multiprocessing_context": options.context,
        }
        self._loader = DataLoader(
            fetcher,
            batch_size=None,
            sampler=self._feed,
            num_workers=options.num_workers,
            collate_fn=_as_it_is,
            pin_memory=options.pin_memory,
            worker_init_fn=partial(start_worker, options.init),
            generator=self._generator,
            **(for_processes if options.num_workers else {}),
        )

    def run(
        self, steps: Callable[[], Iterator[Step]], seed: int, starting: AbstractContextManager[Any]
    ) -> Generator[Batch, None, None]:
        self._feed.steps = steps
        self._generator.manual_seed(seed)
        with starting, _without_opencv_pool() if self._loader.num_workers else nullcontext():
            batches = iter(self._loader)
        dry = 0
        try:
            for batch in batches:
                dry = dry + 1 if batch is None else 0
                if batch is not None:
                    yield batch
                elif dry == self._lanes:  # every worker has come to the end of its stream
                    return
        except (Exception, KeyboardInterrupt):
            # The traceback keeps the iterator alive, and with it the workers. torch has no public way to
            # stop them, and left to the garbage collector each takes five seconds to go.
            if stop := getattr(batches, "_shutdown_workers", None):
                stop()
            raise
