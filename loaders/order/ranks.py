"""Which of the training processes this is."""

import os
from dataclasses import dataclass
from typing import Any

import torch.distributed

_MOST_WORKERS = 8  # beyond this, more workers are a choice for the user to make by measuring


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    world_size: int = 1

    def __post_init__(self) -> None:
        if not 0 <= self.rank < self.world_size:
            raise ValueError(f"rank must be from 0 to world_size - 1, not {self.rank} of {self.world_size}.")


def find_ranks(rank: int | None = None, world_size: int | None = None) -> Ranks:
    """Fill in what is not given from `torch.distributed`, else from `RANK` and `WORLD_SIZE`.

    Slurm's variables are ignored: its tasks are often separate experiments.
    """
    if world_size == 1:
        return Ranks(rank or 0, 1)
    if rank is not None and world_size is not None:
        return Ranks(rank, world_size)
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        found = Ranks(torch.distributed.get_rank(), torch.distributed.get_world_size())
    elif os.environ.get("RANK") and os.environ.get("WORLD_SIZE"):
        found = Ranks(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
    elif world_size is not None:
        raise ValueError(f"world_size is {world_size} but the rank is unknown: pass rank as well.")
    else:
        found = Ranks()
    return Ranks(
        found.rank if rank is None else rank,
        found.world_size if world_size is None else world_size,
    )


def group_store(ranks: Ranks) -> Any:
    """The store of the process group, if there is one and these are its ranks."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()) or find_ranks() != ranks:
        return None
    return (world := torch.distributed.group.WORLD) and world.get_group_store()


def usable_cpus() -> int:
    """This rank's share of the CPUs that its affinity and its container's quota allow."""
    import loky  # only here, since workers that are spawned import this module too

    return max(1, int(loky.cpu_count()) // int(os.environ.get("LOCAL_WORLD_SIZE") or 1))


def default_workers() -> int:
    return min(_MOST_WORKERS, usable_cpus())
