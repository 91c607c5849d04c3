"""What `prep dedupe` reports."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from prep.graph import Mask, group_sizes
from prep.options.base import StageSummary
from prep.stages.dedupe.matching.crowds import crowd_size
from prep.stages.dedupe.verdicts.clusters import Clusters
from prep.stages.dedupe.verdicts.resolve import Verdicts
from prep.stages.dedupe.verdicts.samples import Samples
from prep.stages.dedupe.verdicts.tables import kinds
from prep.wording import counted, some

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
    """By the user's overrides, or for a conflict."""
    conflicts: int
    """Images whose annotations differ from a copy's, whether kept or not."""
    clusters: int
    tied: int
    """Kept images that share a cluster with another kept image."""
    largest_cluster: int

    def lines(self) -> Iterator[str]:
        counts = {
            "duplicate": self.exact + self.copies + self.variants,
            "leak": self.withheld,
            "filtered": self.filtered,
        }
        others = "".join(f", {count:,} {status}" for status, count in counts.items() if count)
        yield f"dedupe: {counted(self.images, 'image')}: {self.kept:,} kept{others}"
        if counts["duplicate"]:
            kinds = (
                (self.exact, "identical file", None),
                (self.copies, "copy", "copies"),
                (self.variants, "variant", None),
            )
            yield "  dropped " + ", ".join(counted(*kind) for kind in kinds if kind[0])
        if self.tied:
            yield f"  {self.tied:,} of those kept are tied to a match, and will share its split"
        if self.conflicts:
            yield f"  {self.conflicts:,} are copies whose annotations conflict"


def summarise(samples: Samples, clusters: Clusters, verdicts: Verdicts) -> DedupeSummary:
    """Count the verdicts, and warn of what the user should look at."""
    stored, kept, dropped = samples.image >= 0, verdicts.kept, verdicts.keeper >= 0
    filtered = verdicts.unwanted | verdicts.disputed
    in_conflict = np.max(list(verdicts.conflicts.values()), axis=0) >= 0
    cluster = clusters.cluster[samples.image]
    sizes = np.bincount(cluster[stored])
    paths = samples.table["path"]

    _warn(
        paths,
        in_conflict & kept,
        "Kept %s whose labels, masks or boxes differ from a copy's (%s); correct them, or see --on-conflict.",
    )
    _warn(
        paths,
        kept & (verdicts.reference >= 0),
        "Kept %s matching --against (%s), being given as test or kept by override.",
    )
    for name, given in (("val", samples.given_val), ("test", samples.given_test)):
        repeated = kept & given
        repeated[repeated] = group_sizes(clusters.picture[samples.image[repeated]]) > 1
        _warn(paths, repeated, f"The given {name} split repeats pictures in %s (%s); it is left as it is.")
    staying = np.bincount(cluster[kept], minlength=1)
    if staying.max() >= max(_LARGE_CLUSTER, crowd_size(int(kept.sum()))):
        _warn(
            paths,
            kept & (cluster == staying.argmax()),
            f"One cluster holds {100 * staying.max() / kept.sum():.0f}%% of the data, %s (%s). They match "
            "one another and so share a split; --tie copies or exact would part them.",
        )

    by_kind = np.bincount(
        kinds(clusters, samples.image[dropped], samples.image[verdicts.keeper[dropped]]), minlength=3
    )
    exact, copies, variants = by_kind.tolist()
    return DedupeSummary(
        images=int(stored.sum()),
        kept=int(kept.sum()),
        exact=exact,
        copies=copies,
        variants=variants,
        withheld=int(verdicts.withheld.sum()),
        filtered=int(filtered.sum()),
        conflicts=int(in_conflict.sum()),
        clusters=int((sizes > 1).sum()),
        tied=int((group_sizes(cluster[kept]) > 1).sum()),
        largest_cluster=int(sizes.max()),
    )


def _warn(paths: pa.ChunkedArray, chosen: Mask, message: str) -> None:
    rows = np.flatnonzero(chosen)
    if len(rows):
        log.warning(message, counted(len(rows), "image"), some(paths.take(rows[:4]).to_pylist()))
