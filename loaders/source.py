"""What a `ShardLoader` needs of its dataset, be that one with an index or a stream."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from loaders.batch.builder import Read
from loaders.fields.assembler import Assembler
from loaders.fields.base import Kind, Place
from loaders.order.buckets import Buckets
from loaders.order.course import Samples
from loaders.order.schedule import Schedule, Step


@dataclass(frozen=True, eq=False)
class Choice:
    """The loader's arguments that choose the order."""

    shuffle: bool | None
    sampling: str | ArrayLike | None
    sampler: Any
    batch_sampler: Any
    read: str | None
    buckets: Buckets | None

    def __post_init__(self) -> None:
        if len(self.given) > 1 or (self.shuffle and self.given and self.sampling is None):
            rivals = " and ".join([*self.given, "shuffle"][:2])
            raise ValueError(f"Only one can choose the order, but {rivals} are given.")
        if self.buckets is not None and self.given:
            raise ValueError(f"buckets makes the batches itself: leave out {self.given[0]}.")
        if self.read not in (None, "blocks", "random"):
            raise ValueError(f"read must be 'blocks' or 'random', not {self.read!r}.")

    def shuffles(self, is_train: bool) -> bool:
        return is_train if self.shuffle is None else self.shuffle

    @property
    def given(self) -> list[str]:
        """The names of those that need an index."""
        return [name for name in ("sampling", "sampler", "batch_sampler") if getattr(self, name) is not None]


class Source(ABC):
    samples: Samples
    schedule: Schedule
    fields: Mapping[Place, Kind] | None
    """What a sample holds, unless the user's own `__getitem__` decides that."""
    stored_at: tuple[str, str] | None = None
    """The root and the split, if the bench can measure it."""

    @abstractmethod
    def assemblers(self, *, stacks: bool) -> list[Assembler]:
        """One for each dataset in it, or none if the user's `__getitem__` makes the samples.

        They are made afresh for each epoch, since scripts swap a dataset's transform between them.
        """

    @abstractmethod
    def transforms(self) -> list[Any]:
        """Those of its datasets, as they are now."""

    @abstractmethod
    def reader(self) -> Read:
        """What a worker gets its steps' items from."""

    def rescheduled(self, choice: Choice) -> Schedule | None:
        """The schedule for weights that may have changed, if it has any."""
        return None

    def check_unchanged(self) -> None:  # noqa: B027
        """Raise unless the samples are still those that the schedule was made for."""

    def supplied(self, steps: Iterator[Step]) -> Iterator[Step]:
        """The steps as the workers get them, with whatever is read ahead."""
        return steps
