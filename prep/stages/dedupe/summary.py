"""What `prep dedupe` reports."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from prep.columns import Mask
from prep.graph import group_sizes
from prep.options.base import StageSummary
from prep.splits import TEST
from prep.stages.dedupe.flagging import Flagged
from prep.stages.dedupe.matching.crowds import crowd_size
from prep.stages.dedupe.verdicts.clusters import Clusters
from prep.stages.dedupe.verdicts.resolve import Files, Verdicts
from prep.stages.dedupe.verdicts.tables import kinds
from prep.wording import counted, some
from prep.workspace.schema import DUPLICATE, FILTERED, LEAK, MATCH_KINDS

log = logging.getLogger(__name__)

_LARGE_CLUSTER = 50


@dataclass(frozen=True)
class DedupeSummary(StageSummary):
    images: int
    """Those that resize kept."""
    kept: int
    exact: int
    """Dropped as duplicates, as are `copies` and `variants`."""
    copies: int
    variants: int
    withheld: int
    """For matching another dataset."""
    filtered: int
    """By the user's overrides or `--skip`, or for a conflict."""
    conflicts: int
    """Images whose annotations differ from a copy's, whether kept or not."""
    clusters: int
    tied: int
    """Kept images that share a cluster with another kept image."""
    largest_cluster: int
    flagged: dict[str, int]
    """The kept images with each quality flag that any has."""
    skipped: dict[str, int]
    """The filtered images with each flag of `--skip`."""

    def lines(self) -> Iterator[str]:
        dropped = self.exact + self.copies + self.variants
        counts = {DUPLICATE: dropped, LEAK: self.withheld, FILTERED: self.filtered}
        others = "".join(f", {count:,} {status}" for status, count in counts.items() if count)
        yield f"dedupe: {counted(self.images, 'image')}: {self.kept:,} kept{others}"
        if dropped:
            nouns = ("identical file", None), ("copy", "copies"), ("variant", None)
            numbers = zip((self.exact, self.copies, self.variants), nouns, strict=True)
            yield "  dropped " + ", ".join(counted(number, *noun) for number, noun in numbers if number)
        if self.tied:
            yield f"  {self.tied:,} of those kept are tied to a match, and will share its split"
        if self.conflicts:
            yield f"  {self.conflicts:,} are copies whose annotations conflict"
        if self.skipped:
            yield f"  skipped {_by_flag(self.skipped)}"
        if self.flagged:
            yield f"  flagged but kept: {_by_flag(self.flagged)} (see --skip)"


def _by_flag(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def summarise(files: Files, clusters: Clusters, verdicts: Verdicts, flagged: Flagged) -> DedupeSummary:
    """Count the verdicts, and warn of what the user should look at."""
    stored, kept, dropped = files.image >= 0, verdicts.kept, verdicts.keeper >= 0
    cluster = clusters.cluster[files.image]
    sizes = np.bincount(cluster[stored])

    def warn(chosen: Mask, message: str, *words: str) -> None:
        if len(rows := np.flatnonzero(chosen)):
            examples = files.rows.take(["path"], rows[:4])[0].to_pylist()
            log.warning(message, counted(len(rows), "image"), *words, some(examples))

    for field, other in verdicts.conflicts.items():
        message = "Kept %s whose %s differ from a copy's (%s); correct them, or see --on-conflict."
        warn(kept & (other >= 0), message, field)
    matching = kept & (verdicts.reference >= 0)
    warn(matching, f"Kept %s matching --against (%s), being given as {TEST} or kept by override.")
    warn(kept & flagged.spared, f"Kept %s that --skip names (%s), as the given {TEST} split stays whole.")
    for name in files.splits[1:]:
        repeated = kept & files.given_to(name)
        repeated[repeated] = group_sizes(clusters.picture[files.image[repeated]]) > 1
        warn(repeated, f"The given {name} split repeats pictures in %s (%s); it is left as it is.")
    staying = np.bincount(cluster[kept], minlength=1)
    if staying.max() >= max(_LARGE_CLUSTER, crowd_size(int(kept.sum()))):
        warn(
            kept & (cluster == staying.argmax()),
            f"One cluster holds {100 * staying.max() / kept.sum():.0f}%% of the data, %s (%s). They match "
            "one another and so share a split; --tie copies or exact would part them.",
        )

    dropped_as = kinds(clusters, files.image[dropped], files.image[verdicts.keeper[dropped]])
    variants, copies, exact = np.bincount(dropped_as, minlength=len(MATCH_KINDS)).tolist()
    return DedupeSummary(
        images=int(stored.sum()),
        kept=int(kept.sum()),
        exact=exact,
        copies=copies,
        variants=variants,
        withheld=int(verdicts.withheld.sum()),
        filtered=int(verdicts.filtered.sum()),
        conflicts=int(verdicts.in_conflict.sum()),
        clusters=int((sizes > 1).sum()),
        tied=int((group_sizes(cluster[kept]) > 1).sum()),
        largest_cluster=int(sizes.max()),
        flagged=flagged.counts(kept),
        skipped={name: flagged.counts(flagged.skipped).get(name, 0) for name in flagged.skip},
    )
