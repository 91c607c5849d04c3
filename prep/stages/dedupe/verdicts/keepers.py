"""Gather images around the best one that they directly match.

Matching is not transitive: a slow pan matches frame to frame and ends somewhere else. So an image joins a
leader only on a proof against that very leader, and no leader joins another.
"""

import numpy as np

from prep.graph import Numbers, Pairs, Proof, components, leaders, paired

_ROUNDS = 3


def gather(rank: Numbers, suspects: Pairs, proves: Proof) -> Numbers:
    """For each image its leader, which is itself or an image of lower rank that `proves` accepts.

    A few rounds try everything in a chain of suspects against the chain's best, which settles ordinary groups
    of any size with one proof an image. What is left is tried only against its own suspects, so the proofs
    stay in proportion to the suspects even if nothing matches.
    """
    leader = np.arange(len(rank))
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
