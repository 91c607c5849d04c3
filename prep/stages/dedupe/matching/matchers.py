"""Which images match: hashes propose pairs, and pixels decide.

A matcher offers the rest of the stage three things. *Suspects* are pairs that may be copies. *Ties* are
pairs of variants. Of both there are enough to join each group, though not every pair within it. And it
proves, on request, that a pair is a copy or a variant.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from prep.graph import NO_PAIRS, Mask, Numbers, Pairs, Proof, distinct, leaders, paired
from prep.stages.dedupe.matching.cache import remembered, signatures
from prep.stages.dedupe.matching.classic import pairs_within, spelled_out
from prep.stages.dedupe.matching.corpus import Corpus
from prep.stages.dedupe.matching.crowds import Crowds, crowd_size
from prep.stages.dedupe.matching.judge import PROVEN, Judge
from prep.stages.dedupe.matching.search import Search
from prep.stages.dedupe.matching.workers import Workers
from prep.stages.dedupe.pixels.align import TIE_SCORE
from prep.stages.dedupe.pixels.signature import Codes, distances

_COPY_BITS = 24
_PROBES = {"outline": 24, "views": 24, "spots": 64}


@dataclass(frozen=True)
class Matches:
    suspects: Pairs
    ties: Callable[[Numbers], Pairs]
    """Those among the images given, found as if there were no others."""
    seems_copy: Proof
    """By the stored pixels, which is enough for a tie."""
    is_copy: Proof
    is_variant: Proof
    score: Callable[[Pairs], NDArray[np.floating]]
    """How alike each pair is, from 0 to 1."""
    outlines: Callable[[Numbers], Codes] | None = None
    """The code that copies of each image share, if the matcher has one."""


def match_bytes() -> Matches:
    """Equal files are one image already, so nothing is left to match."""

    def never(pairs: Pairs) -> Mask:
        return np.zeros(len(pairs), bool)

    return Matches(NO_PAIRS, lambda _: NO_PAIRS, never, never, never, lambda pairs: np.zeros(len(pairs)))


def match_pixels(cache: Path, corpus: Corpus, workers: Workers, *, thinned: bool = False) -> Matches:
    signed = signatures(cache, corpus, None, workers)
    judge = Judge(cache, signed, workers)

    def find_suspects() -> Pairs:
        # Copies have a search of their own, so that finding them rests on no trimming or alignment.
        search = Search(len(corpus.images), judge.seems_copy, workers.threads)
        search.extend(partial(signed.column, "outline"), _COPY_BITS, _PROBES["outline"])
        return search.confirmed

    def ties(among: Numbers) -> Pairs:
        # Files that were stored alike are one file in the finished dataset.
        checksums = corpus.images["checksum"][among]
        _, first, alike = np.unique(checksums, return_index=True, return_inverse=True)
        folder = cache / ("ties" if len(among) == len(corpus.images) else "ties-of-some")
        least = crowd_size(int((among[first] < corpus.own).sum()), thinned=thinned)
        key = np.append(checksums[first], np.uint64(least))
        found = remembered(folder, key, partial(_find_ties, judge, among[first], least))
        twins = paired(among[first][alike], among)
        return distinct(among[first][found], twins[twins[:, 0] != twins[:, 1]])

    def is_copy(pairs: Pairs) -> Mask:
        outlines = signed.column("outline", pairs.ravel())[:, 0]
        proven = distances(outlines[::2], outlines[1::2]) <= _COPY_BITS
        proven[proven] = judge.ask("copy", pairs[proven]) == PROVEN
        return proven

    def is_variant(pairs: Pairs) -> Mask:
        proven = is_copy(pairs)
        proven[~proven] = judge.ask("variant", pairs[~proven]) == PROVEN
        return proven

    suspects = remembered(cache / "suspects", corpus.identities, find_suspects)
    return Matches(
        suspects,
        ties,
        judge.seems_copy,
        is_copy,
        is_variant,
        partial(judge.ask, "score"),
        partial(signed.column, "outline"),
    )


def match_hashes(
    cache: Path, corpus: Corpus, name: str, distance: int, mismatches: Pairs, workers: Workers
) -> Matches:
    """Tie as a classic pipeline does, by the hash alone. A drop still needs the pixels.

    `mismatches` are the pairs that the user will have cut.
    """
    signed = signatures(cache, corpus, name, workers)
    judge, hashes = Judge(cache, signed, workers), signed.column("hash", np.arange(len(corpus.images)))
    ties = remembered(
        cache / f"{name}-{distance}",
        corpus.identities,
        partial(pairs_within, hashes, distance, workers.threads),
    )
    ties = spelled_out(ties, hashes, mismatches.ravel())

    def apart(pairs: Pairs) -> NDArray[np.uint16]:
        return distances(hashes[pairs[:, :1]], hashes[pairs[:, 1:]])

    def is_copy(pairs: Pairs) -> Mask:
        proven = apart(pairs) <= distance
        proven[proven] = judge.ask("copy", pairs[proven]) == PROVEN
        return proven

    @lru_cache(maxsize=1)
    def aligning_judge() -> Judge:
        """Only the proof of a variant needs the default signatures, so only it pays for them."""
        return Judge(cache, signatures(cache, corpus, None, workers), workers)

    def is_variant(pairs: Pairs) -> Mask:
        proven = is_copy(pairs)
        doubtful = ~proven & (apart(pairs) <= distance)
        if doubtful.any():
            proven[doubtful] = aligning_judge().ask("variant", pairs[doubtful]) == PROVEN
        return proven

    # Look-alikes can match in their millions, and a proof is dear: each image offers only its closest match.
    ends = ties.T.ravel()
    closest = leaders(ends, np.tile(apart(ties), 2))
    suspects = distinct(np.tile(ties, (2, 1))[np.unique(closest)])
    # This search misses nothing, so it would find no more among fewer images.
    return Matches(
        suspects, lambda _: ties, judge.seems_copy, is_copy, is_variant, lambda pairs: 1 - apart(pairs) / 64
    )


def _find_ties(judge: Judge, images: Numbers, least_crowd: int) -> Pairs:
    """The variants among `images`, as pairs of positions in it."""

    def codes(field: str, chosen: Numbers) -> Codes:
        return judge.signatures.column(field, images[chosen])

    def is_tie(pairs: Pairs) -> Mask:
        return judge.ask("score", images[pairs]) >= TIE_SCORE

    search = Search(len(images), is_tie, judge.workers.threads)
    for field in ("views", "spots"):
        search.extend(partial(codes, field), _limit(field, len(images)), _PROBES[field])
    return Crowds(judge.signatures, images, judge.workers).untangled(search.confirmed, least_crowd)


def _limit(field: str, count: int) -> int:
    """How many bits apart two codes may be and still be worth an alignment.

    Between unrelated photos, a match becomes half as likely with every two bits less. So the limit falls by
    two as the images double, and the chance matches for each image stay well under one.
    """
    doublings = math.log2(max(count, 250) / 250)
    return round((88 if field == "views" else 80) - 2 * doublings)
