"""Who does dedupe's work: local processes, Ray's workers, or those of several tasks.

All heavy work comes in *steps*, each named after its inputs and cut into parts that leave their results in
the cache. A run that was killed thus finds what was done. Tasks all run the whole stage and come to the same
steps, whose parts they share out, and the run that commits finds nothing left to do.
"""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import cv2
import numpy as np
from numpy.typing import DTypeLike, NDArray
from threadpoolctl import threadpool_limits

from prep.columns import Ints
from prep.executors import map_parts
from prep.executors.tasks import check_none_missing, turns
from prep.options.values import Task
from prep.progress import Advance
from prep.workspace.cache import load, save

_Job = TypeVar("_Job")

_LEAST_BATCH, _MOST_BATCHES = 256, 1 << 14


@dataclass
class Workers:
    cache: Path
    count: int | None = 1
    executor: Literal["local", "ray"] = "local"
    task: Task | None = None
    commit_only: bool = False
    parts: int = 0
    """In the steps so far."""
    written: int = 0
    """Those that this run did."""

    def folder(self, step: str) -> Path:
        return self.cache / "steps" / step

    def map(self, work: Callable[[_Job], Any], jobs: Iterable[_Job]) -> Iterator[tuple[int, Any]]:
        """For work that is not shared out between tasks."""
        return map_parts(work, jobs, self.count, self.executor)

    def share(
        self,
        step: str,
        parts: int,
        is_done: Callable[[int], bool],
        job: Callable[[int], _Job],
        work: Callable[[_Job], Any],
    ) -> Iterator[tuple[int, Any]]:
        """See to each part, and yield its number with the result of `work`, or None if it was done before."""
        self.parts += parts
        with closing(turns(self.task, parts, self.folder(step))) as slices:
            for numbers in slices:
                missing = []
                for number in numbers:
                    if is_done(number):
                        yield number, None
                    else:
                        missing.append(number)
                if self.commit_only:
                    check_none_missing("dedupe", missing, parts)
                if missing:
                    for at, result in self.map(work, map(job, missing)):
                        self.written += 1
                        yield missing[at], result

    def results(
        self,
        step: str,
        parts: int,
        job: Callable[[int], _Job],
        work: Callable[[_Job], Any],
        dtype: DTypeLike,
    ) -> Iterator[tuple[int, NDArray[Any]]]:
        """Each part's number with the array that `work` makes of its `job`, in no particular order."""
        folder, found = self.folder(step), dict[int, NDArray[Any] | None]()

        def is_done(number: int) -> bool:
            found[number] = load(folder / str(number), dtype)
            return found[number] is not None

        for number, result in self.share(step, parts, is_done, job, work):
            if (values := found.pop(number)) is None:
                save(folder / str(number), values := np.asarray(result, dtype))
            yield number, values

    def has_results(self, step: str, parts: int) -> bool:
        return all(load(self.folder(step) / str(number)) is not None for number in range(parts))

    def compare(
        self,
        step: str,
        items: Ints,
        job: Callable[[Ints], _Job],
        work: Callable[[_Job], Any],
        dtype: DTypeLike,
        done: Advance,
    ) -> NDArray[Any]:
        """A result for each item, by `work` on the `job` of each batch, which is made when it is due."""
        results, size = np.empty(len(items), dtype), max(_LEAST_BATCH, len(items) // _MOST_BATCHES)
        batches = [slice(at, at + size) for at in range(0, len(items), size)]
        for number, values in self.results(step, len(batches), lambda n: job(items[batches[n]]), work, dtype):
            results[batches[number]] = values
            done(len(values))
        return results

    def discard(self, steps: Iterable[str] = ("",)) -> None:
        """Remove the files of these steps, or of all."""
        for step in steps:
            shutil.rmtree(self.folder(step), ignore_errors=True)


@contextmanager
def one_thread() -> Iterator[None]:
    """For work on pixels. The arrays are too small to share out, and sums then round alike in any process."""
    with threadpool_limits(1), ExitStack() as stack:
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)
        yield
