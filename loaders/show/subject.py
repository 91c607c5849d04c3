"""The loader whose batch is shown, and what its dataset can tell about that batch."""

from collections.abc import Iterator
from typing import Any

import click
import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset

from loaders.bench.subject import USUAL_SIDE, built_in, chosen_split, imported, imported_transform
from loaders.dataset import ShardDataset
from loaders.fields import names_in
from loaders.fields.base import LABEL
from loaders.loader import ShardLoader
from loaders.nesting import Nest
from loaders.pixels.recognise import is_built_in
from loaders.show.samples import Known, Normalisation


def opened(
    data: str,
    split: str | None = None,
    batch_size: int = 16,
    size: int | None = None,
    transform: str | None = None,
    fields: str | None = None,
    seed: int = 0,
) -> ShardLoader:
    split = chosen_split(data, split)
    plain = ShardDataset(data, split, fold="all", unlabelled="keep")
    names = [name.strip() for name in fields.split(",")] if fields else [*_filled(plain), "path"]
    side = size or min(USUAL_SIDE, plain._stored.median_side())
    own = imported_transform(transform)[0] if transform else built_in(split, side)
    dataset = ShardDataset(data, split, own, fields=names, fold="all", unlabelled="keep")
    return ShardLoader(dataset, batch_size, shuffle=True, num_workers=0, seed=seed, rank=0, world_size=1)


def _filled(dataset: ShardDataset) -> Iterator[str]:
    """The fields of which the split has any value. A set to predict on has no masks."""
    reader = dataset._stored.reader
    for field in reader.manifest.schema:
        if field.name == LABEL:
            yield from [LABEL] * dataset._catalogue.label.is_given
        elif not field.extension or reader.index[f"{field.name}_offset"].any():
            yield field.name


def imported_loader(reference: str) -> Any:
    loader = imported(reference, "loader")[0]
    loader = loader() if callable(loader) else loader
    if not hasattr(loader, "__iter__") or isinstance(loader, Dataset):
        raise click.UsageError(f"{reference} is not a loader; name one, or a function that returns one.")
    return loader


def first_batch(loader: Any) -> tuple[Any, Known]:
    batch = next(iter(loader), None)
    if batch is None:
        raise click.ClickException("The loader gives no batch; check that its split has images.")
    dataset = getattr(loader, "dataset", None)
    leaves = [] if dataset is None or isinstance(dataset, IterableDataset) else Nest.of(dataset).leaves
    names: dict[int | str, str] = {}
    classes = {LABEL: getattr(dataset, "classes", ())}
    if leaves:
        dataset, catalogue = leaves[0]
        fields = catalogue.pick(dataset.fields)
        names = dict(zip(fields, names_in(dataset.fields), strict=True))
        classes = {name: getattr(fields[place], "classes", ()) for place, name in names.items()}
    transforms = getattr(dataset, "transform", None), getattr(loader, "device_transform", None)
    return batch, Known(names, classes, [found for one in transforms for found in _normalisations(one)])


def _normalisations(transform: Any) -> Iterator[Normalisation]:
    """Ours, torchvision's, timm's and albumentations' all keep theirs as `mean` and `std`."""
    step = transform.pipeline.finish if is_built_in(transform) else transform
    values = getattr(step, "mean", None), getattr(step, "std", None)
    if all(isinstance(one, list | tuple | np.ndarray | torch.Tensor) for one in values):
        mean, std = (torch.as_tensor(one).flatten().float().cpu().numpy() for one in values)
        yield Normalisation(mean, std)
    inner = getattr(step, "transforms", step if isinstance(step, torch.nn.Sequential) else ())
    for one in inner:
        yield from _normalisations(one)
