"""Building a step's batch. This is what runs in the workers.

Everything random is seeded from the step, so it does not matter which worker builds a batch, or what
that worker built before.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from loaders.batch.generators import Generators
from loaders.batch.nested import map_tensors
from loaders.fields.assembler import Assembler
from loaders.fields.columns import Column, Room, stack_samples
from loaders.order.hashing import Keys, Purpose, derive
from loaders.order.schedule import Step
from loaders.pixels.pictures import Size
from loaders.read.memory import Bytes

Collate = Callable[[list[Any]], Any]


class Items(NamedTuple):
    """What a step's samples are made from."""

    items: Sequence[Any]
    """Records or, if there are no assemblers, functions that return a sample."""
    seeds: Keys
    assemblers: Sequence[int]
    """The number of each record's."""


Read = Callable[[Any], Items | None]
"""From a step to its items, or to None once a stream has ended."""

# Decoding an image flushes the interpreter out of the CPU's caches, which slows the Python around it. So
# several samples are read and drawn before their pixels are run: few enough that their bytes stay cached.
_AT_A_TIME = 32


@dataclass(frozen=True)
class Batch:
    data: Any
    samples: int
    """0 if the rank has none in this step. The data is then one sample, there to give the shapes."""
    end: int
    """The offset in the epoch that delivering it reaches."""
    seed: int
    """For what is random about the batch as a whole."""
    is_unfinished: bool = False
    """Whether it has images that are `Unfinished`."""

    def pin_memory(self) -> "Batch":
        """Called by the DataLoader's pinning thread."""
        return replace(self, data=map_tensors(_pinned, self.data, "pin_memory"))


def _pinned(leaf: Any) -> Any:
    return leaf.pin_memory() if getattr(leaf, "is_cpu", True) else leaf


@dataclass
class Builder:
    dataset: Any
    """The user's."""
    read: Read
    assemblers: Sequence[Assembler]
    """One for each of our datasets in it. All give the same fields."""
    collate_fn: Collate | None
    finish_on_device: bool

    def build(self, step: Step, allocate: Callable[[int], Bytes]) -> Batch | None:
        with self._generators.preserved() if self._runs_user_code else nullcontext():
            if (found := self.read(step)) is None:
                return None
            items, keys, numbers = found
            seed, shape = derive(keys[:1], Purpose.BATCH).item(), step.shape and Size(*step.shape)
            room = Room(len(items), allocate, self.finish_on_device)
            if self._is_by_field:
                columns = [field.column(room) for field in self.assemblers[0].fields]
            else:
                columns = [Column(partial(self._collate, seed))]
            work = list(zip(items, keys.tolist(), numbers or [0] * len(items), strict=True))
            few = 1 if self._runs_user_code else _AT_A_TIME  # the user's steps may leave whole images in hand
            for first in range(0, len(work), few):
                rows = [self._values(*one, shape) for one in work[first : first + few]]
                for column, values in zip(columns, zip(*rows, strict=True), strict=True):
                    column.extend(values)
            stacked = [column.stacked() for column in columns]
        data = self.assemblers[0].arranged(stacked, list) if self._is_by_field else stacked[0]
        return Batch(data, len(step.indices), step.end, seed, any(column.is_unfinished for column in columns))

    @cached_property
    def _is_by_field(self) -> bool:
        """Whether each field is a column. Otherwise whole samples make the only one."""
        return bool(self.assemblers) and self.collate_fn is None

    def _values(self, item: Any, seed: int, assembler: int, shape: Size | None) -> tuple[Any, ...]:
        if self._runs_user_code:
            self._generators.seed(seed)
        if self._is_by_field:
            return self.assemblers[assembler].values(item, seed, shape)
        return (self.assemblers[assembler].sample(item, seed, shape) if self.assemblers else item(),)

    def _collate(self, seed: int, samples: list[Any]) -> Any:
        if self.collate_fn is None:
            return stack_samples(samples)
        self._generators.seed(seed)
        return self.collate_fn(samples)

    @cached_property
    def _runs_user_code(self) -> bool:
        return not self._is_by_field or any(one.runs_user_code for one in self.assemblers)

    @cached_property
    def _generators(self) -> Generators:
        """Looked for at the first batch, since a `worker_init_fn` may make some."""
        code = [part for one in self.assemblers for part in (one.transform, one.target_transform)]
        return Generators(*code or [self.dataset], self.collate_fn)
