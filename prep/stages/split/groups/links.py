"""Links: the things that samples share, and the groups that follow from them.

A link is one declared id or one of dedupe's clusters. Each sample has at most one link in each slot, and a
group is whatever a chain of links connects.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from prep.columns import Ints, Mask, highest, look_up
from prep.graph import components, throughout
from prep.stages.split.groups.ids import Ids

PLACEHOLDER_GROUPS = 5
"""A picture under this many declared groups is a stand-in, such as "no image", and no sign of kinship."""


@dataclass(frozen=True)
class Links:
    codes: Ints
    """Slots by samples: the links, numbered across all kinds. The last slot is the cluster."""
    count: int

    @classmethod
    def of(cls, ids: Sequence[Ids], clusters: Ints) -> "Links":
        """The links of the first kind of id are numbered first, in the order of its values, and so on."""
        kinds = [(kind.codes, len(kind.values)) for kind in ids]
        rows, count = [], 0
        for codes, size in [*kinds, (clusters[None], int(clusters.max(initial=-1)) + 1)]:
            rows.append(np.where(codes >= 0, codes + count, -1))
            count += size
        return cls(np.concatenate(rows, dtype=np.int32), count)

    @property
    def has_id(self) -> Mask:
        return np.asarray((self.codes[:-1] >= 0).any(axis=0))

    def among(self, samples: Mask) -> "Links":
        """The links of these samples alone."""
        return replace(self, codes=np.where(samples, self.codes, -1))

    def apart(self, samples: Mask) -> "Links":
        """These samples stay linked to each other, but to none of the rest."""
        moved = samples & (self.codes >= 0)
        return Links(np.where(moved, self.codes + self.count, self.codes), 2 * self.count)

    def without_clusters(self, samples: Mask) -> "Links":
        codes = self.codes.copy()
        codes[-1, samples] = -1
        return replace(self, codes=codes)

    def highest(self, values: Ints) -> Ints:
        """For each link, the highest value among its samples."""
        return highest(self.codes.ravel(), np.tile(values, len(self.codes)), self.count)

    def groups(self) -> Ints:
        """A number below the number of samples for each one, the same throughout a group."""
        size = self.codes.shape[1]
        numbers = np.arange(size, dtype=np.int32)
        last = look_up(self.highest(numbers), self.codes)
        joined = last > numbers
        pairs: Any = np.stack([np.broadcast_to(numbers, last.shape)[joined], last[joined]], axis=1)
        del numbers, last
        return components(size, pairs).astype(np.int32)


def placeholders(links: Links, pictures: Ints) -> Mask:
    """The samples whose cluster holds a picture that is found under many declared groups."""
    suspects = (pictures >= 0) & links.has_id
    if not suspects.any():
        return suspects
    declared = links.without_clusters(np.ones_like(suspects)).groups()
    pairs = np.unique(pictures[suspects].astype(np.int64) * len(pictures) + declared[suspects])
    spread = np.bincount(pairs // len(pictures), minlength=pictures.max() + 1)
    clusters = links.codes[-1]
    return look_up(highest(clusters, look_up(spread, pictures), links.count), clusters) >= PLACEHOLDER_GROUPS


def nearest_rivals(links: Links, places: Ints, standing: Mask) -> tuple[Ints, Ints]:
    """For each sample, the `standing` sample of the highest place in its group, and the slot of the link.

    A sample that shares a link with it is preferred to one reached by a chain, whose slot is -1.
    """
    size = len(places)
    ranks = np.where(standing, places.astype(np.int64) * size + np.arange(size)[::-1], -1)
    shared = look_up(links.highest(ranks), links.codes)
    direct, far = shared.max(axis=0), throughout(links.groups(), ranks)
    is_direct = (direct >= 0) & (direct // size == far // size)
    best = np.where(is_direct, direct, far)
    return np.where(best >= 0, size - 1 - best % size, -1), np.where(is_direct, shared.argmax(axis=0), -1)
