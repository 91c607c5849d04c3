"""torchvision's `ImageFolder`, shuffled, in a `DataLoader` with persistent workers."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from benchmarks.speed.contenders import BATCH, BUCKET_STEP, CROP, Job
from benchmarks.speed.contenders.epochs import loader
from benchmarks.speed.contenders.transforms import compose


@loader("float32")
def load(job: Job) -> Iterable:
    return _loader(job, "float32")


@loader("uint8")
def load_bytes(job: Job) -> Iterable:
    return _loader(job, "uint8")


@loader("float32")
def load_views(job: Job) -> Iterable:
    one = compose("float32")
    return _batches(job, _folder(job, lambda image: [one(image), one(image)]), batch_size=BATCH, shuffle=True)


@loader("float32")
def load_buckets(job: Job) -> Iterable:
    import numpy as np
    from PIL import Image, ImageOps

    from loaders import Buckets

    buckets, rest = Buckets(CROP, BUCKET_STEP), compose("float32", "uncropped")

    @cache
    def size_for(width: int, height: int) -> tuple[int, int]:
        return buckets.shapes[buckets.nearest(np.array(height), np.array(width))][::-1]

    folder = _folder(job, lambda image: rest(ImageOps.fit(image, size_for(*image.size))))
    by_size = defaultdict(list)
    for index in np.random.permutation(len(folder)).tolist():
        with Image.open(folder.samples[index][0]) as image:
            by_size[size_for(*image.size)].append(index)
    batches = [own[at : at + BATCH] for own in by_size.values() for at in range(0, len(own), BATCH)]
    return _batches(job, folder, batch_sampler=batches)


@loader("float32")
def load_mix(job: Job) -> Iterable:
    from torch.utils.data import ConcatDataset, Subset, WeightedRandomSampler

    halves = [Subset(_folder(job, compose("float32")), range(first, job.count, 2)) for first in (0, 1)]
    sampler = WeightedRandomSampler([3] * len(halves[0]) + [1] * len(halves[1]), job.count)
    return _batches(job, ConcatDataset(halves), batch_size=BATCH, sampler=sampler)


def _loader(job: Job, dtype: str) -> Iterable:
    return _batches(job, _folder(job, compose(dtype, job.recipe)), batch_size=BATCH, shuffle=True)


def _folder(job: Job, transform: Callable) -> Any:
    from torchvision.datasets import ImageFolder

    return ImageFolder(job.source, transform)


def _batches(job: Job, dataset: Any, **options: object) -> Iterable:
    from torch.utils.data import DataLoader

    return DataLoader(dataset, num_workers=job.workers, persistent_workers=True, **options)
