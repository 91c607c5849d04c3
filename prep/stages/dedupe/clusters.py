"""From matching pairs to clusters and pictures, with the user's `not-a-match` respected.

A *cluster* is whatever chains of matches join, and is what must stay in one split. A *picture* is one image
and its proven copies, and is what may be thinned to one.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from prep.stages.dedupe.graph import Mask, Numbers, Pairs, components, distinct, pair_keys, paired
from prep.stages.dedupe.keepers import gather
from prep.stages.dedupe.match import Matches


@dataclass(frozen=True)
class Clusters:
    pairs: Pairs
    scores: NDArray[np.float32]
    """Of each pair; 1 for a proven copy."""
    cluster: Numbers
    """Of each image."""
    picture: Numbers
    """For each image, the best image that it is a proven copy of, or itself."""


def find_clusters(matches: Matches, rank: Numbers, own: int, apart: Pairs) -> Clusters:
    """Images from number `own` on belong to other datasets, whose matches among themselves do not count."""
    images = np.arange(len(rank))

    def allowed(pairs: Pairs) -> Mask:
        allowed: Mask = (pairs.min(axis=1) < own) & ~np.isin(pair_keys(pairs), pair_keys(apart))
        return allowed

    def is_copy(pairs: Pairs) -> Mask:
        proven = allowed(pairs)
        proven[proven] = matches.is_copy(pairs[proven])
        return proven

    picture = gather(rank, matches.suspects[allowed(matches.suspects)], is_copy)
    pairs = distinct(matches.ties[allowed(matches.ties)], paired(picture, images)[picture != images])
    scores = np.ones(len(pairs), np.float32)
    variants = picture[pairs[:, 0]] != picture[pairs[:, 1]]
    scores[variants] = matches.score(pairs[variants])
    holds = _keeping_apart(len(rank), pairs, scores, apart)
    cluster = components(len(rank), pairs[holds])
    return Clusters(
        pairs[holds], scores[holds], cluster, np.where(cluster[picture] == cluster, picture, images)
    )


def _keeping_apart(count: int, pairs: Pairs, scores: NDArray[np.float32], apart: Pairs) -> Mask:
    """Which pairs hold if no chain may join two images that do not match. The weakest links give way."""
    holds = np.ones(len(pairs), bool)
    if not len(apart):
        return holds
    from scipy.cluster.hierarchy import DisjointSet  # late, since it brings in much of SciPy

    cluster = components(count, pairs)
    apart = apart[cluster[apart[:, 0]] == cluster[apart[:, 1]]]
    doubtful = np.flatnonzero(np.isin(cluster[pairs[:, 0]], cluster[apart[:, 0]]))
    groups = DisjointSet(np.unique(pairs[doubtful]).tolist())
    strangers = defaultdict[int, set[int]](set)
    for a, b in apart.tolist():
        strangers[a].add(b)
        strangers[b].add(a)
    for number in doubtful[np.argsort(-scores[doubtful], kind="stable")]:
        a, b = (groups[image] for image in pairs[number].tolist())
        if any(groups[stranger] == b for stranger in strangers[a]):
            holds[number] = False
        elif groups.merge(a, b):
            strangers[groups[a]] = strangers[a] | strangers[b]
    return holds
