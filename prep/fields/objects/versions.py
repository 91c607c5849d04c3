"""Whether copies have the same objects. They may differ in size, so coordinates agree only to a pixel."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Floats, as_ints, as_mask, numbered
from prep.fields.objects.column import Flat, items_of

_PIXELS = 1.01


def versions(column: pa.ChunkedArray, clusters: pa.ChunkedArray, points: int) -> pa.Array:
    """For each row, the first in its cluster that has the same objects. Null if it has none."""
    flat = Flat.of(items_of(column), points)
    sides = np.stack([as_ints(pc.struct_field(column, side)) for side in ("width", "height")], axis=1)
    has_shape = np.bincount(flat.outlines.item, minlength=len(flat.row)) > 0
    has_shape |= as_mask(pc.not_equal(flat.runs, ""))
    sorts = 4 * numbered(flat.names)[0] + 2 * flat.iscrowd + has_shape
    places = np.concatenate([flat.boxes.reshape(-1, 2, 2), flat.keypoints[..., :2]], axis=1)
    # Each coordinate is sorted by itself, so that objects which lie close together cannot change places.
    places = (places / sides[flat.row, None]).reshape(len(flat.row), 4 + 2 * points)
    places = np.stack([own[np.lexsort((own, sorts, flat.row))] for own in places.T], axis=1)
    sorts = sorts[np.lexsort((sorts, flat.row))]

    starts, found = np.searchsorted(flat.row, np.arange(len(column) + 1)), np.full(len(column), -1)
    alike = defaultdict(list)
    for row, cluster in enumerate(clusters.to_pylist()):
        if starts[row] < starts[row + 1]:
            alike[cluster, sorts[starts[row] : starts[row + 1]].tobytes()].append(row)
    for members in alike.values():
        rows = np.array(members)
        own: Floats = np.stack([places[starts[row] : starts[row + 1]].ravel() for row in members])
        slack = _PIXELS / sides[rows].min(axis=1)
        while len(rows):
            agree = np.abs(own - own[0]).max(axis=1) <= np.maximum(slack, slack[0])
            found[rows[agree]] = rows[0]
            rows, own, slack = rows[~agree], own[~agree], slack[~agree]
    return pa.array(found, mask=found < 0)
