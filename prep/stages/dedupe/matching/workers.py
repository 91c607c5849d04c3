"""Who does dedupe's work: worker processes look at pixels, and threads of this process search."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from prep.columns import Ints
from prep.executors import map_parts, usable_cpus
from prep.progress import progress

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

_MOST_THREADS = 4  # each holds a sorted copy of one word of every code
_BATCH = 256


@dataclass(frozen=True)
class Workers:
    count: int | None
    executor: Literal["local", "ray"]

    @property
    def threads(self) -> int:
        return min(self.count or _MOST_THREADS, usable_cpus(), _MOST_THREADS)

    def map(self, work: Callable[[_Task], _Result], tasks: Iterable[_Task]) -> Iterator[tuple[int, _Result]]:
        return map_parts(work, tasks, self.count, self.executor)

    def compare(
        self, unit: str, items: Ints, task: Callable[[Ints], _Task], work: Callable[[_Task], Any], dtype: Any
    ) -> NDArray[Any]:
        """A result for each item, by `work` on the `task` of each batch, which is made when it is due."""
        results = np.empty(len(items), dtype)
        tasks = (task(items[at : at + _BATCH]) for at in range(0, len(items), _BATCH))
        with progress("compare", len(items), unit) as done:
            for number, values in self.map(work, tasks):
                results[number * _BATCH : (number + 1) * _BATCH] = values
                done(len(values))
        return results


@contextmanager
def one_thread() -> Iterator[None]:
    """For work on pixels. The arrays are too small to share out, and sums then round alike in any process."""
    with threadpool_limits(1), ExitStack() as stack:
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)
        yield
