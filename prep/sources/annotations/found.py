"""What every reader of objects returns, and the gatherer that makes it from one object at a time."""

import math
import re
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from prep import spill
from prep.columns import Ints
from prep.decoding import UNREAD, unreadable
from prep.errors import PrepError
from prep.fields.objects.column import CORNERS, FARTHEST, ITEM

MOST_SIDE = 2**31 - 1
MOST_POINTS = 10_000

_SIDE = re.compile(r"(?i)left|right|(?<![a-z])[lr](?![a-z])|(?-i:^[LR](?=[A-Z][a-z]))")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


class Item(NamedTuple):
    """One object, as `prep.fields.objects.column.ITEM`."""

    name: str
    x1: float
    y1: float
    x2: float
    y2: float
    iscrowd: int = 0
    keypoints: Sequence[float] = ()
    outlines: Sequence[list[float]] = ()
    runs: str = ""


class Malformed(Exception):
    """What is wrong with an item, to follow the words that name it."""

    def at(self, where: str) -> PrepError:
        return PrepError(f"{where} {self}; mend it, or leave the file out.")


@dataclass(frozen=True)
class Found:
    """The objects in one file, or in all the files of a format that has one for each image."""

    name: str
    """For messages."""
    rows: Ints
    """The images that it describes, with or without objects."""
    sizes: Ints
    """The width and height that it declares for each, or zeros."""
    start: int
    """Where its objects begin in `Draft.items`."""
    owners: Ints
    """The row of each object, or -1 for one that is passed over."""
    classes: Sequence[str]
    """In the order of their ids."""
    points: Sequence[str] = ()
    mirrored: Sequence[int] = ()
    in_fractions: bool = False
    is_upright: bool = False
    """Whether the format's tools show an image after its EXIF turn."""

    @property
    def has_objects(self) -> bool:
        return bool(self.owners.max(initial=-1) >= 0)


class Gatherer:
    """Adds objects to `Draft.items`, which only one gatherer may do at a time."""

    def __init__(self, items: spill.Spill, rows: int) -> None:
        self._items, self._start = items, items.length
        self._sizes = np.full((rows, 2), -1, np.int32)
        self._run, self._owners = _Run(), array("i")
        self._names: set[str] = set()
        self._reach = Reach()

    def describe(self, row: int, width: float = 0, height: float = 0) -> None:
        """Tools write 0 or -1 for a size that they do not know."""
        is_known = 1 <= width <= MOST_SIDE and 1 <= height <= MOST_SIDE
        self._sizes[row] = (round(width), round(height)) if is_known else (0, 0)

    def size_of(self, row: int) -> tuple[int, int]:
        return self._sizes.item(row, 0), self._sizes.item(row, 1)

    def add(self, row: int, item: Item) -> None:
        self._run.add(row, item)
        if len(self._run.names) == 4 * spill.PIECE:
            self._put_away()

    def found(self, name: str, classes: Iterable[str] = (), points: Sequence[str] = ()) -> Found:
        """Classes that the source does not number follow those that it does, by name."""
        self._put_away()
        names = list(dict.fromkeys([*classes, *sorted(self._names)]))
        if unread := next((own for own in (*names, *points) if UNREAD in own), None):
            raise unreadable(f"A name in {name}", unread)
        rows, owners = np.flatnonzero(self._sizes[:, 0] >= 0).astype(np.int32), np.asarray(self._owners)
        flipped, in_fractions = _mirrored(points), self._reach.in_fractions
        return Found(name, rows, self._sizes[rows], self._start, owners, names, points, flipped, in_fractions)

    def _put_away(self) -> None:
        owners, items = self._run.by_row()
        self._owners.frombytes(owners.tobytes())
        self._items.add(pa.table({"item": items}))
        self._names.update(self._run.names)
        self._run, self._reach = _Run(), self._reach.with_those_of(items)


class _Run:
    """Numbers go straight into arrays, which Arrow takes over: as Python's, they take far more room."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._heads = array("d")  # the row, corners and crowd of each item
        self._runs: list[str] = []
        self._marks, self._corners = array("f"), array("f")
        self._mark_ends, self._corner_ends, self._outline_ends = (array("i", [0]) for _ in range(3))

    def add(self, row: int, item: Item) -> None:
        name, x1, y1, x2, y2, iscrowd, keypoints, outlines, runs = item
        self._heads.fromlist([row, x1, y1, x2, y2, iscrowd])
        self.names.append(name)
        self._runs.append(runs)
        self._marks.extend(keypoints)
        self._mark_ends.append(len(self._marks))
        for outline in outlines:
            self._corners.fromlist(outline)
            self._corner_ends.append(len(self._corners))
        self._outline_ends.append(len(self._corner_ends) - 1)

    def by_row(self) -> tuple[Ints, pa.Array]:
        """The rows and the items. In this order, those of neighbouring rows lie on the same pages."""
        heads, lists = np.asarray(self._heads).reshape(-1, 6).T, pa.ListArray.from_arrays
        polygons = lists(np.asarray(self._corner_ends), np.asarray(self._corners))
        values = [
            pa.array(self.names, pa.string()),
            *heads[1:5].clip(-FARTHEST, FARTHEST).astype(np.float32),
            heads[5].astype(np.int8),
            lists(np.asarray(self._mark_ends), np.asarray(self._marks)),
            lists(np.asarray(self._outline_ends), polygons),
            pa.array(self._runs, pa.string()),
        ]
        order = np.argsort(heads[0], kind="stable")
        items = pa.StructArray.from_arrays(values, fields=list(ITEM))
        return heads[0][order].astype(np.int32), items.take(order)


class Reach(NamedTuple):
    """Of the corners of boxes."""

    farthest: float = 0
    are_whole: bool = True

    def with_those_of(self, items: pa.Array) -> "Reach":
        corners = np.concatenate([items.field(corner).to_numpy() for corner in CORNERS])
        are_whole = self.are_whole and bool((corners == corners.round()).all())
        return Reach(corners.max(initial=self.farthest), are_whole)

    @property
    def in_fractions(self) -> bool:
        """No dataset has all its objects within the first pixel or so of their images."""
        return bool(self.farthest < 2 and not self.are_whole)


def number(text: str | None, what: str) -> float:
    try:
        value = float(text or "")
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise Malformed(f"has {text[:40]!r} for {what}, where a number belongs" if text else f"has no {what}")
    return value


def extent(outlines: Sequence[Sequence[float]]) -> tuple[float, float, float, float]:
    """The box around lists of x, y, x, y and so on."""
    xs, ys = ([value for outline in outlines for value in outline[axis::2]] for axis in (0, 1))
    return min(xs), min(ys), max(xs), max(ys)


def _mirrored(points: Sequence[str]) -> list[int]:
    """From names such as `left_eye`, `eye_r` and `LWrist`. Empty unless each of those has its twin."""
    places = {name.lower(): at for at, name in enumerate(points)}
    twins = [
        places.get(_SIDE.sub(lambda side: _OTHER_SIDE[side[0].lower()], name).lower(), -1) for name in points
    ]
    return twins if sorted(twins) == list(range(len(points))) != twins else []
