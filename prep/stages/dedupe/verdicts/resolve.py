"""Decide which rows stay.

In order: the user's drops go; then whatever is tied to another dataset; then, if asked, copies whose
annotations conflict; then duplicates, each in favour of a row that stays and that it directly matches.
A row is never dropped for one that lacks a kind of annotation that it has.
Rows in a given test split, or that the user keeps, always stay. Those in another held-out split are never
duplicates.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, look_up, numbered, split_codes, splits_in
from prep.fields import Kind, annotations, columns_of
from prep.graph import Proof, distinct, group_sizes, leaders, paired
from prep.options.dedupe import DedupeOptions
from prep.splits import TEST, TRAIN
from prep.stages.dedupe.matching.corpus import Corpus
from prep.stages.dedupe.matching.matchers import Matcher
from prep.stages.dedupe.matching.rows import Rows, sortable
from prep.stages.dedupe.verdicts.clusters import Clusters, gather
from prep.stages.dedupe.verdicts.frames import are_frames
from prep.stages.dedupe.verdicts.overrides import Overrides
from prep.workspace import Workspace
from prep.workspace.cache import find
from prep.workspace.schema import KEPT

_QUALITY = (["original_width", "original_height"], ["lossless"], ["original_bytes"])
"""By the product of each in turn."""


@dataclass(frozen=True)
class Files:
    """The rows of resize's table, with what decides between those that show one picture."""

    rows: Rows
    image: Ints
    """-1 where resize kept none."""
    rank: Ints
    """The lower, the better a keeper. No two are equal."""
    image_rank: Ints
    """For each image, the rank of its best row. Those of other datasets come after all of ours."""
    fields: list[Kind]
    splits: tuple[str, ...]
    given: Ints
    """The position in `splits` of each row's given split, or -1."""

    @property
    def moving(self) -> set[str]:
        """The names of the annotations that mark places, and so change from one frame to the next."""
        return {field.plural for field in self.fields if field.marks_places}

    def given_to(self, split: str) -> Mask:
        return (self.given == self.splits.index(split)) & (self.image >= 0)  # type: ignore[no-any-return]

    def annotations(self, rows: Ints, clusters: Ints) -> dict[str, Ints]:
        """For each field that copies must agree on, numbers that are equal where these rows do, or -1."""
        table = self.rows.take(columns_of(self.fields), rows).append_column("cluster", [clusters])
        versions = {field.plural: field.versions(table) for field in self.fields}
        return {name: numbered(values)[0] for name, values in versions.items() if values is not None}


@dataclass(frozen=True)
class Verdicts:
    """What became of each row. Where a field names another row or image, -1 stands for none."""

    kept: Mask
    unwanted: Mask
    """Dropped by the user."""
    reference: Ints
    """The image of another dataset that the row is tied to."""
    withheld: Mask
    conflicts: dict[str, Ints]
    """By field: a copy that disagrees with the row."""
    in_conflict: Mask
    filtered: Mask
    """Dropped by the user, or for a conflict."""
    keeper: Ints
    """The row in whose favour it is dropped."""


def read_files(workspace: Workspace, corpus: Corpus, unwanted: Mask) -> Files:
    """The `unwanted` rows rank last."""
    fields, rows = annotations(workspace.schema()), corpus.rows
    # An image that is set aside still links its matches, but gets no verdict and costs no other its place.
    image = np.where(rows.equal("status", KEPT), corpus.image_of, -1)
    splits = splits_in(*(pc.unique(piece[0]) for _, piece in rows.pieces(["given_split"])))
    given = rows.computed(["given_split"], lambda piece: split_codes(piece[0], splits))

    def product(piece: pa.Table) -> Ints:
        return np.prod([column.cast(pa.int64()).fill_null(0).to_numpy() for column in piece], axis=0)  # type: ignore[no-any-return]

    def annotated(piece: pa.Table) -> Ints:
        present = np.array([field.present(piece) for field in fields], bool)
        return present.reshape(len(fields), len(piece)).sum(axis=0, dtype=np.int16)  # type: ignore[no-any-return]

    faults = [
        unwanted,
        -np.maximum(given, 0),
        *(-placed for placed in _placed_in(workspace, rows)),
        -rows.computed(["status", *columns_of(fields)], annotated),
        *(-rows.computed(columns, product) for columns in _QUALITY),
        image,
    ]
    # The sort is stable and the rows are in path order, so the path chooses only between identical files.
    order = np.lexsort(faults[::-1])
    del faults
    rank = np.argsort(order).astype(np.int32)
    image_rank = len(rank) + np.arange(len(corpus.images), dtype=np.int32)
    np.minimum.at(image_rank, image[image >= 0], rank[image >= 0])
    return Files(rows, image, rank, image_rank, fields, splits, given)


def _placed_in(workspace: Workspace, rows: Rows) -> Iterator[Ints]:
    """The split that each row's bytes already serve in, and then the one that its path does, or -1.

    Split also remembers the copies that were dropped. A path says less, as files may be renumbered.
    """
    if (record := workspace.last("split")) is None:
        return

    def placed(column: str) -> Iterator[pa.Table]:
        pieces = workspace.batches(record, list(dict.fromkeys([column, "split", "served"])), "placements")
        return (piece.filter(piece["served"]) for piece in pieces)

    splits = splits_in(*(pc.unique(piece["split"]) for piece in placed("split")))
    for column in ("digest", "key"):
        names = rows.computed([column], lambda piece: sortable(piece[0]))
        order = np.argsort(names, kind="stable")
        names, split = names[order], np.full(len(names) + 1, -1, np.int32)
        for piece in placed(column):  # the latest last
            split[find(names, sortable(piece[column]))] = split_codes(piece["split"], splits)
        by_row = np.empty(len(order), np.int32)
        by_row[order] = split[np.searchsorted(names, names)]
        yield by_row


