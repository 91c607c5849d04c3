"""The dataset and the transform that the bench measures."""

import importlib
from typing import Any

import click
import torch

from loaders.bench.findings import Setup
from loaders.dataset import ShardDataset
from loaders.fields.base import IMAGE
from loaders.order.ranks import usable_cpus
from loaders.read.preload import available_memory
from loaders.transforms import EvalTransform, TrainTransform
from prep import kernel
from prep.format import TRAIN, ShardError, read_manifest, without_secrets

USUAL_SIDE = 224


def built_in(split: str, size: int) -> TrainTransform | EvalTransform:
    return TrainTransform(size) if split == TRAIN else EvalTransform(size)


def open_subject(
    path: str, split: str | None, batch_size: int, size: int | None, transform: str | None, device: str | None
) -> tuple[Setup, ShardDataset]:
    if device is not None:
        _check_device(device)
    dataset = ShardDataset(path, chosen_split(path, split), fold="all", unlabelled="keep")
    stored, reader = dataset._stored, dataset._stored.reader
    if not len(dataset):
        raise ShardError(f"The {dataset.split} split of {path} has no images; choose another with --split.")
    side = stored.median_side()
    if transform is None:
        dataset.transform = own = built_in(dataset.split, size or min(USUAL_SIDE, side))
        module, expression = "loaders", f"{type(own).__name__}({own.size})"
    else:
        dataset.transform, module, expression = imported_transform(transform)
    setup = Setup(
        path=without_secrets(path),
        split=dataset.split,
        images=len(dataset),
        container=reader.manifest.container,
        encoding=str(reader.manifest.schema[IMAGE].extension),
        remote=reader.is_remote,
        stored_side=side,
        stored_bytes=sum(shard.size for shard in reader.split.shards),
        decoded_bytes=3 * int(stored.column("width") @ stored.column("height")),
        batch_size=batch_size,
        transform=expression,
        transform_module=module,
        device=device,
        cpus=usable_cpus(),
        free_memory=available_memory(),
        needs_fold=bool(reader.manifest.folds) and dataset.split == TRAIN,
        no_kernel=kernel.MISSING,
    )
    return setup, dataset


def chosen_split(path: str, split: str | None) -> str:
    splits = list(read_manifest(path).splits)
    if split is None:
        return TRAIN if TRAIN in splits or not splits else splits[0]
    if split not in splits:
        raise click.UsageError(f"{path} has no split {split!r}; give --split one of {', '.join(splits)}.")
    return split


def _check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError):  # by the kind of device and the build of torch
        raise click.UsageError(
            f"torch cannot use the device {device!r} on this machine; leave out --device, or name another."
        ) from None


def imported(reference: str, what: str) -> tuple[Any, str]:
    """What `module:name` stands for, and the expression that gives it. A class stands for its instance."""
    module, _, name = reference.partition(":")
    try:
        found = getattr(importlib.import_module(module), name)
        return (found(), f"{name}()") if isinstance(found, type) else (found, name)
    except (Exception, SystemExit) as error:  # a training script may well parse arguments on import
        raise click.UsageError(
            f"Cannot load the {what} {reference} ({type(error).__name__}: {error}); name one that is "
            "defined at the top level of a module in this folder or on PYTHONPATH."
        ) from None


def imported_transform(reference: str) -> tuple[Any, str, str]:
    """The transform that `module:name` stands for, its module and the expression that gives it."""
    transform, expression = imported(reference, "transform")
    if not callable(transform):
        raise click.UsageError(f"{reference} is not callable; name a transform that takes a PIL image.")
    return transform, reference.partition(":")[0], expression
