"""What a format provides in order to be written. Indexing, resuming and checking are the same for all."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

from prep.format.batches import Batch, Offsets
from prep.format.manifest import Split
from prep.format.schema import Schema
from prep.format.storage import Store


class Target(NamedTuple):
    """A shard that is about to be written."""

    path: Path
    """A local file, which becomes the shard once it is whole."""
    store: Store
    schema: Schema
    split: str


class Written(NamedTuple):
    offsets: list[Offsets]
    checksum: str | None = None
    """Of the shard, if that came cheaply. Otherwise the file is read again."""


@dataclass(frozen=True)
class Tree:
    """What a format needs that writes a file for each sample. See `prep.format.tree`."""

    placeholders: Sequence[str] = ()
    """Empty files, which keep folders that would be empty."""
    naming: Sequence[object] = ()
    """Whatever else decides the files' names, as JSON values for the dataset's id."""


class Format(ABC):
    name: ClassVar[str]
    shard_pattern: ClassVar[str]
    """The name of a shard, with `{}` for its split and number."""
    extra_names: ClassVar[tuple[str, ...]] = ()
    """The files that other readers look for."""
    suits_threads: ClassVar[bool] = False
    """Whether writing mostly runs outside Python, so that threads can share the work."""

    @abstractmethod
    def write(self, target: Target, batches: Iterable[Batch]) -> Written: ...

    def extras(self, splits: Mapping[str, Split]) -> list[object]:
        """The JSON content of each of `extra_names`."""
        return []

    def folders(self, schema: Schema, splits: Iterable[str]) -> list[str]:
        """The top folders that hold a file for each sample."""
        return []

    def tree(self, schema: Schema, labels: Mapping[str, Iterable[list[int] | None]]) -> Tree:
        """Plan for a dataset whose splits have samples with these class ids, or refuse it."""
        return Tree()

    def shard_name(self, split: str, number: int) -> str:
        return self.shard_pattern.format(f"{split}-{number:06}")
