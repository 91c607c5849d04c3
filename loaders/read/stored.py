"""The stored side of a `ShardDataset`: its rows of the index, and reading one of them."""

import io
import json
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from multiprocessing.context import get_spawning_popen
from typing import Any, Literal, SupportsIndex

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from loaders.order.hashing import Integers
from loaders.pixels.pictures import Decoded, Encoded, Picture, Pixels, Size
from loaders.read.preload import Preloaded, preload
from loaders.read.readahead import read_ahead
from loaders.read.reader import Fetched, Reader
from prep.format import TRAIN, VAL, ShardError, read_manifest, without_secrets
from prep.format.schema import META

Fold = int | Literal["all"] | None


class StoredSplit:
    """A split, or one side of a fold. Read-only once loaded, so copies of a dataset share it."""

    def __init__(self, root: str, split: str, fold: Fold, version: str | None = None) -> None:
        self.split, self.fold = split, fold
        self.reader, self._rows = _open(root, split, fold, version)
        self._part = "" if self._rows is None else f" fold {fold}"
        self.preloaded: Preloaded | None = None

    def __len__(self) -> int:
        return len(self.reader if self._rows is None else self._rows)

    def __str__(self) -> str:
        return f"{without_secrets(self.reader.root)} ({self.split})"

    @property
    def identity(self) -> str:
        """Equal for the same samples in the same order, wherever they are stored."""
        return f"{self.reader.manifest.id} {self.split}{self._part}"

    def skip_unlabelled(self, missing: NDArray[np.bool_]) -> None:
        if missing.any():
            self._rows, self._part = self.rows(None)[~missing], f"{self._part} labelled"

    def column(self, name: str, indices: Integers | slice = slice(None)) -> Integers:
        """A column of the index, such as `width` or `height`."""
        return self.values(name, indices).astype(np.int64)

    def values(self, name: str, indices: Integers | slice = slice(None)) -> NDArray[Any]:
        """The same in its own type."""
        return np.asarray(self.reader.index[name][indices if self._rows is None else self._rows[indices]])

    def median_side(self, indices: slice = slice(None)) -> int:
        """Of the images' shorter sides."""
        return int(np.median(np.minimum(self.column("width", indices), self.column("height", indices))))

    def rows(self, indices: Integers | None) -> Integers:
        """Where these samples, or all, stand in the reader's index."""
        if indices is None:
            return np.arange(len(self)) if self._rows is None else self._rows
        return indices % len(self) if self._rows is None else self._rows[indices]

    def to_read(self, members: Iterable[str]) -> list[str]:
        """Those of these members that have to come from the shards."""
        return sorted(set(members) - ({"image"} if self.preloaded else set()))

    def record(self, index: SupportsIndex, fetched: Fetched, shown: int | None = None) -> "StoredRecord":
        """Whatever is not among the bytes that were `fetched` ahead is read."""
        number, count = operator.index(index), len(self)
        if not -count <= number < count:
            raise IndexError(f"Index {number} is outside the {count} samples of {self}.")
        number %= count
        row = number if self._rows is None else self._rows.item(number)
        return StoredRecord(self, row, number, fetched, number if shown is None else shown)

    def preload(self) -> None:
        self.preloaded = preload(str(self), self.column("height"), self.column("width"), self._pixels)

    def _pixels(self, indices: range) -> Iterator[Pixels]:
        members = ["image"] if self.reader.is_remote else []
        found = read_ahead(self.reader, [self.rows(np.array(indices))], members)
        return (self.record(*pair).picture().pixels() for pair in zip(indices, found, strict=True))

    def __deepcopy__(self, memo: object) -> "StoredSplit":
        return self

    def __getstate__(self) -> dict[str, Any]:
        # Shared memory can pass only to a process that is starting. Any other copy decodes as it goes.
        return {**vars(self), "preloaded": self.preloaded if get_spawning_popen() else None}


def _open(root: str, split: str, fold: Fold, version: str | None) -> tuple[Reader, Integers | None]:
    """The reader of a split, and its rows that belong to the dataset unless all do."""
    manifest, name = read_manifest(root, version), without_secrets(root)
    folds = f"fold=0 to {manifest.folds - 1}"
    if fold is None or fold == "all":
        if split == VAL and manifest.folds and split not in manifest.splits:
            raise ValueError(f"{name} has folds in place of val: pass {folds}.")
        if split == TRAIN and manifest.folds and fold is None:
            raise ValueError(
                f"The train split of {name} holds the val samples of every fold: pass {folds} as for val, "
                "or fold='all' to train on them all."
            )
    elif isinstance(fold, str) or not 0 <= operator.index(fold) < manifest.folds:
        remedy = f"pass {folds}" if manifest.folds else "run `prep split --folds K`"
        raise ValueError(f"{name} has no fold {fold!r}: {remedy}.")
    elif split in (TRAIN, VAL):
        reader = Reader(root, TRAIN, manifest.id)
        return reader, np.flatnonzero((reader.index["fold"] == fold) == (split == VAL))
    return Reader(root, split, manifest.id), None


@dataclass(slots=True)
class StoredRecord:
    split: StoredSplit
    row: int
    index: int
    fetched: Fetched
    shown: int
    """The field `index`, which in a mix is another than `index` here."""

    def picture(self) -> Picture:
        if (preloaded := self.split.preloaded) is not None:
            return Decoded(preloaded.pixels(self.index))
        return Encoded(self.read("image"), Size(self.number("height"), self.number("width")), self.error)

    def opened(self, name: str) -> Image.Image:
        return Image.open(io.BytesIO(self.read(name)), formats=("PNG",))

    def member(self, name: str, default: bytes) -> bytes:
        return self.read(name) if self.split.reader.has(self.row, name) else default

    def number(self, name: str) -> int:
        return int(self.split.reader.index[name].item(self.row))

    def path(self) -> str:
        return str(json.loads(self.read(META))["path"])

    def error(self, what: str) -> ShardError:
        reader = self.split.reader
        return ShardError(
            f"Sample {reader.key(self.row)} in {reader.shard_path(self.row)} matches its checksum but "
            f"{what}: prepare the dataset again."
        )

    def read(self, name: str) -> bytes:
        return self.split.reader.member(self.row, name, self.fetched)
