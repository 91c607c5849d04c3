"""Refusing ranks that share out an order which is not the same on all of them.

They compare notes in the process group's store, since a collective would hang when only some ranks iterate.

Seeds that differ are refused, not replaced by rank 0's: before its first batch a rank cannot tell rank 0's
copy of its loader from one that rank 0 only peeks at, so the order would depend on who is quicker.
"""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch.distributed as dist

from loaders.order.ranks import Ranks, group_store

_PATIENCE = 30  # seconds by which the others may begin a pass after rank 0 has ended it
_ALONE = "pass world_size=1 to a loader that one rank runs through alone"
OWN_SHARE = "if each rank has its own share already, pass world_size=1"
_REMEDIES = {
    "dataset": f"give every rank the same dataset and Subset or, {OWN_SHARE}",
    "seed": f"give every rank the same seed or none, and {_ALONE}",
    "batch_size": "give every rank the same batch_size",
    "num_workers": "give every rank the same num_workers",
    "indices": f"give every rank the same sampler or, {OWN_SHARE}",
    "epoch": "iterate and load states on all ranks alike, or call set_epoch before each epoch",
}


class Peers:
    """The same loader on the other ranks: the nth of its `kind` that each of them compares.

    The store may have gone with a rank that has finished, which is no error for the others.
    """

    def __init__(self, kind: str) -> None:
        self._kind, self._ordinal = kind, 0

    def compare(self, ranks: Ranks, occasion: str, facts: Mapping[str, object]) -> None:
        """Raise `ValueError` if a rank that came to this occasion earlier had other facts."""
        if (store := self._store(ranks)) is None:
            return
        with suppress(dist.DistNetworkError):
            self._ordinal = self._ordinal or store.add(f"loaders of rank {ranks.rank}", 1)
            note = store.compare_set(f"{self._ordinal}/{occasion}", "", json.dumps([ranks.rank, facts]))
            other, theirs = json.loads(note)
            for name, value in facts.items():
                if other != ranks.rank and theirs.get(name, value) != value:
                    raise ValueError(
                        f"Rank {ranks.rank} has {name} {value!r} where rank {other} has {theirs[name]!r}, "
                        f"so an epoch would miss samples: {_REMEDIES[name]}."
                    )

    def join(self, ranks: Ranks) -> None:
        """Tell rank 0 that this rank takes its share of one more pass."""
        if ranks.rank and (store := self._store(ranks)) is not None:
            with suppress(dist.DistNetworkError):
                store.set(f"pass {store.add(f'passes of rank {ranks.rank}', 1)}", "joined")

    def refuse_lone_pass(self, ranks: Ranks) -> None:
        """Raise `ValueError` if rank 0 has come to the end of a pass that no other rank joins."""
        if ranks.rank or (store := self._store(ranks)) is None:
            return
        with suppress(dist.DistNetworkError):
            key, deadline = f"pass {store.add('whole passes', 1)}", time.monotonic() + _PATIENCE
            while not store.check([key]):
                if time.monotonic() > deadline:
                    store.add("whole passes", -1)
                    raise ValueError(
                        f"Rank 0 has had only its share of the samples, and no other rank has begun on the "
                        f"rest in {_PATIENCE} s: {_ALONE}, or rank= if the others take their shares later."
                    )
                time.sleep(0.01)

    def _store(self, ranks: Ranks) -> Any:
        store = group_store(ranks) if ranks.world_size > 1 else None
        return store and dist.PrefixStore(f"shardprep/{self._kind}", store)  # type: ignore[attr-defined]
