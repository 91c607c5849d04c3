"""The ways of matching: by bytes, by the signatures of the pixels, and by a classic hash.

A matcher offers the rest of the stage three things. *Suspects* are pairs that may be copies. *Ties* are
pairs of variants. Of both there are enough to join each group, though not every pair within it. And it
proves, on request, that a pair is a copy or a variant.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from prep.columns import Ints, Mask
from prep.executors import usable_cpus
from prep.graph import NO_PAIRS, Pairs, distinct, leaders, paired
from prep.stages.dedupe.matching.cache import digest, remembered
from prep.stages.dedupe.matching.classic import pairs_within, spelled_out
from prep.stages.dedupe.matching.crowds import Crowds, crowd_size
from prep.stages.dedupe.matching.judge import SEEMS, Judge, Question
from prep.stages.dedupe.matching.partitions import Index
from prep.stages.dedupe.matching.probes import Field, probing_for, step_for
from prep.stages.dedupe.matching.search import Finder, Search, finder_in
from prep.stages.dedupe.matching.signatures import signatures
from prep.stages.dedupe.pixels.align import TIE_SCORE
from prep.stages.dedupe.pixels.signature import Codes, distances

_MOST_THREADS = 4  # of the classic search, in which each holds a sorted copy of the hashes


class Matcher:
    """By bytes. Equal files are one image already, so this one proposes nothing."""

    def __init__(self, judge: Judge) -> None:
        self.judge, self.corpus, self.suspects = judge, judge.corpus, NO_PAIRS

    def ties(self, among: Ints) -> Pairs:
        """Those among the images given, found as if there were no others."""
        return NO_PAIRS

    def looks_closer(self, fewer: Ints, among: Ints) -> bool:
        """Whether the search of `fewer` images takes fainter matches than that `among` more."""
        return False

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
    """Files that were stored alike have the same codes, so the search knows images by their stored bytes."""

    def __init__(self, judge: Judge, thinned: bool) -> None:
        super().__init__(judge)
        self._thinned, self._cache = thinned, judge.workers.cache
        _, first, alike = np.unique(self.corpus.images["checksum"], return_index=True, return_inverse=True)
        self._first, self._alike = first.astype(np.int32), alike.astype(np.int32)
        self.suspects = remembered(
            self._cache / "suspects", digest(self.corpus.identities), self._find_suspects
        )

    def outlines(self, images: Ints) -> Codes:
        """The code that the copies of each image share."""
        return self.judge.signatures.read(images, "outline")

    def ties(self, among: Ints) -> Pairs:
        # Files that were stored alike are one file in the finished dataset.
        wanted, first, alike = np.unique(self._alike[among], return_index=True, return_inverse=True)
        images, repeats = among[first], distinct(paired(among[first][alike], among))
        del first, alike
        folder = self._cache / (
            "ties" if len(among) == len(self.corpus.images) else f"ties-{step_for(len(wanted))}"
        )
        least = crowd_size(int((images < self.corpus.own).sum()), thinned=self._thinned)
        name = digest(self.corpus.images["checksum"][images], least)
        return distinct(
            images[remembered(folder, name, partial(self._find_ties, images, wanted, least))], repeats
        )

    def looks_closer(self, fewer: Ints, among: Ints) -> bool:
        own, other = (
            step_for(int(np.count_nonzero(np.bincount(self._alike[some])))) for some in (fewer, among)
        )
        return own < other

    def _may_be(self, question: Question, pairs: Pairs) -> Mask:
        if question == "variant":
            return np.ones(len(pairs), bool)
        outlines = self.outlines(pairs.ravel())[:, 0]
        return distances(outlines[::2], outlines[1::2]) <= probing_for("outline", 0).limit

    def _find_suspects(self) -> Pairs:
        # Copies have a search of their own, so that finding them rests on no trimming or alignment.
        images = self._first
        search = Search(len(images), lambda pairs: self.seems_copy(images[pairs]))
        search.extend(self._finder("outline", np.arange(len(images))))
        repeats = distinct(paired(images[self._alike], np.arange(len(self._alike))))
        return distinct(images[search.confirmed], repeats)

    def _find_ties(self, images: Ints, wanted: Ints, least_crowd: int) -> Pairs:
        """The variants among `images`, as pairs of positions in it."""
        search = Search(len(images), lambda pairs: self.score(images[pairs]) >= TIE_SCORE)
        search.extend(self._finder("views", wanted))
        search.extend(self._finder("spots", wanted))
        return Crowds(self.judge.signatures, images, self.judge.workers).untangled(
            search.confirmed, least_crowd
        )

    def _finder(self, field: Field, wanted: Ints) -> Finder:
        return finder_in(Index(self.judge.signatures, field, self._first, self.judge.workers), wanted)


class HashMatcher(Matcher):
    """Ties as a classic pipeline does, by the hash alone. A drop still needs the pixels."""

    def __init__(self, judge: Judge, name: str, distance: int, mismatches: Pairs) -> None:
        """`mismatches` are the pairs that the user will have cut."""
        super().__init__(judge)
        signed = signatures(self.corpus, judge.workers, name)
        self._hashes, self._distance = signed.read(np.arange(len(self.corpus.images)), "hash"), distance
        threads = min(judge.workers.count or _MOST_THREADS, usable_cpus(), _MOST_THREADS)
        search = partial(pairs_within, self._hashes, distance, threads)
        ties = remembered(judge.workers.cache / f"{name}-{distance}", digest(self.corpus.identities), search)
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
