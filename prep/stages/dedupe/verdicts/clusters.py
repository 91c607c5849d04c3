"""From matching pairs to clusters and pictures, with the user's `not-a-match` respected.

A *cluster* is whatever chains of matches join, and is what must stay in one split. A *picture* is one image
and its proven copies, and is what may be thinned to one.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from prep.graph import Mask, Numbers, Pairs, components, distinct, pair_keys, paired
from prep.stages.dedupe.matching.matchers import Matches
from prep.stages.dedupe.verdicts.keepers import gather


@dataclass(frozen=True)
class Clusters:
    pairs: Pairs
    scores: NDArray[np.float32]
    """Of each pair; 1 for a proven copy."""
    cluster: Numbers
    """Of each image."""
    picture: Numbers
    """For each image, the best image that it is a proven copy of, or itself."""


@dataclass(frozen=True)
class Linker:
    matches: Matches
    count: int
    own: int
    """Images from this number on belong to other datasets, whose matches among themselves do not count."""
    apart: Pairs
    """What the user says is no match."""

    def pictures(self, rank: Numbers) -> Clusters:
        """Clusters of proven copies alone."""

        def is_copy(pairs: Pairs) -> Mask:
            proven = self._allowed(pairs)
            proven[proven] = self.matches.is_copy(pairs[proven])
            return proven

        suspects, images = self.matches.suspects, np.arange(self.count)
        picture = gather(rank, suspects[self._allowed(suspects)], is_copy)
        pairs = distinct(paired(picture, images)[picture != images])
        pairs = pairs[_keeping_apart(self.count, pairs, np.zeros(len(pairs)), self.apart)]
        cluster = components(self.count, pairs)
        picture = np.where(cluster[picture] == cluster, picture, images)
        return Clusters(pairs, np.ones(len(pairs), np.float32), cluster, picture)

    def joined(self, clusters: Clusters, ties: Pairs) -> Clusters:
        """The clusters with these ties too. None of their own pairs gives way to a new one."""
        known = np.isin(pair_keys(ties), pair_keys(clusters.pairs))
        within = clusters.picture[ties[:, 0]] == clusters.picture[ties[:, 1]]
        ties = distinct(ties[self._allowed(ties) & ~known & ~within])
        scores = self.matches.score(ties).astype(np.float32)
        strength = np.append(np.full(len(clusters.pairs), np.inf), scores)
        pairs, scores = np.concatenate([clusters.pairs, ties]), np.append(clusters.scores, scores)
        holds = _keeping_apart(self.count, pairs, strength, self.apart)
        return Clusters(pairs[holds], scores[holds], components(self.count, pairs[holds]), clusters.picture)

    def _allowed(self, pairs: Pairs) -> Mask:
        allowed: Mask = (pairs.min(axis=1) < self.own) & ~np.isin(pair_keys(pairs), pair_keys(self.apart))
        return allowed


def _keeping_apart(count: int, pairs: Pairs, scores: NDArray[np.floating], apart: Pairs) -> Mask:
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
