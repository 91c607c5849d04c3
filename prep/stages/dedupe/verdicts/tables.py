"""The stored result: a verdict in `rows` for each row of resize's, the evidence in `pairs`, and `looks`.

Each table is made a piece at a time, from numbers.
"""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, look_up
from prep.stages.dedupe.matching.corpus import Corpus
from prep.stages.dedupe.matching.rows import Texts
from prep.stages.dedupe.pixels.signature import Codes
from prep.stages.dedupe.verdicts.clusters import Clusters
from prep.stages.dedupe.verdicts.resolve import Files, Verdicts
from prep.workspace.files import BATCH_ROWS
from prep.workspace.schema import DEDUPE, DUPLICATE, FILTERED, LEAK, LOOK, MATCH_KINDS, PAIRS

Pieces = Iterator[tuple[slice, pa.Table]]
"""Some rows at a time, with their numbers."""


def rows_table(files: Files, clusters: Clusters, verdicts: Verdicts, corpus: Corpus) -> Pieces:
    paths, keys = corpus.paths, Texts([corpus.rows], "key")
    names = [_namers(corpus.image_of, group) for group in (clusters.cluster, clusters.picture)]
    for rows in _slices(len(files.image)):
        keeper, reference = verdicts.keeper[rows], verdicts.reference[rows]
        kind = kinds(clusters, files.image[rows], files.image[keeper])
        status = pc.coalesce(
            pc.if_else(verdicts.filtered[rows], FILTERED, None),
            pc.if_else(verdicts.withheld[rows], LEAK, None),
            pc.if_else(keeper >= 0, DUPLICATE, None),
        )
        foreign = np.where(reference >= 0, corpus.foreign[reference], -1)
        reason = pc.coalesce(
            pc.if_else(verdicts.unwanted[rows], "dropped by --overrides", None),
            _text(pa.array(["variant of ", "copy of ", "same bytes as "]).take(kind), paths.take(keeper)),
            _text("matches an image of --against: ", paths.take(foreign)),
            *(
                _text(f"its {name} differ from its copy's: ", paths.take(other[rows]))
                for name, other in verdicts.conflicts.items()
            ),
        )
        cluster, picture = (keys.take(namer[rows]) for namer in names)
        yield rows, pa.table([status, reason, cluster, picture, paths.take(keeper)], schema=DEDUPE)


def pairs_table(clusters: Clusters, verdicts: Verdicts, corpus: Corpus) -> Iterator[pa.Table]:
    image = corpus.image_of
    # The rows of other datasets are numbered after ours, so theirs come last in a pair.
    first_row = corpus.foreign.copy()
    first_row[: corpus.own] = _first_rows(image)
    # Identical files are one image, so their pairs are added: those within ours, and with other datasets.
    repeats = np.flatnonzero((image >= 0) & (first_row[image] != np.arange(len(image))))
    shared = np.flatnonzero((image >= 0) & (verdicts.reference == image))
    a, b = np.sort(first_row[clusters.pairs], axis=1).T
    row = np.concatenate([first_row[image[repeats]], shared, a])
    other = np.concatenate([repeats, corpus.foreign[image[shared]], b])
    identical = len(repeats) + len(shared)
    kind = np.append(np.full(identical, MATCH_KINDS.index("exact")), kinds(clusters, *clusters.pairs.T))
    score, order = np.append(np.ones(identical, np.float32), clusters.scores), np.lexsort((other, row))
    for piece in _slices(len(order)):
        at = order[piece]
        ends = [corpus.paths.take(end[at]) for end in (row, other)]
        yield pa.table(
            [*ends, pa.array(MATCH_KINDS).take(kind[at]), score[at], other[at] >= len(image)], schema=PAIRS
        )


def looks_table(outlines: Callable[[Ints], Codes], corpus: Corpus) -> Pieces:
    """Each row's outline, by which split knows a picture that returns re-encoded under another name."""
    for rows in _slices(len(corpus.image_of)):
        stored = corpus.image_of[rows] >= 0
        codes = outlines(corpus.image_of[rows][stored])
        looks = pa.Array.from_buffers(LOOK.type, len(codes), [None, pa.py_buffer(codes.tobytes())])
        yield rows, pa.table({LOOK.name: looks.take(pa.array(stored.cumsum() - 1, mask=~stored))})


def with_columns(pieces: Pieces, columns: Mapping[str, pa.ChunkedArray | Mask]) -> Iterator[pa.Table]:
    """The pieces, each with its share of some whole columns."""
    for rows, piece in pieces:
        own = dict(zip(piece.column_names, piece.columns, strict=True))
        yield pa.table(own | {name: column[rows] for name, column in columns.items()})


def kinds(clusters: Clusters, a: Ints, b: Ints) -> Ints:
    """For pairs of matching images, their position in MATCH_KINDS."""
    return np.select([a == b, clusters.picture[a] == clusters.picture[b]], [2, 1], 0)


def _slices(count: int) -> Iterator[slice]:
    return (slice(start, start + BATCH_ROWS) for start in range(0, max(count, 1), BATCH_ROWS))


def _first_rows(groups: Ints) -> Ints:
    """For each group up to the highest, its first row. -1 is no group."""
    first = np.full(groups.max() + 2, len(groups), np.int32)
    np.minimum.at(first, groups, np.arange(len(groups), dtype=np.int32))
    return first[:-1]


def _namers(image_of: Ints, group_of_image: Ints) -> Ints:
    """For each row that shares its group with another, the group's first row, and else -1."""
    groups = look_up(group_of_image, image_of)
    return look_up(np.where(np.bincount(groups + 1)[1:] > 1, _first_rows(groups), -1), groups)


def _text(start: str | pa.Array, end: pa.Array) -> pa.Array:
    """Null wherever `end` is."""
    return pc.binary_join_element_wise(start, end, "")
