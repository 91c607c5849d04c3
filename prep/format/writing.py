"""What a format provides in order to be written. Indexing, resuming and checking are the same for all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from prep.format.batches import Batch, Offsets
from prep.format.manifest import Split
from prep.format.schema import Schema
from prep.format.storage import Store

Samples = Callable[[str], Iterable[Any]]
"""Gives a column of one split in stored order: `key`, `width`, `height`, `meta`, or a field's name."""


class Target(NamedTuple):
    """A shard that is about to be written."""

    path: Path
    """A local file, which becomes the shard once it is whole."""
    store: Store
    schema: Schema
    split: str
    form: str | None = None
    """As `Tree.form`."""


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
    stems: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By split, what each sample's files are called, unless that is its key."""
    form: str | None = None
    """What the format has chosen for the whole dataset, where it has several ways to write a sample."""


class Format(ABC):
    name: ClassVar[str]
    shard_pattern: ClassVar[str]
    """The name of a shard, with `{}` for its split and number."""
    suits_threads: ClassVar[bool] = False
    """Whether writing mostly runs outside Python, so that threads can share the work."""
    holds_only_files: ClassVar[bool] = False
    """Whether a shard is made of `Batch.files` alone, so that the names of classes do not shape it."""

    @abstractmethod
    def write(self, target: Target, batches: Iterable[Batch]) -> Written: ...

    def extra_names(self, splits: Iterable[str]) -> list[str]:
        """The files that other readers look for."""
        return []

    def extras(self, store: Store, schema: Schema, splits: Mapping[str, Split]) -> Iterable[Iterable[bytes]]:
        """The content of each of `extra_names`, in pieces. The shards are in `store` by now."""
        return []

    def folders(self, schema: Schema, splits: Iterable[str]) -> list[str]:
        """The top folders that hold a file for each sample."""
        return []

    def check(self, schema: Schema) -> None:  # noqa: B027
        """Refuse fields that the format cannot do with. `prep run` asks before it decodes anything."""

    def tree(self, schema: Schema, splits: Mapping[str, Samples]) -> Tree:
        """Plan for a dataset and say what the format cannot hold of it, or refuse its samples."""
        return Tree()

    def shard_name(self, split: str, number: int, count: int) -> str:
        """Of one of the `count` shards of a split."""
        return self.shard_pattern.format(f"{split}-{number:06}")
