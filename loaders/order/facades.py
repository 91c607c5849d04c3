"""What scripts and trainers expect to find at `loader.sampler` and `loader.batch_sampler`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from loaders.order.course import Course


@dataclass(frozen=True, repr=False)
class SamplerFacade:
    """This rank's sample indices in the current epoch."""

    course: Course
    set_epoch: Callable[[int], None]

    def __iter__(self) -> Iterator[int]:
        return (index for step in self.course.listed() for index in step.indices.tolist())

    def __len__(self) -> int:
        share = self.course.schedule.share(self.course.ranks())
        return sum(len(step.indices) for step in self.course.listed()) if share is None else share


@dataclass(frozen=True, repr=False)
class BatchesFacade:
    """This rank's batches of indices in the current epoch.

    Lightning sets the epoch on its `sampler` too, which reaches a loader whose own sampler cannot take it.
    """

    sampler: SamplerFacade
    batch_size: int
    drop_last: bool

    def __iter__(self) -> Iterator[list[int]]:
        return (step.indices.tolist() for step in self.sampler.course.listed())

    def __len__(self) -> int:
        return self.sampler.course.length()

    def set_epoch(self, epoch: int) -> None:
        self.sampler.set_epoch(epoch)
