"""The ways of matching: by bytes, by the signatures of the pixels, and by a classic hash.

A matcher offers the rest of the stage three things. *Suspects* are pairs that may be copies. *Ties* are
pairs of variants. Of both there are enough to join each group, though not every pair within it. And it
proves, on request, that a pair is a copy or a variant.
"""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from prep.columns import Ints, Mask
from prep.graph import NO_PAIRS, Pairs, distinct, leaders, paired
from prep.stages.dedupe.matching.cache import remembered, signatures
from prep.stages.dedupe.matching.classic import pairs_within, spelled_out
from prep.stages.dedupe.matching.crowds import Crowds, crowd_size
from prep.stages.dedupe.matching.judge import SEEMS, Judge, Question
from prep.stages.dedupe.matching.search import Search
from prep.stages.dedupe.pixels.align import TIE_SCORE
from prep.stages.dedupe.pixels.signature import Codes, distances

_COPY_BITS = 24
_PROBES = {"outline": 24, "views": 24, "spots": 64}


class Matcher:
    """By bytes. Equal files are one image already, so this one proposes nothing."""

    def __init__(self, judge: Judge) -> None:
        self.judge, self.corpus, self.suspects = judge, judge.corpus, NO_PAIRS

    def ties(self, among: Ints) -> Pairs:
        """Those among the images given, found as if there were no others."""
        return NO_PAIRS

    def score(self, pairs: Pairs) -> NDArray[np.floating]:
        """How alike each pair is, from 0 to 1."""
        return self.judge.ask("score", pairs)

    def seems_copy(self, pairs: Pairs) -> Mask:
        """By the stored pixels, which is enough for a tie."""
        return self.judge.ask("copy", pairs) >= SEEMS

    def is_copy(self, pairs: Pairs) -> Mask:
        return self.judge.proves("copy", pairs, self._may_be("copy", pairs))

    def is_variant(self, pairs: Pairs) -> Mask:
        copies = self.is_copy(pairs)
        return copies | self.judge.proves("variant", pairs, ~copies & self._may_be("variant", pairs))

    def _may_be(self, question: Question, pairs: Pairs) -> Mask:
        """Which pairs have codes close enough to be worth a proof."""
        return np.zeros(len(pairs), bool)


class PixelMatcher(Matcher):
    def __init__(self, judge: Judge, thinned: bool) -> None:
        super().__init__(judge)
        self._thinned = thinned
        self.suspects = remembered(judge.cache / "suspects", self.corpus.identities, self._find_suspects)

    def outlines(self, images: Ints) -> Codes:
        """The code that the copies of each image share."""
        return self.judge.signatures.read(images, "outline")

    def ties(self, among: Ints) -> Pairs:
        # Files that were stored alike are one file in the finished dataset.
        checksums = self.corpus.images["checksum"][among]
        _, first, alike = np.unique(checksums, return_index=True, return_inverse=True)
        folder = self.judge.cache / ("ties" if len(among) == len(self.corpus.images) else "ties-of-some")
        least = crowd_size(int((among[first] < self.corpus.own).sum()), thinned=self._thinned)
        key = np.append(checksums[first], np.uint64(least))
        found = remembered(folder, key, partial(self._find_ties, among[first], least))
        return distinct(among[first][found], paired(among[first][alike], among))

    def _may_be(self, question: Question, pairs: Pairs) -> Mask:
        if question == "variant":
            return np.ones(len(pairs), bool)
        outlines = self.outlines(pairs.ravel())[:, 0]
        return distances(outlines[::2], outlines[1::2]) <= _COPY_BITS

    def _find_suspects(self) -> Pairs:
        # Copies have a search of their own, so that finding them rests on no trimming or alignment.
        search = Search(len(self.corpus.images), self.seems_copy, self.judge.workers.threads)
        search.extend(self.outlines, _COPY_BITS, _PROBES["outline"])
        return search.confirmed

    def _find_ties(self, images: Ints, least_crowd: int) -> Pairs:
        """The variants among `images`, as pairs of positions in it."""
        signed, workers = self.judge.signatures, self.judge.workers

        def codes(field: str, chosen: Ints) -> Codes:
            return signed.read(images[chosen], field)

        search = Search(len(images), lambda pairs: self.score(images[pairs]) >= TIE_SCORE, workers.threads)
        for field in ("views", "spots"):
            search.extend(partial(codes, field), _limit(field, len(images)), _PROBES[field])
        return Crowds(signed, images, workers).untangled(search.confirmed, least_crowd)


class HashMatcher(Matcher):
    """Ties as a classic pipeline does, by the hash alone. A drop still needs the pixels."""

    def __init__(self, judge: Judge, name: str, distance: int, mismatches: Pairs) -> None:
        """`mismatches` are the pairs that the user will have cut."""
        super().__init__(judge)
        signed = signatures(judge.cache, self.corpus, judge.workers, name)
        self._hashes, self._distance = signed.read(np.arange(len(self.corpus.images)), "hash"), distance
        search = partial(pairs_within, self._hashes, distance, judge.workers.threads)
        ties = remembered(judge.cache / f"{name}-{distance}", self.corpus.identities, search)
        self._ties = ties = spelled_out(ties, self._hashes, mismatches.ravel())
        # Look-alikes can match in their millions, and a proof is dear: each image offers only its closest.
        closest = leaders(ties.T.ravel(), np.tile(self._apart(ties), 2))
        self.suspects = distinct(np.tile(ties, (2, 1))[np.unique(closest)])

    def ties(self, among: Ints) -> Pairs:
        """This search misses nothing, so it would find no more among fewer images."""
        return self._ties

    def score(self, pairs: Pairs) -> NDArray[np.floating]:
        return 1 - self._apart(pairs) / 64

    def _may_be(self, question: Question, pairs: Pairs) -> Mask:
        return self._apart(pairs) <= self._distance

    def _apart(self, pairs: Pairs) -> NDArray[np.uint16]:
        return distances(self._hashes[pairs[:, :1]], self._hashes[pairs[:, 1:]])


def _limit(field: str, count: int) -> int:
    """How many bits apart two codes may be and still be worth an alignment.

    Between unrelated photos, a match becomes half as likely with every two bits less. So the limit falls by
    two as the images double, and the chance matches for each image stay well under one.
    """
    doublings = math.log2(max(count, 250) / 250)
    return round((88 if field == "views" else 80) - 2 * doublings)
