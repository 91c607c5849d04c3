"""How long a huge dataset takes to open and resume, and whether a worker's memory grows.

    python benchmarks/loader_index.py SCRATCH [--samples 10000000]

The dataset is a real index whose records point, over and over, at a hundred small images. Linux only.
"""

import argparse
import dataclasses
import io
import multiprocessing
import re
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from loaders import ShardDataset, ShardLoader, TrainTransform
from prep.exports import format_named
from prep.format import NO_FOLD, Schema, sample_key
from prep.format.batches import Batch
from prep.format.writer import Writer

BATCH, STEPS = 256, 400


def write_dataset(root, count):
    jpeg = io.BytesIO()
    Image.effect_noise((64, 48), 40).convert("RGB").save(jpeg, "JPEG")
    writer = Writer(format_named("wds"), Schema.undeclared({"image": "jpg"}, ("a", "b"), multi_label=False))
    keys = [sample_key(str(number)) for number in range(100)]
    members = {"image": [jpeg.getvalue()] * 100, "meta": [b"{}"] * 100}
    batch = Batch(keys, [64] * 100, [48] * 100, [NO_FOLD] * 100, members, {"label": [[0], [1]] * 50})
    shard = writer.write_shard(root, "train", 0, [batch])
    repeated = dataclasses.replace(shard, records=np.tile(shard.records, count // 100))
    writer.publish(root, "benchmark", {"train": [repeated]}, {})


def timed(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def private_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s+(\d+)", status)[1]) / 1000


def measure(root):
    _, reading = timed(lambda: len((root / "__index__/train.npy").read_bytes()))
    loader, opening = timed(
        lambda: ShardLoader(ShardDataset(root, transform=TrainTransform(32)), BATCH, num_workers=1)
    )
    count = len(loader.dataset)
    print(f"open {count:,} samples: {opening:.2f} s, {opening / reading:.2f} times a plain read of the index")

    _, starting = timed(lambda: next(iter(loader)))
    loader.load_state_dict({**loader.state_dict(), "offset": count // 2})
    batches = iter(loader)
    _, resuming = timed(lambda: next(batches))
    print(f"first batch: {starting:.2f} s from the start, {resuming:.2f} s resumed halfway")

    (worker,) = multiprocessing.active_children()
    before = private_megabytes(worker)
    delivered = sum(len(labels) for _, labels in islice(batches, STEPS))
    print(f"worker's private memory: {private_megabytes(worker) - before:+.1f} MB over {delivered:,} samples")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scratch", help="a folder with room for 80 bytes a sample")
    parser.add_argument("--samples", type=int, default=10_000_000, help="at least 250,000")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.scratch) as folder:
        write_dataset(Path(folder), args.samples)
        measure(Path(folder))


if __name__ == "__main__":
    main()
