"""Progress on stderr: a bar on a terminal, and a plain line now and then in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

Advance = Callable[[int], object]

_SECONDS_BETWEEN_LINES = 10.0

log = logging.getLogger(__name__)


@contextmanager
def progress(what: str, total: int | None, unit: str = "images") -> Iterator[Advance]:
    """Yield a function to call with each amount of work done."""
    if sys.stderr.isatty():
        with tqdm(desc=what, total=total, unit=f" {unit}", leave=False, dynamic_ncols=True) as bar:
            yield bar.update
        return

    done = 0
    start = last_line = time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, last_line
        done += amount
        if (now := time.monotonic()) - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = now
            of_total = "" if total is None else f" of {total:,}"
            log.info(
                "%s: %s%s %s, %s a second", what, f"{done:,}", of_total, unit, round(done / (now - start))
            )

    yield advance
