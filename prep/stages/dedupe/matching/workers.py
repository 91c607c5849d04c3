"""Who does dedupe's work: worker processes look at pixels, and threads of this process search."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeVar

from prep.executors import map_parts, usable_cpus

_Part = TypeVar("_Part")
_Result = TypeVar("_Result")

_MOST_THREADS = 4  # each holds a sorted copy of one word of every code


@dataclass(frozen=True)
class Workers:
    count: int | None
    executor: Literal["local", "ray"]

    @property
    def threads(self) -> int:
        return min(self.count or _MOST_THREADS, usable_cpus(), _MOST_THREADS)

    def map(self, work: Callable[[_Part], _Result], parts: Iterable[_Part]) -> Iterator[tuple[int, _Result]]:
        return map_parts(work, parts, self.count, self.executor)
