"""Flag a workspace's images, and choose those that `--skip` filters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prep.columns import Mask, as_bytes, as_mask
from prep.flags import FLAG_SETS, FLAGS
from prep.images.measures import MEASURES
from prep.quality.flags import Bits, bits_of, flags_of
from prep.splits import TEST
from prep.stages.dedupe.matching.corpus import Corpus
from prep.stages.dedupe.matching.signatures import MEASURES_ALONE, signatures
from prep.stages.dedupe.matching.workers import Workers
from prep.stages.dedupe.verdicts.overrides import Overrides
from prep.workspace.schema import FLAG_BITS, KEPT


@dataclass(frozen=True)
class Flagged:
    """By row of resize's table."""

    stored: Mask
    bits: Bits
    skip: Sequence[str]
    skipped: Mask
    spared: Mask
    """With a flag to skip, but given as test. A benchmark without its hard images would give other scores."""

    def counts(self, among: Mask) -> dict[str, int]:
        """How many of these rows have each flag, if any have."""
        bits = self.bits[among]
        return {name: int(count) for name in FLAGS if (count := np.count_nonzero(bits & bits_of([name])))}

    def added_to(self, rows: slice, verdicts: pa.Table) -> pa.Table:
        """Some of dedupe's rows, with their flags and the reason why each skipped one is filtered."""
        reasons = pa.array([f"{' and '.join(names)}, which --skip names" for names in FLAG_SETS])
        reason = pc.coalesce(
            reasons.take(pa.array(self.bits[rows] & bits_of(self.skip), mask=~self.skipped[rows])),
            verdicts["reason"],
        )
        verdicts = verdicts.set_column(verdicts.schema.get_field_index("reason"), "reason", reason)
        return verdicts.append_column(FLAG_BITS, pa.array(self.bits[rows], mask=~self.stored[rows]))


def flag(corpus: Corpus, workers: Workers, overrides: Overrides, skip: Sequence[str]) -> Flagged:
    own, stored = corpus.images[: corpus.own], corpus.image_of >= 0
    width, height = (own[side].astype(np.int64) for side in ("original_width", "original_height"))
    bits = flags_of(_measures(corpus, workers), width, height)
    bits = bits[corpus.image_of] * stored
    wanted = (bits & bits_of(skip) > 0) & ~overrides.keep & ~overrides.drop
    wanted &= corpus.rows.equal("status", KEPT)
    in_test = corpus.rows.equal("given_split", TEST)
    return Flagged(stored, bits, skip, wanted & ~in_test, wanted & in_test)


def _measures(corpus: Corpus, workers: Workers) -> NDArray[np.void]:
    """Of each of our images. Those that 0.2 resized have none, and are decoded for them."""
    measures, known = np.zeros(corpus.own, MEASURES), np.zeros(corpus.own, bool)
    if "measures" in corpus.rows.names:
        for rows, piece in corpus.rows.pieces(["measures"]):
            has = as_mask(piece[0].is_valid()) & (corpus.image_of[rows] >= 0)
            images = corpus.image_of[rows][has]
            measures[images], known[images] = as_bytes(piece[0]).view(MEASURES)[has], True
    if not known.all():
        others = replace(corpus, images=corpus.images[: corpus.own][~known])
        found = signatures(others, workers, MEASURES_ALONE)
        measures[~known] = found.read(np.arange(len(others.images)), MEASURES_ALONE)
    return measures
