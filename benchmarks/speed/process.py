"""Run one program, and take its wall time and the CPU time of everything that it started.

The kernel credits a process with a child's CPU time only when it waits for that child, and pools often
leave workers or helpers to outlive them. So this process adopts all orphans below it, and waits for them.
"""

import ctypes
import os
import resource
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Timer

ROOT = Path(__file__).parents[2]
_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 3

_ENVIRONMENT = {
    # The workers are the parallelism, for all alike.
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    # No version checks, telemetry or GPU.
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "LITDATA_DISABLE_VERSION_CHECK": "1",
    "WANDB_MODE": "disabled",
    "WANDB_ERROR_REPORTING": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "CUDA_VISIBLE_DEVICES": "",
}


class Missing(Exception):
    """A contender has no figure. The message is the cause, which is shown in its place."""


@dataclass(frozen=True)
class Spent:
    wall: float
    cpu: float
    disk_bytes: int
    """Read from storage, not from the page cache."""


def run(command: Sequence[object], log: Path, timeout: float = 3600) -> Spent:
    """Run a command with its output in `log`. Raises `Missing` if it fails; leaves none of it running."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as output:
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        child = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=ROOT,
            env=os.environ | _ENVIRONMENT,
            start_new_session=True,
        )
    alarm = Timer(timeout, _kill, [child.pid])  # `wait(timeout)` polls, which would blur the wall time
    alarm.start()
    try:
        status = child.wait()
        wall = time.perf_counter() - start
    except BaseException:  # detached from the terminal, it does not get Ctrl-C
        _kill(child.pid)
        raise
    finally:
        alarm.cancel()
        _reap(child.pid)
    if wall >= timeout:
        raise Missing(f"stopped after {timeout:g} seconds; see {log}")
    if status:
        raise Missing(f"failed: {signal.strsignal(-status) if status < 0 else last_words(log)}; see {log}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Spent(wall, cpu, 512 * (after.ru_inblock - before.ru_inblock))


def last_words(log: Path) -> str:
    """The line of a log that is likeliest to say what went wrong."""
    lines = [line.strip() for line in log.read_text(errors="replace").splitlines() if line.strip()]
    errors = [line for line in lines if "error" in line.partition(":")[0].lower()]
    return (errors or lines or ["no output"])[-1][:200].rstrip(".")


def _kill(group: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


def _reap(group: int) -> None:
    """Wait for what is left of a process group, ending it if it does not leave by itself."""
    alarm = Timer(_GRACE_SECONDS, _kill, [group])
    alarm.start()
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-group, 0)
    alarm.cancel()
