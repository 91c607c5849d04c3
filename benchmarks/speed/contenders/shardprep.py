"""Our loader, with its defaults and, like the others, persistent workers. `prep` is run as a command."""

from collections.abc import Callable, Iterable

from benchmarks.speed.contenders import BATCH, BUCKET_STEP, CROP, Job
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


@loader("float32")
def load_views(job: Job) -> Iterable:
    from loaders import Views

    return _loader(job, Views(compose("float32"), compose("float32")))


@loader("float32")
def load_buckets(job: Job) -> Iterable:
    from loaders import Buckets

    return _loader(job, compose("float32", "uncropped"), buckets=Buckets(CROP, BUCKET_STEP))


@loader("float32")
def load_mix(job: Job) -> Iterable:
    from torch.utils.data import Subset

    from loaders import Mix, ShardDataset, ShardLoader

    halves = [
        Subset(ShardDataset(job.source, transform=compose("float32")), range(first, job.count, 2))
        for first in (0, 1)
    ]
    return ShardLoader(Mix(halves, [3, 1]), BATCH, num_workers=job.workers, seed=0, persistent_workers=True)


def _to_bytes() -> Callable:
    import torch

    from loaders import TrainTransform

    return TrainTransform(CROP, dtype=torch.uint8)


def _loader(job: Job, transform: Callable, *, preload: bool = False, **options: object) -> Iterable:
    from loaders import ShardDataset, ShardLoader

    dataset = ShardDataset(job.source, transform=transform, preload=preload)
    return ShardLoader(dataset, BATCH, num_workers=job.workers, seed=0, persistent_workers=True, **options)
