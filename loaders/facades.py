"""What scripts and trainers expect to find at `loader.sampler` and `loader.batch_sampler`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from loaders.schedule import Step


@dataclass(frozen=True, repr=False)
class SamplerFacade:
    """This rank's sample indices in the current epoch."""

    steps: Callable[[], Iterator[Step]]
    length: Callable[[], int]
    set_epoch: Callable[[int], None]

    def __iter__(self) -> Iterator[int]:
        return (index for step in self.steps() for index in step.indices.tolist())

    def __len__(self) -> int:
        return self.length()


@dataclass(frozen=True, repr=False)
class BatchesFacade:
    """This rank's batches of indices in the current epoch.

    Lightning sets the epoch on its `sampler` too, which reaches a loader whose own sampler cannot take it.
    """

    sampler: SamplerFacade
    length: Callable[[], int]
    batch_size: int
    drop_last: bool

    def __iter__(self) -> Iterator[list[int]]:
        return (step.indices.tolist() for step in self.sampler.steps())

    def __len__(self) -> int:
        return self.length()

    def set_epoch(self, epoch: int) -> None:
        self.sampler.set_epoch(epoch)
