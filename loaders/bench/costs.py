"""What one image costs, and what it would cost after each remedy.

Reading is timed on the dataset itself. The loader's own batch builder is then timed in one thread on the
images that were read, as they are and as each remedy would store them. Decoded beforehand, an image costs
only its transform, and the difference is the cost of decoding, with whatever short cuts fusion takes.
"""

import io
import math
import random
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from PIL import Image

from loaders.batch.builder import Builder, Items
from loaders.batch.nested import tensors_in
from loaders.bench.findings import Costs, Setup, side_to_store
from loaders.bench.subject import built_in
from loaders.dataset import ShardDataset
from loaders.fields.assembler import Assembler
from loaders.fields.base import IMAGE
from loaders.fields.image import MainImage
from loaders.order.schedule import Step
from loaders.pixels.pictures import Decoded, Encoded, Picture, Size
from loaders.read.memory import OwnBytes
from loaders.read.readahead import read_ahead

_MOST_IMAGES, _MOST_PIXELS = 64, 30_000_000
_READ_TRIES, _READS_A_TRY = 5, 32
_LEAST_PASSES = 2  # the first one pays for imports and fresh memory
_REMOTE_BYTES = 32 << 20  # enough for as many requests at once as training makes
_WORTH_SHRINKING = 1.25
_QUALITY = 90  # the default of `prep resize`


def remote_rows(setup: Setup) -> range:
    """The start of a remote split: all of it that the bench fetches."""
    return range(min(setup.images, math.ceil(_REMOTE_BYTES * setup.images / setup.stored_bytes)))


def measure_costs(setup: Setup, dataset: ShardDataset, seconds: float) -> Costs:
    """The remedies are `device` (normalise there), `smaller`, `jpg` and `plain` (the built-in transform)."""
    read, pictures = _read(setup, dataset)
    on_device = setup.device is not None and torch.device(setup.device).type != "cpu"
    batch_of = partial(_job, transform=dataset.transform, on_device=on_device)
    side, output_bytes, floats = _output(batch_of(pictures, on_device=False)().data)
    jobs = {"whole": batch_of(pictures), "preloaded": batch_of([Decoded(one.pixels()) for one in pictures])}
    if floats and not on_device:
        jobs["device"] = batch_of(pictures, on_device=True)
    if setup.stored_side >= _WORTH_SHRINKING * side_to_store(side):
        jobs["smaller"] = batch_of([_encoded(one, setup.encoding, side_to_store(side)) for one in pictures])
    if setup.encoding != "jpg":
        jobs["jpg"] = batch_of([_encoded(one, "jpg") for one in pictures])
    if setup.transform_module != "loaders":
        jobs["plain"] = batch_of(pictures, transform=built_in(setup.split, side))
    times = {name: time / len(pictures) for name, time in _quickest(jobs, seconds).items()}
    whole, preloaded = times.pop("whole"), times.pop("preloaded")
    return Costs(read, max(0.0, whole - preloaded), min(whole, preloaded), side, output_bytes, times)


def local_read_seconds(dataset: ShardDataset) -> float:
    """The time to read an image at random, as the median of a few tries so that one hiccup does not count."""
    tries = []
    for _ in range(_READ_TRIES):
        rows, start = _random_rows(dataset, _READS_A_TRY), perf_counter()
        for row in rows:
            dataset._stored.reader.read(row)
        tries.append((perf_counter() - start) / len(rows))
    return statistics.median(tries)


def _random_rows(dataset: ShardDataset, count: int) -> list[int]:
    # Unseeded, or a second run would find just these rows in the page cache.
    return random.Random().sample(range(len(dataset)), min(count, len(dataset)))


def _read(setup: Setup, dataset: ShardDataset) -> tuple[float, list[Picture]]:
    """The seconds that reading an image takes, read as in training, and some images."""
    stored = dataset._stored
    count = min(_MOST_IMAGES, math.ceil(3 * _MOST_PIXELS * setup.images / setup.decoded_bytes))
    if not setup.remote:
        seconds = local_read_seconds(dataset)
        return seconds, [stored.record(row, {}).picture() for row in _random_rows(dataset, count)]
    rows, start = remote_rows(setup), perf_counter()
    ahead = zip(rows, read_ahead(stored.reader, [np.array(rows)], ["image"]), strict=True)
    pictures = [stored.record(row, fetched).picture() for row, fetched in ahead]
    return (perf_counter() - start) / len(rows), pictures[:count]


def _job(pictures: Sequence[Picture], transform: Any, on_device: bool) -> Callable[[], Any]:
    """A function that builds a batch of the pictures, with the same crops each time."""
    records = [SimpleNamespace(picture=lambda one=one: one) for one in pictures]
    assembler = Assembler({0: MainImage(IMAGE)}, transform, None)
    builder = Builder(None, lambda step: Items(records, step.seeds, []), [assembler], None, on_device)
    step = Step(np.arange(len(records)), np.arange(len(records), dtype=np.uint64), 0)
    return partial(builder.build, step, OwnBytes())


def _output(batch: Any) -> tuple[int, int, bool]:
    """The shorter side of a transformed image, its bytes, and whether it is in floats."""
    tensors = list(tensors_in(batch))
    if not tensors or tensors[0].ndim < 3:
        raise TypeError("the transform does not give images as tensors")
    size = sum(tensor.nbytes for tensor in tensors) // len(tensors[0])
    return sorted(tensors[0].shape[1:])[-2], size, tensors[0].is_floating_point()


def _encoded(picture: Picture, encoding: str, side: float = math.inf) -> Picture:
    image, data = Image.fromarray(picture.pixels()), io.BytesIO()
    if (scale := side / min(image.size)) < 1:
        image = image.resize((round(image.width * scale), round(image.height * scale)), reducing_gap=2)
    image.save(data, "jpeg" if encoding == "jpg" else encoding, quality=_QUALITY)
    return Encoded(data.getvalue(), Size(image.height, image.width), ValueError)


def _quickest(jobs: dict[str, Callable[[], Any]], seconds: float) -> dict[str, float]:
    """The jobs take turns, so that other load on the machine favours none."""
    quickest = dict.fromkeys(jobs, math.inf)
    deadline, passes = perf_counter() + seconds, 0
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as in a worker
    try:
        while passes < _LEAST_PASSES or perf_counter() < deadline:
            passes += 1
            for name, job in jobs.items():
                start = perf_counter()
                job()
                quickest[name] = min(quickest[name], perf_counter() - start)
    finally:
        torch.set_num_threads(threads)
    return quickest
