"""Refusing ranks that share out an order which is not the same on all of them.

They compare notes in the process group's store, where nobody waits. A collective would hang when only some
ranks iterate.
"""

import json
from collections.abc import Mapping

import numpy as np

from loaders.ranks import Ranks, group_store
from loaders.views import View

_OWN_SHARE = "if each rank has its own share already, pass world_size=1"
_REMEDIES = {
    "dataset": f"give every rank the same dataset and Subset or, {_OWN_SHARE}",
    "seed": "give every rank the same seed, or none",
    "batch_size": "give every rank the same batch_size",
    "num_workers": "give every rank the same num_workers",
    "indices": f"give every rank the same sampler or, {_OWN_SHARE}",
    "epoch": "iterate and load states on all ranks alike, or call set_epoch before each epoch",
}


class Peers:
    """The same loader on the other ranks: the nth of its `kind` that each of them trains on."""

    def __init__(self, kind: str) -> None:
        self._kind, self._ordinal = kind, 0

    def compare(self, ranks: Ranks, occasion: str, facts: Mapping[str, object]) -> None:
        """Raise `ValueError` if a rank that came to this occasion earlier had other facts."""
        if ranks.world_size == 1 or (store := group_store(ranks)) is None:
            return
        self._ordinal = self._ordinal or store.add(f"shardprep/{self._kind}/rank {ranks.rank}", 1)
        key = f"shardprep/{self._kind}/{self._ordinal}/{occasion}"
        other, theirs = json.loads(store.compare_set(key, "", json.dumps([ranks.rank, facts])))
        for name, value in facts.items():
            if other != ranks.rank and theirs.get(name, value) != value:
                raise ValueError(
                    f"Rank {ranks.rank} has {name} {value!r} where rank {other} has {theirs[name]!r}, so an "
                    f"epoch would miss samples: {_REMEDIES[name]}."
                )


def refuse_own_share(view: View, ranks: Ranks) -> None:
    """With no store to compare in, stop at a Subset that may be this rank's share of its dataset.

    The start of a dataset is no share of a later rank, and rank 0 leaves the matter to those.
    """
    if view.indices is None or ranks.rank == 0 or group_store(ranks) is not None:
        return
    has_the_size = abs(len(view) * ranks.world_size - view.whole) < ranks.world_size
    if has_the_size and not np.array_equal(view.indices, np.arange(len(view))):
        raise ValueError(
            f"This Subset is as large as one of {ranks.world_size} ranks' shares, and splitting it again "
            f"would miss samples: {_OWN_SHARE}; if all have this Subset, start torch.distributed or pass "
            "sampler=RandomSampler(subset) or SequentialSampler(subset)."
        )
