"""A loader's saved state: a few JSON values, equal on all ranks. It is a stored format.

version      1
dataset      which samples: the dataset's id, the split, and any fold or subset
seed, order  what orders them
epoch        the epoch in progress, from 0
offset       positions of it that all ranks together have delivered
epoch_size   positions in an epoch
shift        how far epochs of other sizes have moved this one along the endless order
deals        only when reading in blocks: [place, world size] for each world size of the current pass
drawn        only within an epoch of a sampler without a rank: a digest of the epoch's indices
readers      only within an epoch of a stream: [world size, workers, batch size]
"""

import re
from collections.abc import Mapping
from dataclasses import asdict
from itertools import pairwise
from typing import Any

from loaders.order.schedule import Cursor

VERSION = 1
_NUMBERS = ("version", "seed", "epoch", "offset", "epoch_size", "shift")
_ID = re.compile(r"\b[0-9a-f]{24}\b")
_LAST_PLACE = 2**62  # places are counted in 64 bits


def save(
    run: Mapping[str, Any], cursor: Cursor, epoch_size: int, readers: list[int] | None
) -> dict[str, Any]:
    """`run` holds `dataset`, `seed` and `order`, which must be the same for a position to mean the same."""
    state = {"version": VERSION, **run, **asdict(cursor), "epoch_size": epoch_size}
    if deals := state.pop("deals"):
        state["deals"] = [list(deal) for deal in deals]
    if not (cursor.drawn and cursor.offset):
        del state["drawn"]
    return {**state, "readers": readers} if readers and cursor.offset else state


def check_form(state: Mapping[str, Any]) -> None:
    """Raise `ValueError` unless some loader could have saved this."""
    version = state.get("version") if isinstance(state, Mapping) else None
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"This loader state has version {version}, and this shardprep reads up to {VERSION}: "
            "upgrade shardprep."
        )
    if version != VERSION or not _is_sound(state):
        raise ValueError(f"This is not a state from ShardLoader.state_dict(): {state!r:.300}.")


def _is_sound(state: Mapping[str, Any]) -> bool:
    texts = state.get("dataset"), state.get("order"), state.get("drawn", "")
    if not all(type(state.get(name)) is int for name in _NUMBERS) or {type(text) for text in texts} != {str}:
        return False
    epoch, offset, size, deals = state["epoch"], state["offset"], state["epoch_size"], state.get("deals", [])
    place = epoch * max(size, 1) + state["shift"] + offset
    return (
        min(epoch, offset, size, state["seed"]) >= 0
        and abs(place) < _LAST_PLACE
        and (offset < max(size, 1) or (size == 0 and "readers" in state))
        and _are_counts(state.get("readers", [1, 1, 1]), 3)
        and isinstance(deals, list | tuple)
        and all(_are_counts(deal, 2, least=0) and deal[1] > 0 and deal[0] <= max(place, 0) for deal in deals)
        and all(one[0] < other[0] for one, other in pairwise(deals))
    )


def _are_counts(values: Any, length: int, least: int = 1) -> bool:
    is_list = isinstance(values, list | tuple) and len(values) == length
    return is_list and all(type(value) is int and value >= least for value in values)


def restore(state: Mapping[str, Any], run: Mapping[str, Any], readers: list[int] | None) -> Cursor:
    """The saved cursor, or `ValueError` if the state is not of this run."""
    expected = {**run, **({"readers": readers} if state["offset"] else {})}
    if differences := [
        f"{name} {state.get(name)!r} where this loader has {value!r}"
        for name, value in expected.items()
        if state.get(name) != value
    ]:
        gone = [one for one in _ID.findall(state["dataset"]) if one not in run["dataset"]]
        advice = "".join(
            f" If its dataset has been updated since, open it with ShardDataset(..., version={one!r})."
            for one in gone[:1]
        )
        raise ValueError(
            f"The loader state was saved with {', and '.join(differences)}: build the loader as it was, "
            "or call set_epoch to go on without the state." + advice
        )
    deals = tuple((place, ranks) for place, ranks in state.get("deals", ()))
    return Cursor(state["epoch"], state["offset"], state["shift"], deals, state.get("drawn", ""))
