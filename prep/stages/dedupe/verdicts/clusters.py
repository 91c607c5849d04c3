"""From matching pairs to clusters and pictures, with the user's word on them respected.

A *cluster* is whatever chains of matches join, and is what must stay in one split. A *picture* is one image
and its proven copies, and is what may be thinned to one.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from prep.columns import Ints, Mask
from prep.graph import Pairs, Proof, components, distinct, leaders, pair_keys, paired
from prep.stages.dedupe.matching.matchers import Matcher

_ROUNDS = 3


@dataclass(frozen=True)
class Clusters:
    pairs: Pairs
    scores: NDArray[np.float32]
    """Of each pair; 1 for a proven copy, and for the user's matches."""
    cluster: Ints
    """Of each image."""
    picture: Ints
    """For each image, the best image that it is a proven copy of, or itself."""


@dataclass(frozen=True)
class Linker:
    matcher: Matcher
    together: Pairs
    """What the user says is a match. That ties two images, and proves nothing."""
    apart: Pairs
    """What the user says is no match."""

    def pictures(self, rank: Ints) -> Clusters:
        """Clusters of proven copies and the user's matches alone."""

        def is_copy(pairs: Pairs) -> Mask:
            proven = self._allowed(pairs)
            proven[proven] = self.matcher.is_copy(pairs[proven])
            return proven

        suspects, images = self.matcher.suspects, np.arange(len(rank), dtype=np.int32)
        picture = gather(rank, suspects[self._allowed(suspects)], is_copy)
        pairs = distinct(paired(picture, images), self.together)
        strength = np.isin(pair_keys(pairs), pair_keys(self.together)).astype(np.float32)
        pairs = pairs[_keeping_apart(len(rank), pairs, strength, self.apart)]
        cluster = components(len(rank), pairs).astype(np.int32)
        picture = np.where(cluster[picture] == cluster, picture, images)
        return Clusters(pairs, np.ones(len(pairs), np.float32), cluster, picture)

    def joined(self, clusters: Clusters, ties: Pairs) -> Clusters:
        """The clusters with these ties too. None of their own pairs gives way to a new one."""
        count, known = len(clusters.cluster), np.isin(pair_keys(ties), pair_keys(clusters.pairs))
        within = clusters.picture[ties[:, 0]] == clusters.picture[ties[:, 1]]
        ties = distinct(ties[self._allowed(ties) & ~known & ~within])
        scores = self.matcher.score(ties).astype(np.float32)
        strength = np.append(np.full(len(clusters.pairs), np.inf), scores)
        pairs, scores = np.concatenate([clusters.pairs, ties]), np.append(clusters.scores, scores)
        holds = _keeping_apart(count, pairs, strength, self.apart)
        cluster = components(count, pairs[holds]).astype(np.int32)
        return Clusters(pairs[holds], scores[holds], cluster, clusters.picture)

    def _allowed(self, pairs: Pairs) -> Mask:
        """Matches within the other datasets do not count."""
        is_ours: Mask = pairs.min(axis=1) < self.matcher.corpus.own
        return is_ours & ~np.isin(pair_keys(pairs), pair_keys(self.apart))


def gather(rank: Ints, suspects: Pairs, proves: Proof) -> Ints:
    """For each image its leader, which is itself or an image of lower rank that `proves` accepts.

    Matching is not transitive: a slow pan matches frame to frame and ends somewhere else. So an image joins a
    leader only on a proof against that very leader, and no leader joins another.

    A few rounds try everything in a chain of suspects against the chain's best, which settles ordinary groups
    of any size with one proof an image. What is left is tried only against its own suspects, so the proofs
    stay in proportion to the suspects even if nothing matches.
    """
    leader = np.arange(len(rank), dtype=np.int32)
    chains = components(len(rank), suspects)
    waiting = np.unique(suspects)
    for _ in range(_ROUNDS):
        best = waiting[leaders(chains[waiting], rank[waiting])]
        waiting, best = waiting[waiting != best], best[waiting != best]
        proven = proves(paired(best, waiting))
        leader[waiting[proven]] = best[proven]
        waiting = waiting[~proven]

    left = suspects[np.isin(suspects, waiting).all(axis=1)]
    left = left[proves(left)]
    left = np.take_along_axis(left, np.argsort(rank[left], axis=1), axis=1)
    for better, worse in left[np.argsort(rank[left[:, 0]], kind="stable")].tolist():
        if leader[better] == better and leader[worse] == worse:
            leader[worse] = better
    return leader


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
