"""What the sections are made of: images, pairs of them, and lists that are cut to their worst cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypeVar

from prep.fields.kind import Drawing, PixelKind

_T = TypeVar("_T")

StageState = Literal["done", "missing", "stale", "unfinished"]


@dataclass(frozen=True)
class Excerpt(Generic[_T]):
    """The first of `total` items."""

    shown: Sequence[_T]
    total: int

    @property
    def hidden(self) -> int:
        return self.total - len(self.shown)


class Stored(NamedTuple):
    """Where an image's bytes lie in the workspace or the dataset."""

    part: str
    offset: int
    length: int
    checksum: int


class Picture(NamedTuple):
    """The value of a field that has pixels."""

    field: PixelKind
    stored: Stored


@dataclass(frozen=True)
class Tile:
    """One image."""

    path: str
    status: str
    """As in `prep list`, or `against` for an image of another dataset, of which only the path is known."""
    split: str | None = None
    """Where it is; if it is not kept, where the source had it."""
    fold: int | None = None
    drawings: Sequence[Drawing] = ()
    """One for each field."""
    original: tuple[int, int] | None = None
    size: tuple[int, int] | None = None
    pictures: Sequence[Picture] = ()
    """The image, and then the files that follow it."""
    is_keeper: bool = False
    """Whether duplicates were dropped in its favour."""
    actions: Sequence[str] = ()
    """The corrections of this image alone that `--overrides` would take."""
    digest: bytes | None = None
    """Of the original. Equal files cannot be said not to match."""

    @property
    def labels(self) -> Sequence[str]:
        """The label is the field after the image in every schema."""
        return self.drawings[1].names if self.drawings else ()


@dataclass(frozen=True)
class Pair:
    ours: Tile
    theirs: Tile | None
    score: float | None
    """If dedupe matched these very two."""
