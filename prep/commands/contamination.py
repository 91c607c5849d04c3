"""Which held-out samples are contaminated, and by what: the measure of `prep audit` and of the report.

A val sample is contaminated when its group reaches into train, and a test sample when its group reaches
into train or val. Groups are the ones that split would form.
"""

import numpy as np

from prep.columns import Ints, Mask, highest, look_up
from prep.stages.split.model import Samples


def contaminators(samples: Samples, pictures: Ints, splits: Ints, split: int) -> dict[str, Ints]:
    """By cause: for each sample of `split`, a sample of a lower one that contaminates it, or -1.

    `pictures` is equal for copies, and `splits` is -1 for the samples that are in none.
    """
    inside, below = splits == split, (splits >= 0) & (splits < split)

    def sources(codes: Ints) -> Ints:
        """For each sample of the split, a sample of a lower one that has one of its codes."""
        slots = np.atleast_2d(codes)
        candidates = np.tile(np.where(below, np.arange(len(below)), -1), len(slots))
        lower = highest(slots.ravel(), candidates, int(slots.max()) + 1)
        return np.where(inside, look_up(lower, slots).max(axis=0), -1)

    copies = sources(pictures)
    found = {"copy": copies, "variant": np.where(copies < 0, sources(samples.links.codes[-1]), -1)}
    found |= {f"shared {ids.kind}": sources(ids.codes) for ids in samples.ids}
    direct: Mask = np.any([source >= 0 for source in found.values()], axis=0)
    links = samples.links.without_clusters(samples.placeholder).among(inside | below)
    found["chain"] = np.where(direct, -1, sources(links.groups()))
    return found
