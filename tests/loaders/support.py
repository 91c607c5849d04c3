"""Small real datasets for the loader's tests, and ways to compare what loaders deliver."""

import json
import random

import numpy as np
import torch

from loaders import ShardLoader
from prep.format import NO_FOLD, sample_key
from tests.datasets import Sample, publish, write_shard, writer_for
from tests.helpers import encoded, texture

INDEXED = ("image", "label", "index")


def noise(height, width):
    """The hardest picture to resample or decode alike."""
    return np.random.default_rng(height * 1000 + width).integers(0, 256, (height, width, 3), np.uint8)


def sample(number, *, image=None, labels=(0,), fold=NO_FOLD, format="JPEG", text=None, mask=None, **saving):
    image = image or texture(number)
    path = f"folder/{number}.jpg"
    members = {
        "image": encoded(image, format, **saving),
        "meta": json.dumps({"path": path, "note": None}).encode(),
    }
    if text is not None:
        members["text"] = text.encode()
    if mask is not None:
        members["mask"] = encoded(mask, "PNG")
    return Sample(sample_key(path), members, labels, image.width, image.height, fold)


def write(root, splits, *, container="wds", classes=("a", "b", "c"), extension="jpg", per_shard=16, **layout):
    """Write `{split: samples}`, or a list of samples as the train split."""
    splits = splits if isinstance(splits, dict) else {"train": splits}
    everything = [one for samples in splits.values() for one in samples]
    extensions = {"image": extension, "meta": "json", "text": "txt", "mask": "mask.png"}
    members = {
        name: end for name, end in extensions.items() if any(name in one.members for one in everything)
    }
    plan = writer_for(container, members, tuple(classes), **layout)
    root.mkdir(parents=True, exist_ok=True)
    written = {
        split: [
            write_shard(root, plan, split, start // per_shard, samples[start : start + per_shard])
            for start in range(0, len(samples), per_shard)
        ]
        for split, samples in splits.items()
    }
    publish(root, f"dataset-of-{len(everything)}", plan, written, {})
    return root


def class_of(number):
    """A tenth of the samples are class 0, three tenths class 1, and the rest class 2."""
    return (number % 10 > 0) + (number % 10 > 3)


def draws(_):
    """A transform that shows what each global generator gave it."""
    return torch.tensor([random.random(), np.random.rand(), torch.rand(()).item()], dtype=torch.float64)


def loader(dataset, batch_size=8, **options):
    return ShardLoader(dataset, batch_size, **{"num_workers": 0, "seed": 0, **options})


def ranks(dataset, batch_size, world_size, **options):
    options = {"empty_batches": True, **options}
    return [
        loader(dataset, batch_size, rank=rank, world_size=world_size, **options) for rank in range(world_size)
    ]


def seen(batches):
    """(index, pixels) of every sample in batches whose last field is the index."""
    return [
        (int(index), image.numpy().tobytes())
        for images, *_, indices in batches
        for image, index in zip(images, indices, strict=True)
    ]


def together(loaders):
    """What ranks see in an epoch, step by step and rank by rank. Their steps must be equal."""
    return seen(batch for step in zip(*map(list, loaders), strict=True) for batch in step)


def indices(batches):
    return [index for batch in batches for index in batch[-1].tolist()]