def resolve(
    files: Files, clusters: Clusters, matcher: Matcher, overrides: Overrides, options: DedupeOptions
) -> Verdicts:
    stored, foreign = files.image >= 0, np.flatnonzero(matcher.corpus.foreign >= 0)
    unwanted = stored & overrides.drop
    reference = np.where(stored & ~unwanted, _references(clusters, foreign)[files.image], -1)
    spared = files.given_to(TEST) | overrides.keep
    withheld = (reference >= 0) & ~spared
    spared |= stored & (files.given >= 0) & ~files.given_to(TRAIN)

    rows = np.flatnonzero(stored & ~unwanted & ~withheld)
    rows = rows[group_sizes(clusters.cluster[files.image[rows]]) > 1]
    picture = clusters.picture[files.image[rows]]
    annotations = files.annotations(rows, clusters.cluster[files.image[rows]])
    conflicts = {name: np.full(len(stored), -1, np.int32) for name in annotations}
    in_conflict, annotated = np.zeros_like(stored), np.zeros(len(stored), np.int64)  # a bit for each field
    differs = np.zeros(len(rows), bool)
    for bit, (name, values) in enumerate(annotations.items()):
        dissenter = _dissenter(picture, values)
        differs |= dissenter >= 0
        if name in files.moving and (dissenter >= 0).any():  # of frames, only identical files must agree
            of_identical = _dissenter(files.image[rows], values)
            dissenter = np.where(are_frames(files.rows, rows, picture), of_identical, dissenter)
        conflicts[name][rows] = look_up(rows, dissenter)
        in_conflict |= conflicts[name] >= 0
        annotated[rows] |= (values >= 0).astype(np.int64) << bit
    disputed = in_conflict & ~spared & (options.on_conflict == "drop")

    # Copies that differ are thinned only within each version of the annotations.
    version = [np.where(differs, values, -1) for values in annotations.values()]
    stays = ~disputed[rows]
    keeper = np.full(len(stored), -1, np.int32)

    def thin(groups: Ints, among: Mask, proves: Proof) -> None:
        """Drop rows in favour of the best of their group, and else of the best that is annotated alike."""
        for peers in (groups, _combined(groups, annotated[rows])):
            drop_for_best(peers, among & (keeper[rows] < 0), proves)

    def drop_for_best(groups: Ints, among: Mask, proves: Proof) -> None:
        """Rows that were dropped for one that goes are passed on to its keeper."""
        members = rows[among]
        best = members[leaders(groups[among], files.rank[members])]
        wanted = (members != best) & ~spared[members] & (annotated[members] & ~annotated[best] == 0)
        members, best = members[wanted], best[wanted]
        proven = _matching(files.image[best], files.image[members], proves)
        keeper[members[proven]] = best[proven]
        orphans = np.flatnonzero((keeper >= 0) & (keeper[keeper] >= 0))
        heirs = keeper[keeper[orphans]]
        keeper[orphans] = np.where(_matching(files.image[heirs], files.image[orphans], proves), heirs, -1)

    if options.drop in ("copies", "variants"):
        thin(_combined(picture, *version), stays, matcher.is_copy)
    if options.drop == "variants":
        between = distinct(clusters.picture[clusters.pairs])
        family = gather(files.image_rank, between, matcher.is_variant)[picture]
        thin(_combined(family, *annotations.values()), ~differs, matcher.is_variant)
    if options.drop != "none":
        thin(_combined(files.image[rows], *version), stays, matcher.is_copy)
    kept = stored & ~unwanted & ~withheld & ~disputed & (keeper < 0)
    return Verdicts(kept, unwanted, reference, withheld, conflicts, in_conflict, unwanted | disputed, keeper)


def _references(clusters: Clusters, foreign: Ints) -> Ints:
    """For each image, the closest one of another dataset in its cluster, or -1."""
    in_cluster = np.full(len(clusters.cluster), -1, np.int32)
    np.maximum.at(in_cluster, clusters.cluster[foreign], foreign)
    reference = in_cluster[clusters.cluster]
    pairs = np.concatenate([clusters.pairs, clusters.pairs[:, ::-1]])
    direct = np.isin(pairs[:, 1], foreign)
    pairs = pairs[direct]
    best = leaders(pairs[:, 0], -np.tile(clusters.scores, 2)[direct])
    reference[pairs[:, 0]] = pairs[best, 1]
    reference[foreign] = foreign
    return reference


def _dissenter(groups: Ints, values: Ints) -> Ints:
    """For each item of a group with differing values, the position of one with another value, else -1."""
    lowest = leaders(groups, np.where(values >= 0, values, len(values)))
    highest = leaders(groups, -values)
    other = np.where(values == values[highest], lowest, highest)
    return np.where(values[lowest] != values[highest], other, -1)


def _combined(*columns: Ints) -> Ints:
    """A number for each distinct combination."""
    combined = columns[0]
    for column in columns[1:]:
        combined = np.unique(combined.astype(np.int64) << 32 | (column + 1), return_inverse=True)[1]
    return combined


def _matching(a: Ints, b: Ints, proves: Proof) -> Mask:
    """Equal images need no proof, and each other pair only one."""
    keys, pair_of = np.unique(a.astype(np.int64) << 32 | b, return_inverse=True)
    pairs = paired(keys >> 32, keys & 0xFFFFFFFF)
    proven: Mask = pairs[:, 0] == pairs[:, 1]
    proven[~proven] = proves(pairs[~proven])
    return proven[pair_of]
