"""The stored result: a verdict in `rows` for each row of resize's, the evidence in `pairs`, and `looks`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints
from prep.graph import group_sizes, leaders
from prep.stages.dedupe.matching.corpus import Corpus
from prep.stages.dedupe.pixels.signature import Codes
from prep.stages.dedupe.verdicts.clusters import Clusters
from prep.stages.dedupe.verdicts.resolve import Files, Verdicts
from prep.workspace.schema import DEDUPE, DUPLICATE, FILTERED, LEAK, LOOK, MATCH_KINDS, PAIRS


def rows_table(files: Files, clusters: Clusters, verdicts: Verdicts, corpus: Corpus) -> pa.Table:
    paths, keys = files.table["path"].combine_chunks(), files.table["key"].combine_chunks()
    keeper = _take(paths, verdicts.keeper)
    kind = kinds(clusters, files.image, files.image[verdicts.keeper])
    relation = pa.array(["variant of ", "copy of ", "same bytes as "]).take(kind)
    dissenters = {name: _take(paths, other) for name, other in verdicts.conflicts.items()}
    status = pc.coalesce(
        pc.if_else(verdicts.filtered, FILTERED, None),
        pc.if_else(verdicts.withheld, LEAK, None),
        pc.if_else(verdicts.keeper >= 0, DUPLICATE, None),
    )
    reason = pc.coalesce(
        pc.if_else(verdicts.unwanted, "dropped by --overrides", None),
        _text(relation, keeper),
        _text("matches an image of --against: ", _take(corpus.foreign_paths, verdicts.reference)),
        *(_text(f"its {name} differ from its copy's: ", other) for name, other in dissenters.items()),
    )
    cluster, picture = (
        _names(keys, corpus.image_of, group) for group in (clusters.cluster, clusters.picture)
    )
    return pa.table([status, reason, cluster, picture, keeper], schema=DEDUPE)


def pairs_table(files: Files, clusters: Clusters, verdicts: Verdicts, corpus: Corpus) -> pa.Table:
    paths, image = files.table["path"].combine_chunks(), corpus.image_of
    rows = np.flatnonzero(image >= 0)
    first_row = np.full(len(clusters.cluster), -1)
    first_row[image[rows]] = rows[leaders(image[rows], rows)]
    # Identical files are one image, so their pairs are added: those within ours, and with other datasets.
    repeats = rows[first_row[image[rows]] != rows]
    shared = rows[verdicts.reference[rows] == image[rows]]
    # The earlier path comes first, and that of another dataset last.
    place = np.where(first_row >= 0, first_row, len(paths))
    a, b = np.take_along_axis(clusters.pairs, np.argsort(place[clusters.pairs], axis=1), axis=1).T
    row = np.concatenate([first_row[image[repeats]], shared, first_row[a]])
    other_row = np.concatenate([repeats, np.full(len(shared), -1), first_row[b]])
    other_image = np.concatenate([image[repeats], image[shared], b])
    other = pc.coalesce(_take(paths, other_row), corpus.foreign_paths.take(other_image))
    kind = pa.array(MATCH_KINDS).take(kinds(clusters, image[row], other_image))
    score = np.append(np.ones(len(repeats) + len(shared), np.float32), clusters.scores)
    pairs = pa.table([paths.take(row), other, kind, score, other_row < 0], schema=PAIRS)
    return pairs.sort_by([("path", "ascending"), ("other", "ascending")])


def looks_table(outlines: Codes, corpus: Corpus) -> pa.Table:
    """Each row's outline, by which split knows a picture that returns re-encoded under another name."""
    looks = pa.Array.from_buffers(pa.binary(32), len(outlines), [None, pa.py_buffer(outlines.tobytes())])
    return pa.table({LOOK.name: _take(looks, corpus.image_of)})


def kinds(clusters: Clusters, a: Ints, b: Ints) -> Ints:
    """For pairs of matching images, their position in MATCH_KINDS."""
    return np.select([a == b, clusters.picture[a] == clusters.picture[b]], [2, 1], 0)


def _names(keys: pa.Array, image_of: Ints, group_of_image: Ints) -> pa.Array:
    """For each row that shares its group with another, the key of the group's first row."""
    rows = np.flatnonzero(image_of >= 0)
    groups = group_of_image[image_of[rows]]
    first = np.full(len(image_of), -1)
    first[rows] = np.where(group_sizes(groups) > 1, rows[leaders(groups, rows)], -1)
    return _take(keys, first)


def _take(values: pa.Array, positions: Ints) -> pa.Array:
    return values.take(pa.array(positions, mask=positions < 0))


def _text(start: str | pa.Array, end: pa.Array) -> pa.Array:
    """Null wherever `end` is."""
    return pc.binary_join_element_wise(start, end, "")
