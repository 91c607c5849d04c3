"""Flag a workspace's images, and choose those that `--skip` filters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask
from prep.flags import FLAG_SETS, FLAGS
from prep.quality.flags import Bits, bits_of, flags_of
from prep.splits import TEST
from prep.stages.dedupe.matching.judge import Judge
from prep.stages.dedupe.matching.signatures import MEASURES_ALONE, signatures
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


def flag(judge: Judge, overrides: Overrides, skip: Sequence[str], *, signed: bool) -> Flagged:
    """If the images are `signed` for matching, their measures come with the signatures."""
    corpus = judge.corpus
    source = judge.signatures if signed else signatures(corpus, judge.workers, MEASURES_ALONE)
    own, stored = corpus.images[: corpus.own], corpus.image_of >= 0
    width, height = (own[side].astype(np.int64) for side in ("original_width", "original_height"))
    bits = flags_of(source.read(np.arange(len(own)), "measures"), width, height)
    bits = bits[corpus.image_of] * stored
    wanted = (bits & bits_of(skip) > 0) & ~overrides.keep & ~overrides.drop
    wanted &= corpus.rows.equal("status", KEPT)
    in_test = corpus.rows.equal("given_split", TEST)
    return Flagged(stored, bits, skip, wanted & ~in_test, wanted & in_test)
