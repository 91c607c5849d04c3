"""Keep a file that crashes or hangs a decoder from costing more than itself.

Normally a worker decodes in its own process, with an alarm set that kills it if the decoder hangs. If the
worker dies, its part is tried again in *quarantine*: a child process does the decoding, so that a second
death shows which file was to blame, and that file alone is rejected.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from prep.images import Conventions, Encoded, PixelSettings, Prepared, Undecodable, prepare
from prep.images.frame import Follower
from prep.locks import file_lock
from prep.sources.entries import Entry, Undecoded

_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGTRAP)


class Job(NamedTuple):
    data: Encoded
    followers: Sequence[tuple[str, Follower, Encoded]]
    settings: PixelSettings
    timeout: int
    huge_lock: Path | None
    """To take if the image is huge; None if the caller holds it already."""
    conventions: Conventions = Conventions()


class TimedOut(Undecodable):
    pass


Decode = Callable[[Job], Prepared]


def decode_here(job: Job) -> Prepared:
    """Decode in this process, which dies of SIGALRM at the timeout: no Python handler could interrupt C."""
    signal.alarm(job.timeout)
    try:
        return prepare(
            job.data,
            job.settings,
            job.conventions,
            followers=job.followers,
            exclusive=partial(_exclusive, job),
        )
    finally:
        signal.alarm(0)


@contextmanager
def _exclusive(job: Job) -> Iterator[None]:
    signal.alarm(0)  # waiting for the lock is not this file's fault
    with file_lock(job.huge_lock) if job.huge_lock else nullcontext():
        signal.alarm(job.timeout)
        yield


class Quarantine:
    """Decodes in a child process, and starts another when one dies."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._deadly: dict[Entry, Exception] = {}
        """The files in which a frame killed the child. Each later frame would need that one decoded again."""

    def decode(self, job: Job) -> Prepared:
        file = job.data.entry.holder if isinstance(job.data, Undecoded) and job.data.entry.lot else None
        if file in self._deadly:
            raise self._deadly[file]
        if self._child is None:
            command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
            environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
            # In a group of its own, so that Ctrl-C reaches only the parent, which then closes it.
            self._child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, process_group=0
            )
        child = self._child
        assert child.stdin is not None
        assert child.stdout is not None
        try:
            pickle.dump(job, child.stdin)
            child.stdin.flush()
            answer: Prepared | Exception = pickle.load(child.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            answer = _cause_of_death(child.wait(), job.timeout)
            self._deadly |= {file: answer} if file else {}
            self.close()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        if self._child is not None:
            with suppress(BrokenPipeError), self._child:
                self._child.kill()
            self._child = None


def serve() -> None:
    """The child's loop. It ends when its parent closes the pipe, or dies."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a decoder that prints must not corrupt the answers
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            job = pickle.load(sys.stdin.buffer)
            try:
                answer: Prepared | Exception = decode_here(job)
            except Exception as error:
                answer = error
            pickle.dump(answer, answers)
            answers.flush()


def _cause_of_death(status: int, timeout: int) -> Exception:
    if status == -signal.SIGALRM:
        return TimedOut(f"the decoder had not finished after {timeout} s (--decode-timeout)")
    if -status in _CRASHES:
        return Undecodable(f"it crashes the decoder ({signal.Signals(-status).name})")
    if status == -signal.SIGKILL:  # what the kernel sends when memory runs out; no fault of the file
        return MemoryError()
    return ChildProcessError(f"a decoding process ended with status {status}")
