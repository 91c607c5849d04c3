"""What a container is, and the listing that it works on."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING, ClassVar, NamedTuple, Protocol

from xxhash import xxh3_64_intdigest

from prep.format import Field
from prep.images import Encoded
from prep.options.resize import ResizeOptions
from prep.sources.containers.index import Dataset
from prep.sources.stores import STORES, read_stored
from prep.sources.stores.packed import Entries, Keyed
from prep.sources.stores.store import Entry

if TYPE_CHECKING:
    from prep.sources.stores.cells import Cells

Reel = Callable[[str], Encoded]
"""Gives the picture at an address in one file, or at "" its only one. It is quickest in the file's order."""

FAULT = "!"
"""Begins an address that is only the reason why its picture cannot be had."""

SHARD_NAME = re.compile(r"(?s)(?P<set>.*)-(?P<number>\d{5})-of-(?P<count>\d{5})(?:-\w+)?\.\w+")
"""As in `train-00001-of-00008.parquet`."""


class Reading(Protocol):
    """A `ReadAhead`, which stands above the containers."""

    def read(self, entry: Entry) -> bytes: ...
    def close(self) -> None: ...


class Opening(NamedTuple):
    """What a container has to go by, besides the listing."""

    options: ResizeOptions
    read_all: Callable[[Iterable[Entry]], Reading]
    is_wanted: Callable[[str], bool]
    """Whether the globs let a path of the source through."""
    spool: Path
    """For long columns; see `prep.spill`."""


@dataclass
class Listing:
    """The files of one source, from all its stores."""

    dataset: Dataset | None
    """If `prep` wrote the source."""
    images: Entries = field(default_factory=Entries)
    described: Entries = field(default_factory=Entries)
    """Further images, of which their container says all, so that no layout or sidecar applies to them."""
    others: Entries = field(default_factory=Entries)
    """The files that are not images."""
    kinds: dict[str, str] = field(default_factory=dict)
    """By path, of the `others` that are counted apart."""
    shards: set[str] = field(default_factory=set)
    """The folders that stand for WebDataset shards; "" if the source itself is one."""

    def remove(self, paths: Collection[str] | Keyed) -> None:
        if paths:
            self.images = self.images.where(lambda entry: entry.path not in paths)
            self.others = self.others.where(lambda entry: entry.path not in paths)

    def shard_of(self, path: str) -> str | None:
        """The shard that holds this file or folder."""
        while self.shards and path not in self.shards:
            if not path:
                return None
            path = path.rpartition("/")[0]
        return path if self.shards else None

    def extra_members(self) -> set[str]:
        """Images such as `k.depth.png` in a shard whose sample `k` has its own `k.jpg`."""
        images = self.images if self.shards else ()
        dotted = [image.path for image in images if sample_stem(image.path) != image.stem]
        own = set(map(sample_stem, dotted)).intersection(image.stem for image in images if dotted)
        return {path for path in dotted if sample_stem(path) in own and self.shard_of(path) is not None}


class Classes(NamedTuple):
    """Of a column whose cells are class names, or JSON lists of them."""

    names: tuple[str, ...]
    """By id."""
    is_list: bool


@dataclass(frozen=True)
class StoredObjects:
    field: Field
    members: "Cells"
    """Each picture's `KEY.objects.json`."""


@dataclass(frozen=True)
class Contents:
    """What a container says of its pictures. Each column has a cell for each of `paths`."""

    paths: "Cells"
    values: Mapping[str, "Cells"]
    """By their names in a scan's rows: `label`, `given_split` and the like."""
    columns: Mapping[str, "Cells"]
    group_column: str | None = None
    """The one of `columns` whose pictures must share a split."""
    class_order: tuple[str, ...] = ()
    """The classes by id, if it numbers them."""
    files: Mapping[str, int] = field(default_factory=dict)
    """If the pictures are rows of tables, how many each has.

    Labels and splits are then to be guessed, from `columns` that have no nulls.
    """
    missing: Sequence[str] = ()
    """The further files that the names of those call for."""
    classes: Mapping[str, Classes] = field(default_factory=dict)
    """By the name of the column."""
    objects: StoredObjects | None = None
    targets: Mapping[Field, "Cells"] = field(default_factory=dict)
    """Numbers, further classes and paired images, each with its values."""


class Container:
    """A kind of file that holds several pictures. Resize's workers import it, so it imports Arrow late."""

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = ()
    libraries: ClassVar[tuple[str, ...]] = ()
    """Those that it needs and that only the `extra` installs."""
    extra: ClassVar[str] = ""
    decodes: ClassVar[bool] = False
    """Whether its reel gives pictures that it decodes itself, and not the bytes of image files."""
    sequential: ClassVar[bool] = False
    """Whether a file is read from end to end, and sampled at `--fps`."""

    def recognises(self, path: str, head: bytes) -> bool:
        """Whether a file with an unknown suffix is one, by its first 132 bytes."""
        return False

    def open(self, listing: Listing, opening: Opening) -> Contents | None:
        """Put the pictures in the place of the files that hold them. None if the listing has no such file."""
        return None

    def read(self, entry: Entry) -> bytes:
        """The content of an entry that names this container, and is not `inside` a file."""
        return read_stored(entry)

    def reel(self, file: IO[bytes]) -> Reel:
        """Open a file to take the pictures inside it. Either step may raise `Undecodable`."""
        raise NotImplementedError


def faulty(file: Entry, reason: str) -> Entry:
    """The entry of a file that is to be rejected unread."""
    return file._replace(inside=f"{FAULT}{reason}@", whole=file.size)


def picture_in(file: Entry, number: int, last: int, inside: str, size: int, lot: int) -> Entry:
    """The entry of a picture. Numbers are padded, so that the order of the paths is that of the file."""
    lot = lot if STORES[file.store].seeks else 0  # or each worker would unpack all that comes before its lot
    return file._replace(
        path=f"{file.path}#{number:0{max(6, len(str(last)))}}",
        size=size,
        inside=inside,
        whole=file.size,
        lot=xxh3_64_intdigest(file.path.encode(), lot) >> 1 | 1,
    )


def sample_stem(path: str) -> str:
    """A shard's member without its extension, which WebDataset takes to begin at the name's first dot."""
    folder, name = posixpath.split(path)
    return posixpath.join(folder, name.partition(".")[0])
