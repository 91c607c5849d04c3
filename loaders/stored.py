"""The stored side of a `ShardDataset`: its rows of the index, and reading one of them."""

import io
import json
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.context import get_spawning_popen
from typing import Any, Literal, SupportsIndex

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from loaders.decode import Padded, Pixels, decode
from loaders.geometry import Size
from loaders.hashing import Integers
from loaders.jpeg import Box, cut_down
from loaders.preload import Preloaded, preload
from loaders.readahead import read_ahead
from loaders.remote import Fetched, Reader
from prep.format import UNLABELLED, ShardError, read_manifest, without_secrets

Fold = int | Literal["all"] | None

_MEMBERS_OF_FIELD = {
    "image": ["image"],
    "mask": ["image", "mask"],
    "text": ["text"],
    "path": ["meta"],
    "meta": ["meta"],
}


class StoredSplit:
    """A split, or one side of a fold. Read-only once loaded, so copies of a dataset share it.

    Attributes:
        fetched: The bytes that came with the step in hand. They are kept here so that a subclass's own
            `__getitem__` finds them too. Whatever is not among them is read, so stale ones do no harm.
    """

    def __init__(self, root: str, split: str, fold: Fold) -> None:
        self.split = split
        self.reader, self._rows = _open(root, split, fold)
        self._part = "" if self._rows is None else f" fold {fold}"
        self._preloaded: Preloaded | None = None
        self.fetched: Fetched = {}

    def __len__(self) -> int:
        return len(self.reader if self._rows is None else self._rows)

    def __str__(self) -> str:
        return f"{without_secrets(self.reader.root)} ({self.split})"

    @property
    def identity(self) -> str:
        """Equal for the same samples in the same order, wherever they are stored."""
        return f"{self.reader.manifest.id} {self.split}{self._part}"

    def skip_unlabelled(self) -> None:
        if (missing := self.unlabelled()).any():
            self._rows, self._part = self.rows(None)[~missing], f"{self._part} labelled"

    def column(self, name: str, indices: Integers | slice = slice(None)) -> Integers:
        """A column of the index, such as `width` or `height`."""
        rows = indices if self._rows is None else self._rows[indices]
        values: Integers = self.reader.index[name][rows].astype(np.int64)
        return values

    def rows(self, indices: Integers | None) -> Integers:
        """Where these samples, or all, stand in the reader's index."""
        rows = np.arange(len(self)) if self._rows is None else self._rows
        return rows if indices is None else rows[indices]

    def members(self, fields: Sequence[str]) -> tuple[str, ...]:
        """What has to be read from the shards to give these fields."""
        needed = {member for field in fields for member in _MEMBERS_OF_FIELD.get(field, ())}
        return tuple(sorted(needed if self._preloaded is None else needed - {"image"}))

    def unlabelled(self, indices: Integers | slice = slice(None)) -> NDArray[np.bool_]:
        name = "label_count" if self.reader.manifest.multi_label else "label"
        return np.equal(self.column(name, indices), UNLABELLED)

    def memberships(self) -> tuple[Integers, Integers]:
        """Every (sample, class) pair, as two arrays, by sample."""
        if self.reader.label_ids is None:
            labels = self.column("label")
            samples = np.flatnonzero(labels != UNLABELLED)
            return samples, labels[samples]
        counts = self.column("label_count").clip(0)
        shifts = self.column("label_start") - (np.cumsum(counts) - counts)
        classes = self.reader.label_ids[np.repeat(shifts, counts) + np.arange(counts.sum())]
        return np.repeat(np.arange(len(self)), counts), classes.astype(np.int64)

    def record(self, index: SupportsIndex) -> "StoredRecord":
        number, count = operator.index(index), len(self)
        if not -count <= number < count:
            raise IndexError(f"Index {number} is outside the {count} samples of {self}.")
        number %= count
        row = number if self._rows is None else self._rows.item(number)
        return StoredRecord(self.reader, row, number, self._preloaded, self.fetched)

    def preload(self) -> None:
        self._preloaded = preload(str(self), self.column("height"), self.column("width"), self._pixels)

    def _pixels(self, indices: range) -> Iterator[Pixels]:
        records = [self.record(index) for index in indices]
        if self.reader.is_remote:
            found = read_ahead(self.reader, [np.array([record.row for record in records])], ["image"])
            records = [replace(record, fetched=one) for record, one in zip(records, found, strict=True)]
        return (record.pixels() for record in records)

    def __deepcopy__(self, memo: object) -> "StoredSplit":
        return self

    def __getstate__(self) -> dict[str, Any]:
        # Shared memory can pass only to a process that is starting. Any other copy decodes as it goes.
        return {**vars(self), "fetched": {}, "_preloaded": self._preloaded if get_spawning_popen() else None}


