"""Our loader, with its defaults and, like the others, persistent workers. `prep` is run as a command."""

from collections.abc import Callable, Iterable

from benchmarks.speed.contenders import BATCH, CROP, Job
from benchmarks.speed.contenders.epochs import loader
from benchmarks.speed.contenders.transforms import compose


@loader("uint8")
def load(job: Job) -> Iterable:
    return _loader(job, _to_bytes())


@loader("uint8")
def load_preloaded(job: Job) -> Iterable:
    return _loader(job, _to_bytes(), preload=True)


@loader("float32")
def load_composed(job: Job) -> Iterable:
    return _loader(job, compose("float32", job.recipe))


def _to_bytes() -> Callable:
    import torch

    from loaders import TrainTransform

    return TrainTransform(CROP, dtype=torch.uint8)


def _loader(job: Job, transform: Callable, *, preload: bool = False) -> Iterable:
    from loaders import ShardDataset, ShardLoader

    dataset = ShardDataset(job.source, transform=transform, preload=preload)
    return ShardLoader(dataset, BATCH, num_workers=job.workers, seed=0, persistent_workers=True)
