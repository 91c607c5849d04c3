"""What one image costs, and what it would cost after each remedy.

Reading is timed on the dataset itself. The images that were read then go into small scratch datasets, as
they are and as each remedy would store them, and the real loader is timed on those in one thread. Preloaded,
an image needs no decoding: so that run is the cost of the transform, and the difference that of decoding,
with whatever short cuts fusion takes.
"""

import io
import math
import random
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch
from PIL import Image

from loaders.bench.findings import Costs, side_to_store
from loaders.bench.subject import Subject
from loaders.dataset import ShardDataset
from loaders.loader import ShardLoader
from loaders.nested import tensors_in
from loaders.readahead import read_ahead
from loaders.transforms import EvalTransform, TrainTransform
from prep.format import sample_key
from tests.datasets import Layout, Sample, publish, write_shard

_MOST_IMAGES, _MOST_PIXELS = 64, 30_000_000
_BATCH = 32
_READ_TRIES = 5
_LEAST_PASSES = 2  # the first one pays for imports and fresh memory
_REMOTE_BYTES = 32 << 20  # enough for as many requests at once as training makes
_WORTH_SHRINKING = 1.25
_QUALITY = 90  # the default of `prep resize`


def remote_rows(subject: Subject) -> range:
    """The start of a remote split: all of it that the bench fetches."""
    setup = subject.setup
    return range(min(setup.images, math.ceil(_REMOTE_BYTES * setup.images / setup.stored_bytes)))


def measure_costs(subject: Subject, seconds: float) -> Costs:
    """The remedies are `device` (normalise there), `smaller`, `jpg` and `plain` (the built-in transform)."""
    setup, transform = subject.setup, subject.dataset.transform
    read, samples = _read(subject)
    on_device = setup.device is not None and torch.device(setup.device).type != "cpu"
    with tempfile.TemporaryDirectory(prefix="shardprep-bench-") as scratch:

        def stored(name: str, samples: list[Sample], encoding: str = setup.encoding) -> Path:
            root, layout = Path(scratch, name), Layout("wds", {"image": encoding}, ("any",))
            root.mkdir()
            publish(root, name, layout, {"test": [write_shard(root, layout, "test", 0, samples)]}, {})
            return root

        def loader(
            root: Path, transform: Any = transform, preload: bool = False, moved: bool = on_device
        ) -> ShardLoader:
            # The meta device does no arithmetic, which leaves just the CPU's part of loading for a GPU.
            dataset = ShardDataset(root, "test", transform, preload=preload)
            return ShardLoader(dataset, _BATCH, num_workers=0, world_size=1, device="meta" if moved else None)

        same = stored("same", samples)
        side, output_bytes, floats = _output(loader(same, moved=False))
        loaders = {"whole": loader(same), "preloaded": loader(same, preload=True)}
        if floats and not on_device:
            loaders["device"] = loader(same, moved=True)
        if setup.stored_side >= _WORTH_SHRINKING * side_to_store(side):
            smaller = [_encoded(sample, setup.encoding, side_to_store(side)) for sample in samples]
            loaders["smaller"] = loader(stored("smaller", smaller))
        if setup.encoding != "jpg":
            loaders["jpg"] = loader(stored("jpg", [_encoded(sample, "jpg") for sample in samples], "jpg"))
        if setup.transform_module != "loaders":
            plain = TrainTransform if setup.split == "train" else EvalTransform
            loaders["plain"] = loader(same, plain(side))
        times = {name: time / len(samples) for name, time in _quickest_passes(loaders, seconds).items()}
    whole, preloaded = times.pop("whole"), times.pop("preloaded")
    return Costs(read, max(0.0, whole - preloaded), min(whole, preloaded), side, output_bytes, times)


def local_read_seconds(subject: Subject) -> float:
    """The time to read an image at random, as the median of a few tries so that one hiccup does not count."""
    tries = []
    for _ in range(_READ_TRIES):
        rows, start = _random_rows(subject, _BATCH), perf_counter()
        for row in rows:
            subject.reader.read(row)
        tries.append((perf_counter() - start) / len(rows))
    return statistics.median(tries)


def _random_rows(subject: Subject, count: int) -> list[int]:
    # Unseeded, or a second run would find just these rows in the page cache.
    return random.Random().sample(range(subject.setup.images), min(count, subject.setup.images))


def _read(subject: Subject) -> tuple[float, list[Sample]]:
    """The seconds that reading an image takes, read as in training, and some images."""
    setup, reader = subject.setup, subject.reader
    count = min(_MOST_IMAGES, math.ceil(3 * _MOST_PIXELS * setup.images / setup.decoded_bytes))
    if setup.remote:
        rows, start = list(remote_rows(subject)), perf_counter()
        ahead = zip(rows, read_ahead(reader, [np.array(rows)], ["image"]), strict=True)
        images = [reader.member(row, "image", fetched) for row, fetched in ahead]
        seconds = (perf_counter() - start) / len(rows)
    else:
        rows, seconds = _random_rows(subject, count), local_read_seconds(subject)
        images = [reader.read(row) for row in rows]
    sizes = reader.index[rows[:count]][["width", "height"]].tolist()
    return seconds, [
        Sample(sample_key(str(number)), {"image": images[number]}, [0], *size)
        for number, size in enumerate(sizes)
    ]


def _output(loader: ShardLoader) -> tuple[int, int, bool]:
    """The shorter side of a transformed image, its bytes, and whether it is in floats."""
    tensors = list(tensors_in(next(iter(loader))[0]))
    if not tensors or tensors[0].ndim < 3:
        raise TypeError("the transform does not give images as tensors")
    size = sum(tensor.nbytes for tensor in tensors) // len(tensors[0])
    return sorted(tensors[0].shape[1:])[-2], size, tensors[0].is_floating_point()


def _encoded(sample: Sample, encoding: str, side: int | None = None) -> Sample:
    image, data = Image.open(io.BytesIO(sample.members["image"])).convert("RGB"), io.BytesIO()
    if side is not None and (scale := side / min(image.size)) < 1:
        image = image.resize((round(image.width * scale), round(image.height * scale)), reducing_gap=2)
    image.save(data, "jpeg" if encoding == "jpg" else encoding, quality=_QUALITY)
    return replace(sample, members={"image": data.getvalue()}, width=image.width, height=image.height)


def _quickest_passes(loaders: dict[str, ShardLoader], seconds: float) -> dict[str, float]:
    """The loaders take turns at the same crops, so that other load on the machine favours none."""
    quickest = dict.fromkeys(loaders, math.inf)
    deadline, passes = perf_counter() + seconds, 0
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as in a worker
    try:
        while passes < _LEAST_PASSES or perf_counter() < deadline:
            passes += 1
            for name, loader in loaders.items():
                loader.set_epoch(0)
                start = perf_counter()
                for _ in loader:
                    pass
                quickest[name] = min(quickest[name], perf_counter() - start)
    finally:
        torch.set_num_threads(threads)
    return quickest
