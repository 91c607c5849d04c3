"""The programs that are measured, a module for each peer. Their docstrings give the settings.

Each public function takes a `Job` and returns its figures, or at least the count of images that it handled.
They run in the peers' environments, so this file needs only the standard library.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path

SIZE, QUALITY = 256, 90
CROP, BATCH, BUCKET_STEP = 224, 64, 32

Figures = dict[str, float]


@dataclass(frozen=True)
class Job:
    source: Path
    target: Path
    count: int
    """The images in `source`."""
    workers: int
    seconds: float = 0
    """A loader goes on for further epochs until this much has been timed."""
    lossless: bool = False
    """A resizer writes PNG, so that its resampling can be scored alone."""
    recipe: str = "plain"

    def files(self) -> list[Path]:
        """The photos of a source that is laid out as CLASS/NUMBER.jpg, with the classes interleaved."""
        return sorted(self.source.glob("*/*.jpg"), key=lambda file: file.name)

    def result(self, file: Path) -> Path:
        return self.target / (f"{file.stem}.png" if self.lossless else file.name)


def label(file: Path) -> int:
    return int(file.parent.name)


def in_pool(work: Callable[[Job, Path], object], job: Job) -> list:
    """Do each file in forked workers, which is the cheapest start that a script can have."""
    job.target.mkdir(parents=True, exist_ok=True)
    files = job.files()
    with get_context("fork").Pool(job.workers) as pool:
        return pool.map(partial(work, job), files, chunksize=max(1, len(files) // (job.workers * 64)))
