"""Building a step's batch. This is what runs in the workers.

Everything random is seeded from the step, so it does not matter which worker builds a batch, or what
that worker built before.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from loaders.batch.generators import Generators
from loaders.batch.nested import map_tensors
from loaders.fields.assembler import Assembler
from loaders.fields.columns import Column, Room, stack_samples
from loaders.order.hashing import Keys, Purpose, derive
from loaders.order.schedule import Step
from loaders.read.memory import Bytes

Collate = Callable[[list[Any]], Any]
Read = Callable[[Any], tuple[Sequence[Any], Keys] | None]
"""From a step to its items and their seeds, or to None once a stream has ended."""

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
    assembler: Assembler | None
    """Turns the items, which are records, into samples. Without one, they are functions that return one."""
    collate_fn: Collate | None
    finish_on_device: bool

    def build(self, step: Step, allocate: Callable[[int], Bytes]) -> Batch | None:
        with self._generators.preserved() if self._runs_user_code else nullcontext():
            if (found := self.read(step)) is None:
                return None
            items, keys = found
            seed = derive(keys[:1], Purpose.BATCH).item()
            seeded = list(zip(items, keys.tolist(), strict=True))
            room = Room(len(items), allocate, self.finish_on_device)
            if assembler := self._by_field:
                columns = [field.column(room) for field in assembler.fields]
            else:
                columns = [Column(partial(self._collate, seed))]
            few = 1 if self._runs_user_code else _AT_A_TIME  # the user's steps may leave whole images in hand
            for first in range(0, len(seeded), few):
                self._fill(columns, seeded[first : first + few])
            data = [column.stacked() for column in columns]
        return Batch(data if assembler else data[0], len(step.indices), step.end, seed)

    @cached_property
    def _by_field(self) -> Assembler | None:
        """The assembler, if each of its fields is a column. Otherwise whole samples make the only one."""
        return self.assembler if self.collate_fn is None else None

    def _fill(self, columns: list[Column], seeded: list[tuple[Any, int]]) -> None:
        rows, by_field = [], self._by_field
        for item, seed in seeded:
            if self._runs_user_code:
                self._generators.seed(seed)
            rows.append(by_field.values(item, seed) if by_field else (self._sample(item, seed),))
        for column, values in zip(columns, zip(*rows, strict=True), strict=True):
            column.extend(values)

    def _sample(self, item: Any, seed: int) -> Any:
        return item() if self.assembler is None else self.assembler.sample(item, seed)

    def _collate(self, seed: int, samples: list[Any]) -> Any:
        if self.collate_fn is None:
            return stack_samples(samples)
        self._generators.seed(seed)
        return self.collate_fn(samples)

    @cached_property
    def _runs_user_code(self) -> bool:
        return self._by_field is None or self._by_field.runs_user_code

    @cached_property
    def _generators(self) -> Generators:
        """Looked for at the first batch, since a `worker_init_fn` may make some."""
        assembler = self.assembler
        code = (self.dataset,) if assembler is None else (assembler.transform, assembler.target_transform)
        return Generators(*code, self.collate_fn)
