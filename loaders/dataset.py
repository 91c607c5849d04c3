"""`ShardDataset`: one split of a prepared dataset, standing in for torchvision's `ImageFolder`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from loaders.base import StoredDataset
from loaders.fields import Catalogue, Fields, names_in
from loaders.fields.base import Label, Unlabelled, checked_unlabelled
from loaders.fields.objects import OBJECTS
from loaders.mix import Mix
from loaders.pixels.pipeline import Transform
from loaders.read.cache import Cache
from loaders.read.levels import HasLevels
from loaders.read.stored import Fold, StoredSplit
from loaders.read.table import HasTable, read_table
from loaders.stream import ShardStream, is_shard_pattern
from prep.format import TEST, TRAIN, VAL, remote, without_secrets
from prep.format.manifest import MANIFEST

if TYPE_CHECKING:
    import pyarrow as pa

_SPLIT_FOLDERS = {"train": TRAIN, "val": VAL, "valid": VAL, "validation": VAL, "test": TEST}


class ShardDataset(HasTable, HasLevels, StoredDataset):
    """A map-style dataset. Every read is checked against its checksum, or raises `ShardError`.

    ImageFolder's spellings work too: `ShardDataset("data/val", transform)`, and `root=` for the path.
    Given a pattern of tar files in place of a folder, it returns a `ShardStream` of them. Given a list of
    splits, it returns a `Mix` of those.

    Args:
        path: The OUT of `prep shard` or `prep run`: a folder, or a URL such as `s3://bucket/data`.
        split: "train" unless the path ends in another. With `fold`, "val" is that fold of the train
            shards and "train" is the rest, or every fold with `fold="all"`.
        transform: Takes a PIL image; with the `mask` field, takes and returns an image and a mask.
        target_transform: Takes the label or, if that is not among the fields, the mask or the text.
        fields: What a sample's tuple holds: any of image, label, index, path, text, mask, objects, meta
            and the names of `--field` and `--pair`. A dict such as `{"pixel_values": "image"}` makes samples
            and batches dicts with its keys.
        unlabelled: "skip" leaves out the samples without a label, and "keep" gives them -1 or NaN. Where
            others have one, loaders need to be told which.
        object_masks: Give `objects` a mask for each object.
        preload: Decode everything now and keep the pixels in memory, once for all workers.
        cache_dir: A local folder that keeps what is read, for all ranks and for later runs.
        cache_size: The most bytes that it may hold.
        version: The `id` of the dataset to open: the present one, or the one before the last update.
    """

    def __new__(cls, path: Any = None, *args: Any, **options: Any) -> "ShardDataset":
        if cls is ShardDataset and is_shard_pattern(path):
            return ShardStream(path, *args, **options)  # type: ignore[return-value]
        if isinstance(splits := args[0] if args else options.get("split"), list | tuple):
            if len(set(splits)) < len(splits):
                raise ValueError(f"Name each split once, not {splits!r}.")
            options.pop("split", None)
            return Mix([cls(path, split, *args[1:], **options) for split in splits])  # type: ignore[return-value]
        return super().__new__(cls)

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        split: str | Sequence[str] | Transform | None = None,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        *,
        fields: Fields = ("image", "label"),
        fold: Fold = None,
        unlabelled: Unlabelled = None,
        object_masks: bool = False,
        preload: bool = False,
        cache_dir: str | os.PathLike[str] | None = None,
        cache_size: float = 50e9,
        version: str | None = None,
        root: str | os.PathLike[str] | None = None,
    ) -> None:
        location = root if path is None else path
        if location is None or (path is not None and root is not None):
            raise TypeError("ShardDataset needs one path: the output folder of `prep run`.")
        if callable(split):
            if target_transform is not None and transform is not None:
                raise TypeError("ShardDataset got three transforms: the second argument is the split.")
            split, transform, target_transform = None, split, transform or target_transform
        path, split = _locate(location, cast(str | None, split))
        self.split, self.fold, self.unlabelled = split, fold, checked_unlabelled(unlabelled)
        self.transform, self.target_transform = transform, target_transform
        self._stored = StoredSplit(path, split, fold, version)
        self.root, manifest = self._stored.reader.root, self._stored.reader.manifest
        self._catalogue = Catalogue(manifest.schema, indexed=True, object_masks=object_masks)
        self.fields, label = self._catalogue.checked(fields, str(self._stored)), self._catalogue.label
        self.classes, self.multi_label = list(label.classes), manifest.schema.label.is_list
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}
        self.field_classes = {name: list(classes) for name, classes in self._catalogue.classes.items()}
        self.object_classes = self.field_classes.get(OBJECTS, [])
        if object_masks and OBJECTS not in names_in(self.fields):
            raise ValueError(f"object_masks needs {OBJECTS!r} among the fields.")
        if unlabelled == "skip":
            self._stored.skip_unlabelled(label.missing(self._stored))
        if cache_dir is not None:
            self._stored.reader.cache = Cache(cache_dir, cache_size, manifest)
        if preload:
            self._stored.preload()

    @property
    def id(self) -> str:
        """A digest of the dataset's samples, splits and settings, to log with a run."""
        return self._stored.reader.manifest.id

    def _read_table(self) -> "pa.Table":
        return read_table(self._stored)

    def _splits(self) -> list[StoredSplit]:
        return [self._stored]

    @cached_property
    def targets(self) -> Any:
        """Every sample's class id or number as a list, or a float32 multi-hot row for each."""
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
        return {name: value for name, value in super().__getstate__().items() if name != "targets"}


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
