"""Time any loader the same way, and check what it delivers.

The clock for the first batch starts once torch is imported, so it covers the loader's own imports, building
it, and any compiling or preloading. The rate is over whole epochs, leaving out the first batches of each.
Nothing is done with a batch, so this is the most that the loader can give.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import wraps
from itertools import islice
from pathlib import Path

from benchmarks.speed.contenders import BATCH, CROP, Figures, Job


def loader(dtype: str) -> Callable[[Callable[[Job], Iterable]], Callable[[Job], Figures]]:
    """Make a contender of a function that builds a loader of (images, labels) batches."""

    def decorate(build: Callable[[Job], Iterable]) -> Callable[[Job], Figures]:
        @wraps(build)
        def measure(job: Job) -> Figures:
            import torch  # noqa: F401

            idle, start = _memory(), time.perf_counter()
            batches = build(job)
            figures = time_epochs(batches, job, dtype, lambda: time.perf_counter() - start)
            if job.seconds:
                figures["yield"] = _yield(batches, job)
            running = iter(batches)  # memory is read in an epoch of its own, since reading it takes time
            for _ in islice(running, _warm_up(job)):
                pass
            added = {name: (held - idle[name]) / job.workers for name, held in _memory().items()}
            for _ in running:  # to the end: FFCV's thread can abort a process that exits in mid-epoch
                pass
            return {"count": job.count, **figures, **added}

        return measure

    return decorate


def time_epochs(batches: Iterable, job: Job, dtype: str, clock: Callable[[], float]) -> Figures:
    """When the first batch came, when the first epoch ended, and the images a second in the steady state."""
    warm_up, arrivals, timed, seconds = _warm_up(job), [], 0, 0.0
    while not timed or seconds < job.seconds:
        sizes = []
        for images, labels in batches:
            arrivals.append(clock())
            sizes.append(len(labels))
            for view in images if isinstance(images, list) else [images]:
                count, channels, height, width = view.shape
                is_right = (count, channels, str(view.dtype)) == (len(labels), 3, f"torch.{dtype}")
                if (
                    not is_right or not 0.75 <= height * width / CROP**2 <= 1
                ):  # buckets may be a little smaller
                    raise ValueError(f"a batch of {len(labels)} labels was {view.dtype} {tuple(view.shape)}")
        if sum(sizes) != job.count:
            raise ValueError(f"an epoch had {sum(sizes)} images of {job.count}")
        timed += sum(sizes[warm_up:])
        seconds += arrivals[-1] - arrivals[warm_up - len(sizes) - 1]
    return {"first": arrivals[0], "epoch": arrivals[len(sizes) - 1], "rate": timed / seconds}


def _yield(batches: Iterable, job: Job) -> float:
    """Images for a second of CPU time in all processes and threads, over further whole epochs."""
    start, before, images = time.perf_counter(), _cpu_seconds(), 0
    while time.perf_counter() - start < job.seconds / 2 or _cpu_seconds() == before:
        images += sum(len(labels) for _, labels in batches)
    return images / (_cpu_seconds() - before)


def _warm_up(job: Job) -> int:
    """Up to four batches from each worker. Workers deliver in bursts, so a part of a turn would skew."""
    return job.workers * min(4, job.count // (BATCH * job.workers) // 2)


def _of_each_process(file: str) -> Iterator[str]:
    """Of those in this process group."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended
            if os.getpgid(int(process.name)) == os.getpgrp():
                yield (process / file).read_text()


def _cpu_seconds() -> float:
    times = (text.rpartition(")")[2].split()[11:15] for text in _of_each_process("stat"))
    return sum(int(ticks) for own_and_children in times for ticks in own_and_children) / os.sysconf(
        "SC_CLK_TCK"
    )


def _memory() -> Figures:
    """Megabytes in this process group. A page that processes share counts once, so threads gain nothing."""
    kilobytes = dict.fromkeys(("Pss", "Pss_Anon", "Pss_Shmem"), 0)
    for line in "".join(_of_each_process("smaps_rollup")).splitlines():
        name, _, value = line.partition(":")
        if name in kilobytes:
            kilobytes[name] += int(value.split()[0])
    total, anonymous, shared = (value * 1024 / 1e6 for value in kilobytes.values())
    return {"memory": anonymous + shared, "mapped": total}
