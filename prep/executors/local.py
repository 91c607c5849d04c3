"""Run parts in worker processes on this machine.

The workers are loky's. They start clean, so they inherit no threads or locks, and unlike those of
`multiprocessing` they need no `if __name__ == "__main__"` in the caller's script. One pool serves
consecutive stages.
"""

import atexit
import faulthandler
import gc
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import chain, islice
from typing import TypeVar

import loky

from prep.errors import PrepError

_Part = TypeVar("_Part")
_Result = TypeVar("_Result")

_MOST_DEATHS_IN_A_ROW = 8
# The processes are the parallelism; a thread pool in each would only fight over the same cores.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
# glibc would hand each image's buffers back to the kernel, and fault them in again for the next.
_KEEP_BUFFERS = {"MALLOC_MMAP_THRESHOLD_": str(16 << 20), "MALLOC_TRIM_THRESHOLD_": str(32 << 20)}

# An idle worker leaves after a while, to give its memory back. If a part arrives just then, loky starts
# another, and this warning only alarms.
warnings.filterwarnings("ignore", "A worker stopped while some jobs were given", UserWarning)


def usable_cpus() -> int:
    """The CPUs that affinity, the cgroup quota and Slurm allow this process."""
    allowed: int = loky.cpu_count()
    slurm = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return max(1, min(allowed, int(slurm))) if slurm.isdecimal() else allowed


def map_locally(
    work: Callable[[_Part], _Result], parts: Iterable[_Part], workers: int | None, *, risky: bool
) -> Generator[tuple[int, _Result], None, None]:
    """See `prep.executors.map_parts`."""
    workers = workers or usable_cpus()
    numbered = enumerate(parts)
    first = list(islice(numbered, 2))
    waiting = chain(first, numbered)
    if not first or (not risky and (workers == 1 or len(first) == 1)):
        for number, part in waiting:
            yield number, work(part)
        return

    in_hand: dict[int, _Part] = {}
    deaths_in_a_row = 0
    while deaths_in_a_row < _MOST_DEATHS_IN_A_ROW:
        try:
            for finished in _run_pool(work, waiting, in_hand, workers):
                deaths_in_a_row = 0
                yield finished
            return
        except loky.BrokenProcessPool:  # one death stops the whole pool
            deaths_in_a_row += 1
    raise PrepError(
        "Worker processes keep dying, most likely for want of memory; finished parts are kept, "
        "so run the command again with fewer --workers."
    )


def _run_pool(
    work: Callable[[_Part], _Result],
    waiting: Iterator[tuple[int, _Part]],
    in_hand: dict[int, _Part],
    workers: int,
) -> Iterator[tuple[int, _Result]]:
    """Do the parts `in_hand`, then those `waiting`. On failure, `in_hand` has those drawn but not done."""
    pool = loky.get_reusable_executor(
        workers, env=ONE_THREAD | _KEEP_BUFFERS, initializer=_start_worker, initargs=(os.getpid(),)
    )
    running: dict[Future[_Result], int] = {}
    try:
        running = {pool.submit(work, part): number for number, part in in_hand.items()}
        while True:
            for number, part in islice(waiting, 2 * workers - len(running)):
                in_hand[number] = part
                running[pool.submit(work, part)] = number
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                number, result = running.pop(future), future.result()
                del in_hand[number]
                yield number, result
    finally:
        if in_hand:
            pool.shutdown(kill_workers=True)


def _start_worker(parent: int) -> None:
    follow(parent)
    atexit.register(gc.freeze)  # or Python searches every module for cycles, just before they all go


def follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed outright."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    faulthandler.disable()  # loky turns it on, but a crash is handled and needs no stack dump

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
