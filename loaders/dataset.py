"""`ShardDataset`: one split of a prepared dataset, standing in for torchvision's `ImageFolder`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np
from torch.utils.data import Dataset, get_worker_info

from loaders.cache import Cache
from loaders.hashing import Integers
from loaders.pipeline import Transform
from loaders.samples import (
    FOR_A_BATCH,
    Assembler,
    Unlabelled,
    checked_fields,
    checked_unlabelled,
    unlabelled_error,
)
from loaders.seeding import draw_seed
from loaders.stored import Fold, StoredSplit
from loaders.stream import ShardStream, is_shard_pattern
from loaders.transforms import is_built_in
from prep.format import UNLABELLED, remote, without_secrets
from prep.format.manifest import MANIFEST

_SPLIT_FOLDERS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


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
        self.split, self.fold, self.fields = split, fold, checked_fields(fields)
        self.transform, self.target_transform = transform, target_transform
        self._stored = StoredSplit(path, split, fold)
        self.unlabelled = checked_unlabelled(unlabelled)
        if unlabelled == "skip":
            self._stored.skip_unlabelled()
        manifest = self._stored.reader.manifest
        self.root, self.multi_label = self._stored.reader.root, manifest.multi_label
        self.classes = list(manifest.classes)
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}
        for member in ("text", "mask"):
            if member in self.fields and member not in manifest.members:
                raise ValueError(f"{self._stored} was prepared without any {member}: leave out that field.")
        if cache_dir is not None:
            self._stored.reader.cache = Cache(cache_dir, cache_size, manifest)
        if preload:
            self._stored.preload()

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, index: SupportsIndex) -> tuple[Any, ...]:
        self._stored.reader.check_index()
        record, transform = self._stored.record(index), self.transform
        if self._needs_labels and (FOR_A_BATCH.get() or get_worker_info()):  # also through a wrapper
            self._check_labelled(np.array([index], np.int64))
        if is_built_in(transform):
            assembler = Assembler(self.fields, transform, self.target_transform, transform.pipeline)
            return assembler.sample(record, transform.next_seed())
        if "mask" in self.fields and transform is not None:
            return Assembler.fused(self.fields, transform, self.target_transform).sample(record, draw_seed())
        # Outside ShardLoader a Compose runs as given, so it draws just what it would with ImageFolder.
        return Assembler(self.fields, transform, self.target_transform, None).sample(record, None)

    def __getitems__(self, indices: Sequence[int]) -> list[tuple[Any, ...]]:
        """What a stock `DataLoader` calls for a batch."""
        samples = [self[index] for index in indices]
        if self._needs_labels:
            self._check_labelled(np.asarray(indices, np.int64))
        return samples

    @cached_property
    def _needs_labels(self) -> bool:
        """Not without classes, nor in a split that has no label at all and is only predicted on."""
        if self.unlabelled is not None or "label" not in self.fields or not self.classes:
            return False
        missing = self._stored.unlabelled()
        return bool(missing.any() and (self.split in ("train", "val") or not missing.all()))

    def _check_labelled(self, indices: Integers | None) -> None:
        chosen = slice(None) if indices is None else indices
        if self._needs_labels and self._stored.unlabelled(chosen).any():
            raise unlabelled_error(f"{self._stored.unlabelled().sum():,} of the samples in {self._stored}")

    @cached_property
    def targets(self) -> Any:
        """Every sample's class id as a list, or a float32 multi-hot row for each."""
        if not self.multi_label:
            return self._stored.column("label").tolist()
        samples, classes = self._stored.memberships()
        rows = np.zeros((len(self), len(self.classes)), np.float32)
        rows[samples, classes] = 1
        rows[self._stored.unlabelled()] = UNLABELLED
        return rows

    @property
    def samples(self) -> Sequence[tuple[str, Any]]:
        """Each sample's (path in the source, label), read on demand."""
        return _Samples(self._stored)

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
        return folder, "train" if split is None else split
    if split not in (None, named):
        raise ValueError(
            f"{without_secrets(folder)} names the split {named!r}, and the split argument {split!r}: "
            "give one."
        )
    return (parent or "/") + mark + query, named


@dataclass(frozen=True)
class _Samples(Sequence[tuple[str, Any]]):
    stored: StoredSplit

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        record = self.stored.record(index)
        return record.field("path"), record.field("label")
