"""Objects as an Arrow column, and as the flat arrays that geometry works on.

A reader fills the column in the annotation's own coordinates. Resize's table has it in the stored pixels.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Floats, Ints, Mask, as_ints, whole

CORNERS = ("x1", "y1", "x2", "y2")
FARTHEST = 1e9
_NUMBERS = pa.list_(pa.float32())

ITEM = pa.struct(
    [
        ("name", pa.string()),
        *((corner, pa.float32()) for corner in CORNERS),
        ("iscrowd", pa.int8()),
        ("keypoints", _NUMBERS),  # x, y and visibility of the field's first points, which may be none
        ("outlines", pa.list_(_NUMBERS)),
        ("runs", pa.string()),  # at the row's width and height, or else the image's
    ]
)
ROW = pa.struct(
    [
        ("width", pa.int32()),  # that the annotation declares, or 0
        ("height", pa.int32()),
        ("in_fractions", pa.bool_()),  # of the sides, rather than in pixels
        ("is_upright", pa.bool_()),  # whether the format's tools always apply an EXIF turn
        ("items", pa.list_(ITEM)),
    ]
)
"""Null for an image that no annotation speaks of."""


def items_of(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Each row's list of objects."""
    return pc.struct_field(whole(column), "items")


def counts_of(column: pa.Array | pa.ChunkedArray) -> Ints:
    return np.maximum(as_ints(pc.list_value_length(pc.struct_field(column, "items"))), 0)


def names_of(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The class of each object. Unlike `items_of`, it copies nothing else."""
    return whole(pc.struct_field(pc.list_flatten(pc.struct_field(column, "items")), "name"))


def renamed(column: pa.Array, names: pa.Array) -> pa.Array:
    """`names` has a list for each row, with a name for each of its objects."""
    items = pa.StructArray.from_arrays(
        [names.flatten(), *items_of(column).flatten().flatten()[1:]], fields=list(ITEM)
    )
    values = [*column.flatten()[:-1], nested(items, _owners(names), len(column))]
    return pa.StructArray.from_arrays(values, fields=list(ROW), mask=column.is_null())


def nested(values: pa.Array, owners: Ints, count: int) -> pa.Array:
    """A list for each of `count` owners. `owners` has that of each value, in ascending order."""
    return pa.ListArray.from_arrays(_starts(owners, count), values)


def _starts(owners: Ints, count: int) -> Ints:
    return np.searchsorted(owners, np.arange(count + 1)).astype(np.int32)


def _owners(lists: pa.Array) -> Ints:
    return np.repeat(np.arange(len(lists)), np.maximum(as_ints(pc.list_value_length(lists)), 0))


def _floats(values: pa.Array) -> Floats:
    """A number too large for the column is infinite there, which arithmetic would make NaN."""
    return np.asarray(np.clip(values.to_numpy(), -FARTHEST, FARTHEST), np.float64)


class Outlines(NamedTuple):
    corners: Floats
    """(M, 2)"""
    polygon: Ints
    """Of each corner."""
    item: Ints
    """Of each polygon."""

    def only(self, polygons: Mask) -> "Outlines":
        chosen = polygons[self.polygon]
        return Outlines(
            self.corners[chosen], np.cumsum(polygons)[self.polygon[chosen]] - 1, self.item[polygons]
        )


class Flat(NamedTuple):
    """The N objects of some rows."""

    row: Ints
    names: pa.Array
    boxes: Floats
    """(N, 4)"""
    iscrowd: Ints
    keypoints: Floats
    """(N, K, 3)"""
    outlines: Outlines
    runs: pa.Array

    @classmethod
    def of(cls, lists: pa.Array, points: int) -> "Flat":
        items = lists.flatten()
        marks, polygons = items.field("keypoints"), items.field("outlines")
        keypoints = np.zeros((len(items), points * 3))
        keypoints[np.arange(points * 3) < as_ints(pc.list_value_length(marks))[:, None]] = _floats(
            marks.flatten()
        )
        corners = _floats(polygons.flatten().flatten()).reshape(-1, 2)
        return cls(
            _owners(lists),
            items.field("name"),
            np.stack([_floats(items.field(corner)) for corner in CORNERS], axis=1),
            items.field("iscrowd").to_numpy(),
            keypoints.reshape(len(items), points, 3),
            Outlines(corners, _owners(polygons.flatten())[::2], _owners(polygons)),
            items.field("runs"),
        )

    def only(self, chosen: Mask) -> "Flat":
        outlines = self.outlines.only(chosen[self.outlines.item])
        return Flat(
            self.row[chosen],
            self.names.filter(chosen),
            self.boxes[chosen],
            self.iscrowd[chosen],
            self.keypoints[chosen],
            outlines._replace(item=np.cumsum(chosen)[outlines.item] - 1),
            self.runs.filter(chosen),
        )

    def lists(self, rows: int) -> pa.Array:
        """The reverse of `of`."""
        keypoints, outlines = self._ragged(np.float32)
        corners = self.boxes.T.astype(np.float32)
        values = [self.names, *corners, self.iscrowd, keypoints, outlines, self.runs]
        return nested(pa.StructArray.from_arrays(values, fields=list(ITEM)), self.row, rows)

    def attributes(self, rows: int, classes: Sequence[str]) -> pa.Table:
        """The members of `prep.format.objects.Objects` for each row, in hundredths of a pixel."""
        keypoints, outlines = self._ragged(np.float64)
        values = {
            "boxes": pa.FixedSizeListArray.from_arrays(self.boxes.round(2).ravel(), 4),
            "labels": pc.index_in(self.names, pa.array(classes, pa.string())),
            "iscrowd": pa.array(self.iscrowd),
            "keypoints": keypoints,
            "outlines": outlines,
            "runs": self.runs,
        }
        return pa.table({name: nested(own, self.row, rows) for name, own in values.items()})

    def _ragged(self, kind: type[np.floating[Any]]) -> tuple[pa.Array, pa.Array]:
        count, points, _ = self.keypoints.shape
        marks, corners = (
            own.round(2).ravel().astype(kind) for own in (self.keypoints, self.outlines.corners)
        )
        polygons = pa.ListArray.from_arrays(
            2 * _starts(self.outlines.polygon, len(self.outlines.item)), corners
        )
        keypoints = pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32) * points * 3, marks)
        return keypoints, nested(polygons, self.outlines.item, count)
