"""The one loop that tries something again."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

_T = TypeVar("_T")


def retried(
    attempt: Callable[[int], _T], may_pass: Callable[[Exception], bool], pauses: Sequence[float]
) -> _T:
    """Call `attempt` with its failures so far, and again after each pause while its error `may_pass`."""
    for failures, pause in enumerate(pauses):
        try:
            return attempt(failures)
        except Exception as error:
            if not may_pass(error):
                raise
        time.sleep(pause)
    return attempt(len(pauses))
