"""torchvision's `ImageFolder`, shuffled, in a `DataLoader` with persistent workers."""

from collections.abc import Iterable

from benchmarks.speed.contenders import BATCH, Job
from benchmarks.speed.contenders.epochs import loader
from benchmarks.speed.contenders.transforms import compose


@loader("float32")
def load(job: Job) -> Iterable:
    return _loader(job, "float32")


@loader("uint8")
def load_bytes(job: Job) -> Iterable:
    return _loader(job, "uint8")


def _loader(job: Job, dtype: str) -> Iterable:
    from torch.utils.data import DataLoader
    from torchvision.datasets import ImageFolder

    dataset = ImageFolder(job.source, compose(dtype, job.recipe))
    return DataLoader(dataset, BATCH, shuffle=True, num_workers=job.workers, persistent_workers=True)
