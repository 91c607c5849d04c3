"""Run parts in worker processes on this machine.

The workers are loky's. They start clean, so they inherit no threads or locks, and unlike those of
`multiprocessing` they need no `if __name__ == "__main__"` in the caller's script. One pool serves
consecutive stages.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import chain, islice
from typing import TypeVar

import loky

from prep.errors import PrepError

_Part = TypeVar("_Part")
_Result = TypeVar("_Result")

# The processes are the parallelism; a thread pool in each would only fight over the same cores.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)


def usable_cpus() -> int:
    """The CPUs that affinity, the cgroup quota and Slurm allow this process."""
    allowed: int = loky.cpu_count()
    slurm = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return max(1, min(allowed, int(slurm))) if slurm.isdecimal() else allowed


def map_parts(
    work: Callable[[_Part], _Result], parts: Iterable[_Part], workers: int | None
) -> Generator[tuple[int, _Result], None, None]:
    """Yield each part's number and result as it finishes, in no particular order.

    `work` and the parts must pickle. Parts are drawn only as workers need them, so a lazy iterable keeps
    memory bounded. One worker, or a single part, runs in this process. If a part fails or the generator is
    closed early, the workers are stopped before control returns.
    """
    workers = workers or usable_cpus()
    numbered = enumerate(parts)
    first = list(islice(numbered, 2))
    waiting = chain(first, numbered)
    if workers == 1 or len(first) < 2:
        for number, part in waiting:
            yield number, work(part)
        return

    pool = loky.get_reusable_executor(workers, env=_ONE_THREAD, initializer=_follow, initargs=(os.getpid(),))
    running: dict[Future[_Result], int] = {}
    try:
        while True:
            for number, part in islice(waiting, 2 * workers - len(running)):
                running[pool.submit(work, part)] = number
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()
    except loky.BrokenProcessPool as error:
        raise PrepError(
            "A worker process died, most likely for want of memory; finished parts are kept, "
            "so run the command again with fewer --workers."
        ) from error
    finally:
        if running:
            pool.shutdown(kill_workers=True)


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed outright."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
