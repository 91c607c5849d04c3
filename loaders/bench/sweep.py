"""Images a second for each number of workers, within a budget of time and memory.

Workers deliver in rounds of a batch each, so a rate is taken over whole rounds. Each trial is one endless
epoch: a tiny dataset then measures the same thing as a large one.
"""

import warnings
from collections.abc import Iterable, Iterator
from time import perf_counter
from typing import Any

import torch
from torch.utils.data import Dataset, Subset

from loaders.bench.costs import remote_rows
from loaders.bench.findings import Costs, Setup, Trial
from loaders.loader import ShardLoader

_LEAST_ROUNDS = 3
_ENDLESS = 10**9
_SHORTEST_PASS = 256  # fewer images are repeated, or shuffling and fetching them anew would be what is timed
_BATCHES_A_WORKER = 5  # the default prefetch_factor, and those that the caller holds
_WORKER_BYTES = 100 << 20  # what a forked interpreter comes to own
_MEMORY_SHARE = 0.6


def sweep(setup: Setup, whole: Dataset[Any], costs: Costs, most: int, seconds: float) -> Iterator[Trial]:
    dataset, counts = _swept(setup, whole), worker_counts(setup, costs, most, seconds)
    for workers in counts:
        loader = ShardLoader(
            dataset,
            setup.batch_size,
            shuffle=True,
            num_workers=workers,
            seed=workers,  # not the images that the last trial left in the page cache
            device=setup.device,
            world_size=1,
            steps_per_epoch=_ENDLESS,
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This DataLoader will create")  # more workers than CPUs
            rate = setup.batch_size * batches_per_second(_arrived(loader), workers, seconds / len(counts))
        # A short trial can live on bytes that were fetched ahead, which an epoch cannot.
        yield Trial(workers, min(rate, 1 / costs.read) if setup.remote else rate)


def _swept(setup: Setup, dataset: Dataset[Any]) -> Dataset[Any]:
    # In blocks, the first batch waits for a whole window, so little of a URL is used.
    rows = remote_rows(setup) if setup.remote else range(setup.images)
    if len(rows) < _SHORTEST_PASS:
        return Subset(dataset, sorted([*rows] * -(-_SHORTEST_PASS // len(rows))))
    return Subset(dataset, rows) if setup.remote else dataset


def worker_counts(setup: Setup, costs: Costs, most: int, seconds: float) -> list[int]:
    """None, the powers of two and the most that fit in memory. If time is short, the lowest are left out."""
    each = _BATCHES_A_WORKER * setup.batch_size * costs.output_bytes + _WORKER_BYTES
    if each > setup.free_memory:
        raise MemoryError(
            f"A worker's batches of {setup.batch_size:,} take {each / 1e9:,.1f} GB, and "
            f"{setup.free_memory / 1e9:,.1f} GB of memory is available; lower --batch-size."
        )
    most = min(most, max(1, int(_MEMORY_SHARE * setup.free_memory / each)))
    counts = [0, *(1 << power for power in range((most - 1).bit_length())), most]
    shortest_trial = _LEAST_ROUNDS * setup.batch_size * (costs.read + costs.decode + costs.transform)
    return counts[-max(3, int(seconds / shortest_trial)) :]


def batches_per_second(batches: Iterable[Any], workers: int, seconds: float) -> float:
    """The first third of the rounds is left out: it pays for starting workers and for fresh memory."""
    lanes, deadline, ends = max(1, workers), perf_counter() + seconds, []
    for number, _ in enumerate(batches, 1):
        if number % lanes == 0:
            ends.append(perf_counter())
            if len(ends) >= _LEAST_ROUNDS and ends[-1] >= deadline:
                break
    first = (len(ends) - 1) // 3
    return lanes * (len(ends) - 1 - first) / (ends[-1] - ends[first])


def _arrived(loader: ShardLoader) -> Iterator[None]:
    for _, labels in loader:
        if labels.is_cuda:
            torch.cuda.current_stream(labels.device).synchronize()
        yield
