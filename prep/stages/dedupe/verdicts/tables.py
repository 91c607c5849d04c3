"""Dedupe's results as tables: `rows`, with a verdict for each row of resize's, and `pairs`, the evidence."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.graph import Mask, Numbers, group_sizes, leaders
from prep.stages.dedupe.verdicts.clusters import Clusters
from prep.stages.dedupe.verdicts.resolve import Verdicts
from prep.stages.dedupe.verdicts.samples import Samples
from prep.workspace.schema import DEDUPE, DUPLICATE, FILTERED, LEAK

KINDS = ("exact", "copy", "variant")

PAIRS = pa.schema(
    [
        ("path", pa.string()),
        ("other", pa.string()),
        ("kind", pa.string()),  # one of KINDS
        ("score", pa.float32()),  # up to 1, which copies have
        ("against", pa.bool_()),  # whether `other` is a path in a dataset of --against
    ]
)
"""Confirmed pairs: enough to join each cluster, though not every pair within it."""


def rows_table(samples: Samples, clusters: Clusters, verdicts: Verdicts, foreign_paths: pa.Array) -> pa.Table:
    """`foreign_paths` has, for each image, its path in another dataset."""
    paths, keys = samples.table["path"].combine_chunks(), samples.table["key"].combine_chunks()
    dropped = verdicts.keeper >= 0
    keeper = _take(paths, verdicts.keeper)
    kind = kinds(clusters, samples.image, samples.image[verdicts.keeper])
    relation = pa.array(["same bytes as ", "copy of ", "variant of "]).take(kind)
    conflict = pc.coalesce(
        *(
            _text(f"its {name} differ from its copy's: ", _take(paths, other))
            for name, other in verdicts.conflicts.items()
        )
    )
    status = pc.coalesce(
        _where(verdicts.unwanted | verdicts.disputed, FILTERED),
        _where(verdicts.withheld, LEAK),
        _where(dropped, DUPLICATE),
    )
    reason = pc.coalesce(
        _where(verdicts.unwanted, "dropped by --overrides"),
        _text(relation, keeper),
        _text("matches an image of --against: ", _take(foreign_paths, verdicts.reference)),
        conflict,
    )
    cluster, picture = (_names(keys, samples.image, group) for group in (clusters.cluster, clusters.picture))
    return pa.table([status, reason, cluster, picture, keeper], schema=DEDUPE)


def pairs_table(
    samples: Samples, clusters: Clusters, verdicts: Verdicts, foreign_paths: pa.Array
) -> pa.Table:
    paths = samples.table["path"].combine_chunks()
    rows = np.flatnonzero(samples.image >= 0)
    images = samples.image[rows]
    first_row = np.full(len(clusters.cluster), -1)
    first_row[images] = rows[leaders(images, rows)]

    def table(
        a: Numbers, other: pa.Array, kind: Numbers | int, score: object, against: Mask | bool
    ) -> pa.Table:
        kind, score, against = (np.broadcast_to(np.asarray(x), len(a)) for x in (kind, score, against))
        return pa.table([paths.take(a), other, pa.array(KINDS).take(kind), score, against], schema=PAIRS)

    repeats = rows[first_row[images] != rows]
    shared = rows[verdicts.reference[rows] == images]
    # The earlier path comes first, and that of another dataset last.
    place = np.where(first_row >= 0, first_row, len(paths))
    a, b = np.take_along_axis(clusters.pairs, np.argsort(place[clusters.pairs], axis=1), axis=1).T
    other = pc.coalesce(_take(paths, first_row[b]), foreign_paths.take(b))
    pairs = [
        table(first_row[samples.image[repeats]], paths.take(repeats), 0, 1.0, False),
        table(shared, foreign_paths.take(samples.image[shared]), 0, 1.0, True),
        table(first_row[a], other, kinds(clusters, a, b), clusters.scores, first_row[b] < 0),
    ]
    return pa.concat_tables(pairs).sort_by([("path", "ascending"), ("other", "ascending")])


def kinds(clusters: Clusters, a: Numbers, b: Numbers) -> Numbers:
    """For pairs of matching images, their position in KINDS."""
    return np.select([a == b, clusters.picture[a] == clusters.picture[b]], [0, 1], 2)


def _names(keys: pa.Array, image_of: Numbers, group_of_image: Numbers) -> pa.Array:
    """For each row that shares its group with another, the key of the group's first row."""
    rows = np.flatnonzero(image_of >= 0)
    groups = group_of_image[image_of[rows]]
    first = np.full(len(image_of), -1)
    first[rows] = np.where(group_sizes(groups) > 1, rows[leaders(groups, rows)], -1)
    return _take(keys, first)


def _take(values: pa.Array, positions: Numbers) -> pa.Array:
    return values.take(pa.array(positions, mask=positions < 0))


def _where(chosen: Mask, text: str) -> pa.Array:
    return pc.if_else(chosen, text, None)


def _text(start: str | pa.Array, end: pa.Array) -> pa.Array:
    """Null wherever `end` is."""
    return pc.binary_join_element_wise(start, end, "")
