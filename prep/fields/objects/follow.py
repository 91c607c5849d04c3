"""Objects get their image's turn, scale, crop and padding, and are clipped to what shows of it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pycocotools import mask as run_lengths

from prep.columns import Floats, Ints, Mask, as_mask
from prep.fields.objects.column import Flat, Outlines
from prep.images.geometry import Geometry, centre, set_upright, to_upright
from prep.images.model import Size


class Way(NamedTuple):
    """From one image's annotation to its stored pixels."""

    declared: Size
    unit: Size
    """How long the sides of the picture that was drawn on are, in the annotation's numbers."""
    orientation: int
    """The turn that is still to be made."""
    geometry: Geometry


class Followed(NamedTuple):
    objects: Flat
    empty: Ints
    """The rows of the objects that had no area inside their originals."""
    cropped: int
    """The other objects that were dropped, as nothing shows of them."""


def follow(objects: Flat, ways: Sequence[Way], mirrored: Sequence[int]) -> Followed:
    """`ways` has one for each row."""
    table = np.array(list(map(_plan, ways)))[objects.row]
    maps, window, original = table[:, :6].reshape(-1, 2, 3), table[:, 6:10], table[:, 10:]

    def moved(points: Floats, own: Floats) -> Floats:
        return own[..., 0] * points[..., :1] + own[..., 1] * points[..., 1:] + own[..., 2]

    def clipped(to: Floats) -> tuple[Floats, Mask]:
        inside = np.clip(ends, to[:, None, :2], to[:, None, 2:]).round(2)
        return inside.reshape(-1, 4), np.asarray(is_forward & (inside[:, 1] > inside[:, 0]).all(axis=1))

    is_forward = (objects.boxes[:, 2:] > objects.boxes[:, :2]).all(axis=1)
    ends = np.sort(moved(objects.boxes.reshape(-1, 2, 2), maps[:, None]), axis=1)
    (boxes, shows), (_, is_real) = clipped(window), clipped(original)

    places, seen = moved(objects.keypoints[..., :2], maps[:, None]).round(2), objects.keypoints[..., 2:]
    is_marked = ((places >= window[:, None, :2]) & (places <= window[:, None, 2:]) & (seen > 0)).all(axis=2)
    keypoints = np.concatenate([places, np.ceil(seen).clip(0, 2)], axis=2)
    keypoints[~is_marked] = 0
    if mirrored:
        in_mirror = np.linalg.det(maps[..., :2]) < 0
        keypoints[in_mirror] = keypoints[in_mirror][:, list(mirrored)]

    corners, polygon, item = objects.outlines
    outlines = _clipped(Outlines(moved(corners, maps[item[polygon]]), polygon, item), window)
    had_shape, has_shape = (
        np.bincount(own.item, minlength=len(boxes)) > 0 for own in (objects.outlines, outlines)
    )
    runs = objects.runs.to_pylist()
    for at in np.flatnonzero(shows & as_mask(pc.not_equal(objects.runs, ""))):
        runs[at] = _followed_runs(runs[at], ways[objects.row[at]])
        size = ways[objects.row[at]].geometry.canvas[::-1]
        had_shape[at], has_shape[at] = True, run_lengths.area({"size": size, "counts": runs[at]}) > 0
    is_cut = (boxes != ends.reshape(-1, 4).round(2)).any(axis=1)
    shows &= has_shape | ~had_shape | ~is_cut
    followed = objects._replace(
        boxes=boxes, keypoints=keypoints, outlines=outlines, runs=pa.array(runs, pa.string())
    )
    return Followed(followed.only(shows), objects.row[~is_real], int((is_real & ~shows).sum()))


@lru_cache(maxsize=4096)
def _plan(way: Way) -> Floats:
    """A 2×3 matrix; where on the canvas the picture shows; and where all of the original would."""
    original, box, scaled, canvas = map(
        np.array, (way.geometry.original, way.geometry.box, way.geometry.scaled, way.geometry.canvas)
    )
    scale, corner = scaled / (box[2:] - box[:2]), (canvas - scaled) // 2
    start = corner - box[:2] * scale
    matrix = (original * scale)[:, None] * to_upright(way.orientation) / (*way.unit, 1)
    matrix[:, 2] += start
    return np.concatenate([matrix.ravel(), corner, corner + scaled, start, start + original * scale])


def _clipped(outlines: Outlines, windows: Floats) -> Outlines:
    """Sutherland and Hodgman's clipping, of all polygons at once. `windows` has one for each object."""
    corners, polygon, item = outlines
    for edge, (axis, sign) in enumerate([(0, 1), (1, 1), (0, -1), (1, -1)]):
        depth = sign * (corners[:, axis] - windows[item, edge][polygon])
        if (inside := depth >= 0).all():
            continue
        after, last = np.arange(len(corners)) + 1, np.flatnonzero(np.diff(polygon, append=-1))
        after[last] = np.append(0, last[:-1] + 1)
        crosses = inside != inside[after]
        share = (depth[crosses] / (depth[crosses] - depth[after[crosses]]))[:, None]
        # Each corner gives itself if it is inside, and then the point where its side crosses the edge.
        counts = inside.astype(np.intp) + crosses
        crossings = corners[crosses] + share * (corners[after[crosses]] - corners[crosses])
        crossings[:, axis] = windows[item[polygon[crosses]], edge]
        corners, polygon = np.repeat(corners, counts, axis=0), np.repeat(polygon, counts)
        corners[np.cumsum(counts)[crosses] - 1] = crossings
    return Outlines(corners, polygon, item).only(np.bincount(polygon, minlength=len(item)) >= 3)


def _followed_runs(counts: str, way: Way) -> str:
    geometry = way.geometry
    if geometry.changes_nothing and way.orientation == 1 and way.declared == geometry.original:
        return counts
    mask = run_lengths.decode([{"size": way.declared[::-1], "counts": counts}])
    mask = set_upright(mask, way.orientation)
    (columns, rows), (width, height) = geometry.nearest(1), geometry.original
    mask = mask[:, columns * mask.shape[1] // width][rows * mask.shape[0] // height]
    encoded: bytes = run_lengths.encode(np.asfortranarray(centre(mask, geometry.canvas, 0)))[0]["counts"]
    return encoded.decode()
