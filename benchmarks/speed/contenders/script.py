"""The usual script: resize and take a pHash in a Pillow pool, split 80/10/10 with `StratifiedGroupKFold`
keeping equal hashes together, and write each split with `ShardWriter`.

The resized images stay in memory. It drops no copies, and beside it neither does `prep run`.
"""

import io
from pathlib import Path

import imagehash
import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from benchmarks.speed.contenders import QUALITY, Figures, Job, in_pool, label
from benchmarks.speed.contenders.pillow import shrunk
from benchmarks.speed.contenders.webdataset import write_shards


def run(job: Job) -> Figures:
    files = job.files()
    jpegs, hashes = zip(*in_pool(_resize_and_hash, job), strict=True)
    labels, splits = list(map(label, files)), np.full(len(files), "train")
    folds = min(10, len(set(hashes)), np.bincount(labels).max())
    if folds > 1:
        parts = StratifiedGroupKFold(folds, shuffle=True, random_state=0).split(files, labels, hashes)
        for name, (_, members) in zip(("val", "test"), parts, strict=False):
            splits[members] = name
    order, count = np.random.default_rng(0).permutation(len(files)), 0
    for name in np.unique(splits):
        samples = ((files[i], jpegs[i], hashes[i]) for i in order if splits[i] == name)
        count += write_shards(job.target, name, samples)
    return {"count": count}


def _resize_and_hash(job: Job, file: Path) -> tuple[bytes, str]:
    image, jpeg = shrunk(file), io.BytesIO()
    image.save(jpeg, "JPEG", quality=QUALITY)
    return jpeg.getvalue(), str(imagehash.phash(image))
