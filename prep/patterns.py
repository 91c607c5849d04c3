"""Search paths for a user's regular expression, and give up on one that backtracks without end.

Python's `re` has no time limit, and engines that have one read some patterns otherwise, which would change
the result. Only a signal interrupts it, and only in a main thread, so the search runs in a process of its own
whose program is this file. It imports the standard library alone, and starts in a few milliseconds.
"""

import json
import re
import signal
import subprocess
import sys

_BATCH = 1000
_CPU_SECONDS = 2
"""For a batch. An ordinary pattern takes a thousandth of that."""


def first_captures(pattern: str, paths: list[str]) -> list[str | None]:
    """For each path, the first capture that holds text, or "" if none does, or None if there is no match.

    The list ends before the path at which the time ran out, if it did.
    """
    command = [sys.executable, "-I", "-S", "-W", "ignore", __file__]
    job = json.dumps([pattern, paths]).encode()
    # In a group of its own, so that Ctrl-C reaches only the parent, which then ends it.
    done = subprocess.run(command, input=job, stdout=subprocess.PIPE, process_group=0)
    if done.returncode:
        raise ChildProcessError(f"the search for a pattern ended with status {done.returncode}")
    captures: list[str | None] = json.loads(done.stdout)
    return captures


def _search(pattern: str, paths: list[str]) -> list[str | None]:
    search = re.compile(pattern).search
    captures: list[str | None] = []
    signal.signal(signal.SIGPROF, signal.default_int_handler)
    try:
        for start in range(0, len(paths), _BATCH):
            signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
            for match in map(search, paths[start : start + _BATCH]):
                captures.append(next(filter(None, match.groups()), "") if match else None)
        signal.setitimer(signal.ITIMER_PROF, 0)
    except KeyboardInterrupt:
        pass
    return captures


if __name__ == "__main__":
    sys.stdout.write(json.dumps(_search(*json.load(sys.stdin.buffer))))
