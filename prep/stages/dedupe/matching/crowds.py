"""Undo the ties that rest only on a background which many different pictures share.

Two frames of a fixed camera agree in most of their detail, as a picture and its watermarked copy do, and no
look at the two alone can tell the cases apart. The others can: a background is what stays the same in many
pictures that otherwise differ. So the pictures of a *crowd*, a cluster too large for a val or test split, are
matched again by what they show in front of it.

Smaller clusters are left whole. They hinder no split, and the frames of one short clip belong together.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from prep.columns import Ints, Mask
from prep.graph import Pairs, components, distinct, group_sizes, inside
from prep.progress import progress
from prep.stages.dedupe.matching.cache import digest
from prep.stages.dedupe.matching.probes import Entries, Matches, Probing
from prep.stages.dedupe.matching.search import Search, nearest
from prep.stages.dedupe.matching.signatures import Batch, Signatures
from prep.stages.dedupe.matching.workers import Workers, one_thread
from prep.stages.dedupe.pixels.foreground import Backdrop, backdrop_of, code, is_same_framing
from prep.stages.dedupe.pixels.signature import WORDS, Codes, distances

_LARGE_SHARE = 0.1
_LEAST_CROWD = 16
_LEAST_SCENES = 8  # fewer are taken for edits of one picture
_SAMPLE = 64
_FRAMED_SHARE = 0.25  # of the sample; a camera that moves has few pictures in any one framing
_MOST_PASSES = 4
_CODE_BITS = 96
_PROBES = 64
_UNIT = "foregrounds"

_PLACE = np.dtype([("found", "?"), ("framed", "?"), ("warp", "<f4", (3, 3)), ("code", "<u8", (WORDS,))])

Records = NDArray[np.void]


def crowd_size(images: int, *, thinned: bool = False) -> int:
    """From how many images on a cluster is a crowd, in a dataset of this size.

    In one that is `thinned`, by a split that withheld some of its images, any cluster may have been one.
    """
    return _LEAST_SCENES if thinned else max(_LEAST_CROWD, int(_LARGE_SHARE * images) + 1)


@dataclass(frozen=True)
class Crowds:
    signatures: Signatures
    images: Ints
    """Pairs and members are positions in this."""
    workers: Workers

    def untangled(self, ties: Pairs, least: int) -> Pairs:
        """The ties, with those in each cluster of at least `least` images decided by their foregrounds."""
        seen = np.zeros(len(self.images), bool)
        settled = seen.copy()
        # What is still a crowd may have a background of its own, such as one of two rooms.
        for _ in range(_MOST_PASSES):
            clusters = components(len(self.images), ties)
            for cluster in np.unique(clusters[(group_sizes(clusters) >= least) & ~settled]):
                members = np.flatnonzero(clusters == cluster)
                unseen = members[~seen[members]]
                backdrop = self._backdrop(unseen)
                if backdrop is None and seen[members].any():
                    backdrop = self._backdrop(members)
                if backdrop is None or (found := self._match(backdrop, members, ties)) is None:
                    settled[members] = True
                    continue
                shown, pairs = found
                ties, seen[shown] = distinct(ties[~np.isin(ties, shown).all(axis=1)], pairs), True
        return ties

    def _backdrop(self, members: Ints) -> Backdrop | None:
        if len(members) < _LEAST_SCENES:
            return None
        sample = self._batch(
            members[:_SAMPLE]
        ).signatures()  # in the order of their checksums, as good as any
        wholes = sample["views"][:, 0]
        most_typical = np.median(distances(wholes[:, None], wholes), axis=1).argmin()
        with one_thread():
            return backdrop_of(sample[most_typical], sample, max(_LEAST_SCENES, _FRAMED_SHARE * len(sample)))

    def _match(self, backdrop: Backdrop, members: Ints, ties: Pairs) -> tuple[Ints, Pairs] | None:
        """The members that show the backdrop and the ties among them, unless they are too few scenes."""
        checksums = self.signatures.corpus.images["checksum"][self.images[members]]
        step = digest(backdrop.pixels, np.array(backdrop.model), checksums)
        with progress("compare", len(members), _UNIT) as done:
            places = self.workers.compare(
                step, members, self._batch, partial(_locate, backdrop), _PLACE, done
            )
        shown, places = members[places["found"]], places[places["found"]]

        def job(pairs: Pairs) -> tuple[Batch, NDArray[np.float32]]:
            return self._batch(shown[pairs.ravel()]), places["warp"][pairs]

        def confirms(pairs: Pairs) -> Mask:
            with progress("compare", len(pairs), _UNIT) as done:
                return self.workers.compare(
                    digest(step, pairs), pairs, job, partial(_compare, backdrop), bool, done
                )

        search = Search(len(shown), confirms)
        search.propose(inside(ties, shown))
        search.extend(partial(_nearest, places["code"]))
        scenes = np.unique(components(len(shown), search.confirmed)[places["framed"]])
        return (shown, shown[search.confirmed]) if len(scenes) >= _LEAST_SCENES else None

    def _batch(self, members: Ints) -> Batch:
        return self.signatures.batch(self.images[members])


def _nearest(codes: Codes, chosen: Ints, groups: Ints, skip: Pairs) -> Matches:
    """With one code for each picture, they all fit in memory."""
    numbers, bits = np.arange(len(chosen)), max(len(chosen), 256).bit_length() + 1
    [table] = Probing(_CODE_BITS, bits, 1, _PROBES, 0).all_tables()
    entries = Entries(codes[chosen], np.zeros(len(chosen), np.uint8), numbers, numbers, groups)
    return nearest(_CODE_BITS, skip, table.masks, entries)


def _locate(backdrop: Backdrop, batch: Batch) -> Records:
    places = np.zeros(len(batch.images), _PLACE)
    with one_thread():
        for number, signature in enumerate(batch.signatures()):
            if (warp := backdrop.locate(signature)) is not None:
                foreground = backdrop.subtract(signature["thumbnail"], warp)
                places[number] = True, is_same_framing(warp), warp, code(foreground)
    return places


def _compare(backdrop: Backdrop, job: tuple[Batch, NDArray[np.float32]]) -> list[bool]:
    batch, warps = job
    with one_thread():
        return list(
            map(backdrop.shows_one_shot, np.split(batch.signatures()["thumbnail"], len(warps)), warps)
        )
