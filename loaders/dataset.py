"""`ShardDataset`: one split of a prepared dataset, standing in for torchvision's `ImageFolder`."""

import os
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np
from torch.utils.data import Dataset, get_worker_info

from loaders.fields import Catalogue
from loaders.fields.assembler import Assembler
from loaders.fields.base import LABEL, Label, Unlabelled, checked_unlabelled, unlabelled_error
from loaders.order.hashing import Integers
from loaders.order.seeding import draw_seed
from loaders.pixels.pipeline import Transform
from loaders.pixels.recognise import is_built_in
from loaders.read.cache import Cache
from loaders.read.reader import Fetched
from loaders.read.stored import Fold, StoredSplit
from loaders.stream import ShardStream, is_shard_pattern
from prep.format import TEST, TRAIN, VAL, remote, without_secrets
from prep.format.manifest import MANIFEST

_SPLIT_FOLDERS = {"train": TRAIN, "val": VAL, "valid": VAL, "validation": VAL, "test": TEST}

IN_HAND: ContextVar[Mapping[StoredSplit | None, Fetched] | None] = ContextVar("IN_HAND", default=None)
"""While a `ShardLoader` calls the user's own `__getitem__`: the bytes that came with its step, by split."""


class ShardDataset(Dataset[tuple[Any, ...]]):
    """A map-style dataset. Every read is checked against its checksum, or raises `ShardError`.

    ImageFolder's spellings work too: `ShardDataset("data/val", transform)`, and `root=` for the path.
    Given a pattern of tar files in place of a folder, it returns a `ShardStream` of them.

    Args:
        path: The OUT of `prep shard` or `prep run`: a folder, or a URL such as `s3://bucket/data`.
        split: "train" unless the path ends in another. With `fold`, "val" is that fold of the train
            shards and "train" is the rest, or every fold with `fold="all"`.
        transform: Takes a PIL image; with the `mask` field, takes and returns an image and a mask.
        target_transform: Takes the label or, if that is not among the fields, the mask or the text.
        fields: What a sample's tuple holds: any of image, label, index, path, text, mask and meta.
        unlabelled: "skip" leaves out the samples without a label, and "keep" gives them -1. Where others
            have one, loaders need to be told which.
        preload: Decode everything now and keep the pixels in memory, once for all workers.
        cache_dir: A local folder that keeps what is read, for all ranks and for later runs.
        cache_size: The most bytes that it may hold.
    """

    def __new__(cls, path: Any = None, *args: Any, **options: Any) -> "ShardDataset":
        if cls is ShardDataset and is_shard_pattern(path):
            return ShardStream(path, *args, **options)  # type: ignore[return-value]
        return super().__new__(cls)

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        split: str | Transform | None = None,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        *,
        fields: Sequence[str] = ("image", "label"),
        fold: Fold = None,
        unlabelled: Unlabelled = None,
        preload: bool = False,
        cache_dir: str | os.PathLike[str] | None = None,
        cache_size: float = 50e9,
        root: str | os.PathLike[str] | None = None,
    ) -> None:
        location = root if path is None else path
        if location is None or (path is not None and root is not None):
            raise TypeError("ShardDataset needs one path: the output folder of `prep run`.")
        if callable(split):
            if target_transform is not None and transform is not None:
                raise TypeError("ShardDataset got three transforms: the second argument is the split.")
            split, transform, target_transform = None, split, transform or target_transform
        path, split = _locate(location, split)
        self.split, self.fold, self.unlabelled = split, fold, checked_unlabelled(unlabelled)
        self.transform, self.target_transform = transform, target_transform
        self._stored = StoredSplit(path, split, fold)
        self.root, manifest = self._stored.reader.root, self._stored.reader.manifest
        self._catalogue = Catalogue(manifest.schema, indexed=True)
        self.fields, label = self._catalogue.checked(fields, str(self._stored)), self._catalogue.label
        self.classes, self.multi_label = list(label.classes), manifest.schema.label.is_list
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}
        if unlabelled == "skip":
            self._stored.skip_unlabelled(label.missing(self._stored))
        if cache_dir is not None:
            self._stored.reader.cache = Cache(cache_dir, cache_size, manifest)
        if preload:
            self._stored.preload()

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, index: SupportsIndex) -> tuple[Any, ...]:
        self._stored.reader.check_index()
        in_hand, transform = IN_HAND.get(), self.transform
        record = self._stored.record(index, (in_hand or {}).get(self._stored, {}))
        if self._needs_labels and (in_hand or get_worker_info()):  # also through a wrapper
            self._check_labelled(np.array([index], np.int64))
        if is_built_in(transform):
            return self._assembler().sample(record, transform.next_seed())
        # Outside ShardLoader a Compose runs as given, so it draws just what it would with ImageFolder.
        assembler = self._assembler(as_given=True)
        if transform is not None and assembler.followers:
            return self._assembler().sample(record, draw_seed())
        return assembler.sample(record, None)

    def __getitems__(self, indices: Sequence[int]) -> list[tuple[Any, ...]]:
        """What a stock `DataLoader` calls for a batch."""
        samples = [self[index] for index in indices]
        if self._needs_labels:
            self._check_labelled(np.asarray(indices, np.int64))
        return samples

    def _assembler(self, **options: bool) -> Assembler:
        return Assembler(self._catalogue.pick(self.fields), self.transform, self.target_transform, **options)

    @cached_property
    def _needs_labels(self) -> bool:
        """Not without classes, nor in a split that has no label at all and is only predicted on."""
        if self.unlabelled is not None or LABEL not in self.fields or not self.classes:
            return False
        missing = self._catalogue.label.missing(self._stored)
        return bool(missing.any() and (self.split in (TRAIN, VAL) or not missing.all()))

    def _check_labelled(self, indices: Integers | None) -> None:
        missing = partial(self._catalogue.label.missing, self._stored)
        if self._needs_labels and missing(slice(None) if indices is None else indices).any():
            raise unlabelled_error(f"{missing().sum():,} of the samples in {self._stored}")

    @cached_property
    def targets(self) -> Any:
        """Every sample's class id as a list, or a float32 multi-hot row for each."""
        return self._catalogue.label.targets(self._stored)

    @property
    def samples(self) -> Sequence[tuple[str, Any]]:
        """Each sample's (path in the source, label), read on demand."""
        return _Samples(self._stored, self._catalogue.label)

    imgs = samples

    def __repr__(self) -> str:
        fold = "" if self.fold is None else f", fold={self.fold!r}"
        return (
            f"{type(self).__name__}({without_secrets(str(self.root))!r}, {self.split!r}{fold}: "
            f"{len(self):,} samples, {len(self.classes):,} classes)"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "targets"}


def _locate(path: str | os.PathLike[str], split: str | None) -> tuple[str, str]:
    """The dataset's folder and the split, which may be given as if it were a folder inside."""
    is_url = remote.is_url(os.fspath(path))
    folder = remote.absolute(path if is_url else Path(path).expanduser())
    place, mark, query = folder.partition("?") if remote.is_web(folder) else (folder, "", "")
    parent, _, name = place.rpartition("/")
    named = _SPLIT_FOLDERS.get(name)
    if named is None or (remote.exists(remote.below(folder, MANIFEST)) if is_url else os.path.exists(folder)):
        return folder, TRAIN if split is None else split
    if split not in (None, named):
        raise ValueError(
            f"{without_secrets(folder)} names the split {named!r}, and the split argument {split!r}: "
            "give one."
        )
    return (parent or "/") + mark + query, named


@dataclass(frozen=True)
class _Samples(Sequence[tuple[str, Any]]):
    stored: StoredSplit
    label: Label

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        record = self.stored.record(index, {})
        return record.path(), self.label.value(record)
