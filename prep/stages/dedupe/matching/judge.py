"""Put questions about pairs of images to the pixels, in parallel, and never the same question twice."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from prep.columns import Mask
from prep.graph import Pairs
from prep.images.geometry import geometry_of
from prep.locks import file_lock
from prep.progress import Advance, progress
from prep.spill import spans
from prep.stages.dedupe.matching.cache import digest
from prep.stages.dedupe.matching.corpus import Corpus, Images, reading, traits
from prep.stages.dedupe.matching.signatures import Batch, Signatures, batch_of, signatures
from prep.stages.dedupe.matching.workers import Workers, one_thread
from prep.stages.dedupe.pixels.align import TIE_SCORE, align
from prep.stages.dedupe.pixels.decode import Pixels, decode_colour
from prep.stages.dedupe.pixels.fine_print import may_hide_a_difference
from prep.stages.dedupe.pixels.proof import is_copy, is_variant
from prep.workspace.cache import find, load, save

Question = Literal["score", "copy", "variant"]
"""How well do the thumbnails agree? Is it a copy? Is it a variant that may be dropped? No is 0."""

SEEMS, PROVEN = 0.5, 1.0
"""A pair seems to be copies if its stored pixels agree, and is proven if they speak for the originals too."""

LEAST_PROOF_SIDE = 64
"""Images that resize shrank below this many pixels a side have lost what might tell them apart."""

_FEWEST_AT_ONCE, _MOST_TURNS = 1 << 16, 16
"""Many pairs are asked about in turns, each of which reads and writes all the answers."""

_ANSWER = np.dtype([("checksum", "<u8", (2,)), ("traits", "<u8"), ("value", "<f4")])
_KEYED = np.dtype([("key", "S24"), ("value", "<f4")])
"""The same, with all that names the pair as one value to sort by."""
_MIX = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Judge:
    corpus: Corpus
    workers: Workers

    @cached_property
    def signatures(self) -> Signatures:
        """Made when first needed, so that matching by a classic hash pays only if it must prove a variant."""
        return signatures(self.corpus, self.workers)

    def ask(self, question: Question, pairs: Pairs) -> NDArray[np.float32]:
        """The answer for each pair, which is the same in either order."""
        answers, size = np.empty(len(pairs), np.float32), max(_FEWEST_AT_ONCE, -(-len(pairs) // _MOST_TURNS))
        if not len(pairs):
            return answers
        with progress("compare", len(pairs), "pairs") as done:
            for span in spans(len(pairs), size):
                answers[span] = self._recalled(question, pairs[span], done)
        return answers

    def _recalled(self, question: Question, pairs: Pairs, done: Advance) -> NDArray[np.float32]:
        """From the cache, to which the missing answers are first added."""
        pairs, asked = self._named(pairs)
        path = self.workers.cache / f"answers-{question}"
        known = _known(path)
        new = np.flatnonzero(find(known["key"], asked["key"]) < 0)
        # Files that differ only in their metadata compare alike, so a key can come many times.
        new = new[np.unique(asked["key"][new], return_index=True)[1]]
        done(len(pairs) - len(new))
        if len(new):
            fresh, in_turn = asked[new], np.argsort(new)
            step = digest(question, asked["key"][new[in_turn]])
            fresh["value"][in_turn] = self._answers(step, question, pairs[new[in_turn]], done)
            with file_lock(path.with_suffix(".lock")) if self.workers.task else nullcontext():
                known = _known(path)  # Another task may be further on.
                fresh = fresh[find(known["key"], fresh["key"]) < 0]
                known = np.insert(known, np.searchsorted(known["key"], fresh["key"]), fresh)
                save(path, known.view(_ANSWER))
        answers: NDArray[np.float32] = known["value"][np.searchsorted(known["key"], asked["key"])]
        return answers

    def proves(self, question: Question, pairs: Pairs, among: Mask) -> Mask:
        """Which pairs are proven. Only those `among` them are asked about."""
        proven = among.copy()
        if among.any():
            proven[among] = self.ask(question, pairs[among]) == PROVEN
        return proven

    def _named(self, pairs: Pairs) -> tuple[Pairs, NDArray[np.void]]:
        """The pairs in the order in which they are compared, and a record for the answer of each."""
        images = self.corpus.images[pairs]
        checksums, others = images["checksum"], traits(images)
        # By the stored bytes first, which are the same when a finished dataset is audited.
        order = np.lexsort((others, checksums))
        checksums, others = (np.take_along_axis(ends, order, axis=1) for ends in (checksums, others))
        asked = np.zeros(len(pairs), _ANSWER)
        asked["checksum"], asked["traits"] = checksums, others[:, 0] * _MIX + others[:, 1]
        return np.take_along_axis(pairs, order, axis=1), asked.view(_KEYED)

    def _answers(self, step: str, question: Question, pairs: Pairs, done: Advance) -> NDArray[np.float32]:
        signed = None if question == "copy" else self.signatures

        def job(some: Pairs) -> tuple[Pairs, Batch]:
            chosen, numbers = np.unique(some, return_inverse=True)
            slots = signed.slots[chosen] if signed else chosen[:0]
            return numbers.reshape(-1, 2), batch_of(self.workers.cache, self.corpus, chosen, slots)

        return self.workers.compare(step, pairs, job, partial(_answer, question), np.float32, done)


def _known(path: Path) -> NDArray[np.void]:
    known = load(path, _KEYED)
    return np.empty(0, _KEYED) if known is None else known


def is_too_small(images: Images) -> Mask:
    """Which images can prove no more than a tie."""
    side = np.minimum(images["original_width"], images["original_height"]) * images["scale"]
    too_small: Mask = (images["scale"] < 1) & (side < LEAST_PROOF_SIDE - 0.5)
    return too_small


def _answer(question: Question, job: tuple[Pairs, Batch]) -> list[float]:
    pairs, batch = job
    signature = batch.signature
    with one_thread(), reading() as read:

        @lru_cache(maxsize=4)
        def pixels(image: int) -> Pixels:
            return decode_colour(read(batch.parts[image], batch.images[image]))

        def answer(a: int, b: int) -> float:
            if question == "score":
                return align(signature(a), signature(b))[0]
            both = batch.images[[a, b]]
            first, second = _unpadded(pixels(a), both[0]), _unpadded(pixels(b), both[1])
            if question == "variant":
                agree = _agree_as_variants(signature(a), signature(b), pixels(a), pixels(b))
                return PROVEN if agree and _speak_for_originals(first, second, both) else 0
            same_shape = _same_shape(*both[["original_height", "original_width"]].tolist())
            if not (same_shape or _same_shape(first.shape[:2], second.shape[:2])):
                return 0
            if not is_copy(first, second, max(1, both["scale"].max())):
                return 0
            proven = same_shape and not _is_edit(*both) and _speak_for_originals(first, second, both)
            return PROVEN if proven else SEEMS

        return [answer(a, b) for a, b in pairs.tolist()]


def _speak_for_originals(first: Pixels, second: Pixels, both: Images) -> bool:
    """Whether two stored images that agree have kept enough for their originals to agree too."""
    if is_too_small(both).any() or both["vanished"].any():
        return False
    return not may_hide_a_difference(first, second, tuple(both["scale"]), bool(both["cropped"].any()))


def _same_shape(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    """Whether two sizes have one aspect ratio, give or take a rounded pixel."""
    (height, width), (other_height, other_width) = a, b
    return abs(width * other_height - height * other_width) <= max(width + height, other_width + other_height)


def _is_edit(a: np.void, b: np.void) -> bool:
    """Whether two stored images differ though neither compression nor scale sets their originals apart."""
    same_size = all(a[side] == b[side] for side in ("original_width", "original_height"))
    return bool(same_size and a["lossless"] and b["lossless"] and a["checksum"] != b["checksum"])


def _unpadded(stored: Pixels, image: np.void) -> Pixels:
    """Padding would lend its contrast to a faint picture, and so excuse its errors."""
    if not image["padded"]:
        return stored
    side, original = len(stored), (int(image["original_width"]), int(image["original_height"]))
    width, height = geometry_of(original, side, "pad").scaled
    left, top = (side - width) // 2, (side - height) // 2
    return stored[top : top + height, left : left + width]


def _agree_as_variants(a: np.void, b: np.void, first: Pixels, second: Pixels) -> bool:
    score, warp = align(a, b)
    return score >= TIE_SCORE and is_variant(_inside(first, a["box"]), _inside(second, b["box"]), warp)


def _inside(image: Pixels, box: Pixels) -> Pixels:
    height, width = image.shape[:2]
    left, top, right, bottom = np.rint(box * [width, height, width, height]).astype(int)
    return image[top:bottom, left:right]
