"""TurboLoader's fast path: one tar, with its fused crop, flip and normalisation, antialiased like the others.

It gives only floats, and its pool of threads takes every core whatever the number of workers.
"""

import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from benchmarks.speed.contenders import BATCH, CROP, Figures, Job
from benchmarks.speed.contenders.epochs import loader

_FILE = "train.tar"


def write(job: Job) -> Figures:
    job.target.mkdir(parents=True)
    with tarfile.open(job.target / _FILE, "w", format=tarfile.USTAR_FORMAT, dereference=True) as tar:
        for file in job.files():
            tar.add(file, file.name)
        return {"count": len(tar.getnames())}


@dataclass(frozen=True)
class _Epochs:
    batches: Any
    numbers: Iterator[int]

    def __iter__(self) -> Iterator:
        import torch

        self.batches.set_epoch(next(self.numbers))
        for images, about in self.batches:
            yield torch.from_numpy(images), about["indices"]  # by which a script would look up its labels


@loader("float32")
def load(job: Job) -> Iterable:
    import turboloader

    batches = turboloader.DataLoader(
        str(job.source / _FILE),
        BATCH,
        num_workers=job.workers,
        shuffle=True,
        transform=turboloader.ImageNetNormalize(),
        image_size=CROP,
        output_format="pytorch",
        antialias=True,
        train_aug=True,
    )
    return _Epochs(batches, count())
