"""Which images match: hashes propose pairs, and pixels decide.

A matcher offers the rest of the stage three things. *Ties* are confirmed pairs, enough of them to join each
cluster though not every pair within it. *Suspects* are pairs that may be copies. And it proves, on request,
that a pair is a copy or a variant.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from prep.stages.dedupe.align import TIE_SCORE
from prep.stages.dedupe.cache import Signatures, remembered, signatures
from prep.stages.dedupe.classic import pairs_within, spelled_out
from prep.stages.dedupe.confirm import Judge
from prep.stages.dedupe.corpus import Corpus
from prep.stages.dedupe.graph import NO_PAIRS, Mask, Pairs, components, distinct, group_sizes, leaders
from prep.stages.dedupe.search import nearest
from prep.stages.dedupe.signature import distances
from prep.stages.dedupe.workers import Workers

Proof = Callable[[Pairs], Mask]

_COPY_BITS = 24
_PROBES = {"views": 24, "spots": 64}
_MOST_ROUNDS = 12


@dataclass(frozen=True)
class Matches:
    ties: Pairs
    suspects: Pairs
    is_copy: Proof
    is_variant: Proof
    score: Callable[[Pairs], NDArray[np.floating]]
    """How alike each pair is, from 0 to 1."""


def match_pixels(cache: Path, corpus: Corpus, workers: Workers) -> Matches:
    signed = signatures(cache, corpus, None, workers)
    judge = Judge(cache, signed, workers)
    ties = remembered(cache / "ties", corpus, partial(_find_ties, signed, judge))
    outlines = signed.column("outline")

    def alike(pairs: Pairs) -> Mask:
        return distances(outlines[pairs[:, 0], 0], outlines[pairs[:, 1], 0]) <= _COPY_BITS

    def find_suspects() -> Pairs:
        # Copies have a search of their own, so that finding them rests on no trimming or alignment.
        alone = np.arange(len(outlines))
        found = nearest(outlines, alone, limit=_COPY_BITS, probes=16, threads=workers.threads)
        return distinct(found.pairs, ties[alike(ties)])

    def is_copy(pairs: Pairs) -> Mask:
        proven = alike(pairs)
        proven[proven] = judge.ask("copy", pairs[proven]) > 0
        return proven

    def is_variant(pairs: Pairs) -> Mask:
        proven = is_copy(pairs)
        proven[~proven] = judge.ask("variant", pairs[~proven]) > 0
        return proven

    suspects = remembered(cache / "suspects", corpus, find_suspects)
    return Matches(ties, suspects, is_copy, is_variant, partial(judge.ask, "score"))


def match_hashes(
    cache: Path, corpus: Corpus, name: str, distance: int, mismatches: Pairs, workers: Workers
) -> Matches:
    """Tie as a classic pipeline does, by the hash alone. A drop still needs the pixels.

    `mismatches` are the pairs that the user will have cut.
    """
    signed = signatures(cache, corpus, name, workers)
    judge, hashes = Judge(cache, signed, workers), signed.column("hash")
    ties = remembered(
        cache / f"{name}-{distance}", corpus, partial(pairs_within, hashes, distance, workers.threads)
    )
    ties = spelled_out(ties, hashes, mismatches.ravel())

    def apart(pairs: Pairs) -> NDArray[np.uint16]:
        return distances(hashes[pairs[:, :1]], hashes[pairs[:, 1:]])

    def is_copy(pairs: Pairs) -> Mask:
        proven = apart(pairs) <= distance
        proven[proven] = judge.ask("copy", pairs[proven]) > 0
        return proven

    @lru_cache(maxsize=1)
    def aligning_judge() -> Judge:
        """Only the proof of a variant needs the default signatures, so only it pays for them."""
        return Judge(cache, signatures(cache, corpus, None, workers), workers)

    def is_variant(pairs: Pairs) -> Mask:
        proven = is_copy(pairs)
        doubtful = ~proven & (apart(pairs) <= distance)
        if doubtful.any():
            proven[doubtful] = aligning_judge().ask("variant", pairs[doubtful]) > 0
        return proven

    # Look-alikes can match in their millions, and a proof is dear: each image offers only its closest match.
    ends = ties.T.ravel()
    closest = leaders(ends, np.tile(apart(ties), 2))
    suspects = distinct(np.tile(ties, (2, 1))[np.unique(closest)])
    return Matches(ties, suspects, is_copy, is_variant, lambda pairs: 1 - apart(pairs) / 64)


def _find_ties(signed: Signatures, judge: Judge) -> Pairs:
    """Confirm each image's closest matches, then each cluster's, until no cluster grows.

    An image with many copies spends its quota on them. The later rounds look past those, so that ten copies
    of a picture are still tied to ten copies of its mirror image.
    """
    count = len(signed.slots)
    ties = tried = NO_PAIRS
    clusters = np.arange(count)
    for field, probes in _PROBES.items():
        chosen = np.arange(count)
        for _ in range(_MOST_ROUNDS):
            among = np.searchsorted(chosen, tried[np.isin(tried, chosen).all(axis=1)])
            found = nearest(
                signed.column(field, chosen),
                clusters[chosen],
                limit=_limit(field, count),
                probes=probes,
                threads=judge.workers.threads,
                skip=among,
            )
            proposed = chosen[found.pairs]
            confirmed = proposed[judge.ask("score", proposed) >= TIE_SCORE]
            ties, tried = distinct(ties, confirmed), distinct(tried, proposed)
            clusters = components(count, ties)
            # A match that was passed over was passed over by both of its ends.
            chosen = chosen[found.crowded & (group_sizes(clusters)[chosen] > 1)]
            if not (len(confirmed) and len(chosen)):
                break
    return ties


def _limit(field: str, count: int) -> int:
    """How many bits apart two codes may be and still be worth an alignment.

    Between unrelated photos, a match becomes half as likely with every two bits less. So the limit falls by
    two as the images double, and the chance matches for each image stay well under one.
    """
    doublings = math.log2(max(count, 250) / 250)
    return round((88 if field == "views" else 80) - 2 * doublings)