def _open(root: str, split: str, fold: Fold) -> tuple[Reader, Integers | None]:
    """The reader of a split, and its rows that belong to the dataset unless all do."""
    manifest, name = read_manifest(root), without_secrets(root)
    folds = f"fold=0 to {manifest.folds - 1}"
    if fold is None or fold == "all":
        if split == "val" and manifest.folds and split not in manifest.splits:
            raise ValueError(f"{name} has folds in place of val: pass {folds}.")
        if split == "train" and manifest.folds and fold is None:
            raise ValueError(
                f"The train split of {name} holds the val samples of every fold: pass {folds} as for val, "
                "or fold='all' to train on them all."
            )
    elif isinstance(fold, str) or not 0 <= operator.index(fold) < manifest.folds:
        remedy = f"pass {folds}" if manifest.folds else "run `prep split --folds K`"
        raise ValueError(f"{name} has no fold {fold!r}: {remedy}.")
    elif split in ("train", "val"):
        reader = Reader(root, "train")
        return reader, np.flatnonzero((reader.index["fold"] == fold) == (split == "val"))
    return Reader(root, split), None


@dataclass(slots=True)
class StoredRecord:
    reader: Reader
    row: int
    index: int
    preloaded: Preloaded | None
    fetched: Fetched

    @property
    def size(self) -> Size:
        index = self.reader.index
        return Size(index["height"].item(self.row), index["width"].item(self.row))

    def pixels(self, rows: int | None = None) -> Pixels:
        height, width = self.size
        return self.decoder(Box(0, 0, height if rows is None else rows, width), False)()

    def decoder(self, box: Box, padded: bool) -> Callable[[], Padded]:
        if self.preloaded is not None:
            return partial(box.of, self.preloaded.pixels(self.index))
        return partial(self._decode, *cut_down(self._read("image"), box), padded)

    def _decode(self, data: bytes, box: Box, padded: bool) -> Padded:
        try:
            return box.of(decode(data, padded=padded))
        except OSError as error:
            raise ShardError(
                f"Sample {self.reader.key(self.row)} in {self.reader.shard_path(self.row)} matches its "
                f"checksum but cannot be decoded ({error}): prepare the dataset again."
            ) from error

    def field(self, name: str) -> Any:
        match name:
            case "label":
                return self._label()
            case "index":
                return self.index
            case "text":
                return self._read(name).decode() if self.reader.has(self.row, name) else ""
            case "mask":
                return Image.open(io.BytesIO(self._read(name)), formats=("PNG",))
        meta = json.loads(self._read("meta"))
        return meta["path"] if name == "path" else meta

    def _read(self, member: str) -> bytes:
        return self.reader.member(self.row, member, self.fetched)

    def _label(self) -> Any:
        index, ids = self.reader.index, self.reader.label_ids
        if ids is None:
            return index["label"].item(self.row)
        start, count = index["label_start"].item(self.row), index["label_count"].item(self.row)
        target = np.full(len(self.reader.manifest.classes), min(count, 0), np.float32)
        target[ids[start : start + max(count, 0)]] = 1
        return torch.from_numpy(target)
