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

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from loaders.schedule import Cursor

VERSION = 1
_NUMBERS = ("version", "epoch", "offset", "epoch_size", "shift")


@dataclass(frozen=True)
class Run:
    """What has to be the same for a saved position to mean the same."""

    dataset: str
    seed: int
    order: str


def save(run: Run, cursor: Cursor, epoch_size: int, readers: list[int] | None) -> dict[str, Any]:
    state = {"version": VERSION, **asdict(run), **asdict(cursor), "epoch_size": epoch_size}
    if deals := state.pop("deals"):
        state["deals"] = [list(deal) for deal in deals]
    if not (cursor.drawn and cursor.offset):
        del state["drawn"]
    return {**state, "readers": readers} if readers and cursor.offset else state


def restore(state: Mapping[str, Any], run: Run, readers: list[int] | None) -> tuple[Cursor, int]:
    """The saved cursor and the size of its epoch, or `ValueError` if the state is not of this run."""
    version = state.get("version") if isinstance(state, Mapping) else None
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"This loader state has version {version}, and this shardprep reads up to {VERSION}: "
            "upgrade shardprep."
        )
    if (
        version is None
        or not all(isinstance(state.get(name), int) for name in _NUMBERS)
        or min(state["epoch"], state["offset"], state["epoch_size"]) < 0
        or not isinstance(state.get("drawn", ""), str)
        or not all(map(_is_deal, state.get("deals", ())))
    ):
        raise ValueError(f"This is not a state from ShardLoader.state_dict(): {state!r:.200}.")
    expected = {**asdict(run), **({"readers": readers} if "readers" in state else {})}
    if differences := [
        f"{name} {state.get(name)!r} where this loader has {value!r}"
        for name, value in expected.items()
        if state.get(name) != value
    ]:
        raise ValueError(
            f"The loader state was saved with {', and '.join(differences)}: build the loader as it was, "
            "or call set_epoch to go on without the state."
        )
    deals = tuple((place, ranks) for place, ranks in state.get("deals", ()))
    cursor = Cursor(state["epoch"], state["offset"], state["shift"], deals, state.get("drawn", ""))
    return cursor, state["epoch_size"]


def _is_deal(deal: Any) -> bool:
    match deal:
        case [int(place), int(ranks)]:
            return place >= 0 and ranks > 0
    return False


def refit(cursor: Cursor, old_size: int, new_size: int, steps: int) -> Cursor:
    """The same place in the endless order, for epochs of as many `steps` but another size."""
    if old_size in (0, new_size):
        return cursor
    place = cursor.epoch * old_size + cursor.shift + cursor.offset
    offset = cursor.offset * steps // old_size * (new_size // steps)
    return replace(cursor, offset=offset, shift=place - cursor.epoch * new_size - offset)
