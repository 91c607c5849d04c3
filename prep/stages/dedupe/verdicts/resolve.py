"""Decide which rows stay.

In order: the user's drops go; then whatever is tied to another dataset; then, if asked, copies whose
annotations conflict; then duplicates, each in favour of a row that stays and that it directly matches.
A row is never dropped for one that lacks a kind of annotation that it has.
Rows in a given test split, or that the user keeps, always stay. Those in a given val are never duplicates.
"""

from dataclasses import dataclass

import numpy as np

from prep.graph import Mask, Numbers, Proof, group_sizes, leaders, paired
from prep.options.dedupe import DedupeOptions
from prep.stages.dedupe.matching.matchers import Matches
from prep.stages.dedupe.verdicts.clusters import Clusters
from prep.stages.dedupe.verdicts.keepers import gather
from prep.stages.dedupe.verdicts.overrides import Overrides
from prep.stages.dedupe.verdicts.samples import Samples


@dataclass(frozen=True)
class Verdicts:
    """What became of each row. Where a field names another row or image, -1 stands for none."""

    kept: Mask
    unwanted: Mask
    """Dropped by the user."""
    reference: Numbers
    """The image of another dataset that the row is tied to."""
    withheld: Mask
    conflicts: dict[str, Numbers]
    """By kind of annotation: a copy that disagrees with the row."""
    disputed: Mask
    """Dropped for a conflict."""
    keeper: Numbers
    """The row in whose favour it is dropped."""


def resolve(
    samples: Samples,
    clusters: Clusters,
    matches: Matches,
    overrides: Overrides,
    options: DedupeOptions,
    foreign: Numbers,
) -> Verdicts:
    """`foreign` lists the images that other datasets have."""
    stored = samples.image >= 0
    unwanted = stored & overrides.drop
    reference = np.where(stored & ~unwanted, _references(clusters, foreign)[samples.image], -1)
    spared = samples.given_test | overrides.keep
    withheld = (reference >= 0) & ~spared
    spared |= samples.given_val

    rows = np.flatnonzero(stored & ~unwanted & ~withheld)
    rows = rows[group_sizes(clusters.cluster[samples.image[rows]]) > 1]
    picture = clusters.picture[samples.image[rows]]
    annotations = samples.annotations(rows)
    conflicts = {kind: np.full(len(stored), -1) for kind in annotations}
    for kind, values in annotations.items():
        other = _dissenter(picture, values)
        conflicts[kind][rows] = np.where(other >= 0, rows[other], -1)
    in_conflict = np.max(list(conflicts.values()), axis=0) >= 0
    disputed = in_conflict & ~spared & (options.on_conflict == "drop")

    # Copies that conflict are thinned only within each version of the annotations.
    version = [np.where(in_conflict[rows], values, -1) for values in annotations.values()]
    stays = ~disputed[rows]
    keeper = np.full(len(stored), -1)
    annotated = np.zeros(len(stored), np.int64)  # a bit for each kind
    for bit, values in enumerate(annotations.values()):
        annotated[rows] |= (values >= 0).astype(np.int64) << bit

    def thin(groups: Numbers, among: Mask, proves: Proof) -> None:
        """Drop rows in favour of the best of their group, and else of the best that is annotated alike."""
        for peers in (groups, _combined(groups, annotated[rows])):
            drop_for_best(peers, among & (keeper[rows] < 0), proves)

    def drop_for_best(groups: Numbers, among: Mask, proves: Proof) -> None:
        """Rows that were dropped for one that goes are passed on to its keeper."""
        members = rows[among]
        best = members[leaders(groups[among], samples.rank[members])]
        wanted = (members != best) & ~spared[members] & (annotated[members] & ~annotated[best] == 0)
        members, best = members[wanted], best[wanted]
        proven = _matching(samples.image[best], samples.image[members], proves)
        keeper[members[proven]] = best[proven]
        orphans = np.flatnonzero((keeper >= 0) & (keeper[keeper] >= 0))
        heirs = keeper[keeper[orphans]]
        keeper[orphans] = np.where(_matching(samples.image[heirs], samples.image[orphans], proves), heirs, -1)

    if options.drop in ("copies", "variants"):
        thin(_combined(picture, *version), stays, matches.is_copy)
    if options.drop == "variants":
        image_rank = image_ranks(samples, len(clusters.cluster))
        between = clusters.picture[clusters.pairs]
        family = gather(image_rank, between[between[:, 0] != between[:, 1]], matches.is_variant)[picture]
        thin(_combined(family, *annotations.values()), ~in_conflict[rows], matches.is_variant)
    if options.drop != "none":
        thin(_combined(samples.image[rows], *version), stays, matches.is_copy)
    kept = stored & ~unwanted & ~withheld & ~disputed & (keeper < 0)
    return Verdicts(kept, unwanted, reference, withheld, conflicts, disputed, keeper)


def image_ranks(samples: Samples, count: int) -> Numbers:
    """Each image has the rank of its best row. Those of other datasets come after all of ours."""
    ranks = len(samples.rank) + np.arange(count)
    stored = samples.image >= 0
    np.minimum.at(ranks, samples.image[stored], samples.rank[stored])
    return ranks


def _references(clusters: Clusters, foreign: Numbers) -> Numbers:
    """For each image, the closest one of another dataset in its cluster, or -1."""
    in_cluster = np.full(len(clusters.cluster), -1)
    np.maximum.at(in_cluster, clusters.cluster[foreign], foreign)
    reference = in_cluster[clusters.cluster]
    pairs = np.concatenate([clusters.pairs, clusters.pairs[:, ::-1]])
    direct = np.isin(pairs[:, 1], foreign)
    pairs = pairs[direct]
    best = leaders(pairs[:, 0], -np.tile(clusters.scores, 2)[direct])
    reference[pairs[:, 0]] = pairs[best, 1]
    reference[foreign] = foreign
    return reference


def _dissenter(groups: Numbers, values: Numbers) -> Numbers:
    """For each item of a group with differing values, the position of one with another value, else -1."""
    lowest = leaders(groups, np.where(values >= 0, values, len(values)))
    highest = leaders(groups, -values)
    other = np.where(values == values[highest], lowest, highest)
    return np.where(values[lowest] != values[highest], other, -1)


def _combined(*columns: Numbers) -> Numbers:
    """A number for each distinct combination."""
    combined = columns[0]
    for column in columns[1:]:
        combined = np.unique(combined << 32 | (column + 1), return_inverse=True)[1]
    return combined


def _matching(a: Numbers, b: Numbers, proves: Proof) -> Mask:
    """Equal images need no proof, and each other pair only one."""
    keys, pair_of = np.unique(a << 32 | b, return_inverse=True)
    pairs = paired(keys >> 32, keys & 0xFFFFFFFF)
    proven: Mask = pairs[:, 0] == pairs[:, 1]
    proven[~proven] = proves(pairs[~proven])
    return proven[pair_of]
