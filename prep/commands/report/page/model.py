"""What the page shows: the totals in full, and of every list only the worst cases."""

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
    """Where an image's bytes lie in the workspace."""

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


@dataclass(frozen=True)
class Fate:
    status: str
    split: str | None
    images: int

    @property
    def name(self) -> str:
        return self.split or self.status


@dataclass(frozen=True)
class ClassRow:
    name: str | None
    """None for the unlabelled images."""
    counts: list[int]
    """By split."""
    lacking: list[bool]
    """The splits that have labels, but not this one."""
    per_fold: tuple[int, int] | None
    """The least and the most."""


@dataclass(frozen=True)
class Balance:
    splits: dict[str, int]
    folds: list[int]
    classes: Excerpt[ClassRow]
    unlabelled: ClassRow | None
    lacking: int
    """Classes that some split lacks."""
    spread: tuple[int, int, int]
    """Images in the smallest, the median and the largest class."""
    multi_label: bool
    of_ranges: bool
    """Whether the classes are ranges of a number."""
    field: str
    of_boxes: bool
    """Whether the classes are those of objects, for want of labels."""
    is_balanced: bool
    """Whether split goes by them."""
    examples: list[Tile]
    """Of images with objects."""


@dataclass(frozen=True)
class Sizes:
    images: int
    bins: list[tuple[int, int, int]]
    """The least and the most pixels on the shorter side, and the images."""
    commonest: Excerpt[tuple[int, int, int]]
    """Width, height and images."""
    extremes: dict[str, Tile]
    small: int
    """Images that did not reach `--size`."""


@dataclass(frozen=True)
class Cluster:
    members: Excerpt[Tile]
    dropped: int
    kind: str
    score: float
    """Of its least certain match, as is `kind`."""
    weakest: tuple[str, ...]
    """The paths of that match."""


@dataclass(frozen=True)
class Conflict:
    about: str
    """The `plural` of a field."""
    members: Excerpt[Tile]


@dataclass(frozen=True)
class Matches:
    variants: Excerpt[Cluster]
    copies: Excerpt[Cluster]
    conflicts: Excerpt[Conflict]
    relabelled: Excerpt[Conflict]
    """Pairs of variants whose labels differ."""


LeakOutcome = Literal["open", "kept", "withheld", "dropped", "against", "against kept"]


@dataclass(frozen=True)
class Pair:
    ours: Tile
    theirs: Tile | None
    score: float | None
    """If dedupe matched these very two."""


@dataclass(frozen=True)
class Leaks:
    """The leaks with one outcome. An image may be under several causes."""

    outcome: LeakOutcome
    images: int
    causes: dict[str, Excerpt[Pair]]
    by_split: dict[str, tuple[int, int]]
    """For leaks that are only reported: the contaminated images of each split, and all of its images."""


@dataclass(frozen=True)
class Reason:
    text: str
    images: Excerpt[Tile]


@dataclass(frozen=True)
class Reasons:
    images: int
    reasons: Excerpt[Reason]


@dataclass(frozen=True)
class Findings:
    fates: list[Fate]
    balance: Balance
    sizes: Sizes
    matches: Matches | None
    """None without a current dedupe."""
    leaks: list[Leaks]
    grouping: list[str] | None
    """The declared ids that leaks were judged by; None if neither split nor audit has said."""
    rejected: Reasons
    filtered: Reasons
    warned: Reasons

    @property
    def images(self) -> int:
        return sum(fate.images for fate in self.fates)


@dataclass(frozen=True)
class Report:
    name: str | None
    stages: dict[str, StageState]
    settings: dict[str, dict[str, object]]
    """Of the stages that are done."""
    findings: Findings | None
    """None unless resize is done."""
