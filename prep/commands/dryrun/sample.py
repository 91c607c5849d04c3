"""Choose a few of the files that resize would read, and really decode them.

Time goes with a file's bytes, and stored size mostly with the number of files. So half of the chance to be
drawn is equal for all and half follows size: ten scans among a million thumbnails are not missed. The draws
step through the files by size at the golden ratio, which spreads them evenly wherever the clock stops them.
Each file that was not tried is then taken to behave like the tried one that is nearest to it in size.
"""

from collections.abc import Iterator
from contextlib import closing
from time import perf_counter
from typing import NamedTuple

import numpy as np

from prep.columns import Ints
from prep.images import Prepared, Undecodable
from prep.progress import progress
from prep.stages.resize.guard import Job, Quarantine
from prep.stages.resize.part import Outcome, Part, pack

MOST_FILES = 256
MOST_SECONDS = 15
"""No file is begun after this."""
PATIENCE = 10
"""The seconds that one file may take."""

_MOST_STORED_BYTES = 256_000_000
_QUICK = 2.0
_GOLDEN = (5**0.5 - 1) / 2


class Trial(NamedTuple):
    """What became of one file, and what it cost."""

    outcome: Outcome
    seconds: float
    bytes: int


def draw(sizes: Ints, most: int = MOST_FILES) -> Ints:
    """Which files to try, in order: all of them if they are few. Equal sizes give equal draws."""
    order = np.argsort(sizes, kind="stable")
    ends = np.cumsum(sizes[order] + max(sizes.mean(), 1))
    points = (0.5 + _GOLDEN * np.arange(8 * most)) % 1 * ends[-1]
    drawn = np.concatenate([order[np.searchsorted(ends, points)], order[:most]])
    return drawn[np.sort(np.unique(drawn, return_index=True)[1])][:most]


def stand_ins(sizes: Ints, tried: Ints) -> Ints:
    """For each file, the position in `tried` of the one nearest in size; a tried file stands for itself."""
    order = np.argsort(sizes, kind="stable")
    # Files of one size, as bitmaps are, share the byte up to the next size in the order of their paths.
    _, starts, counts = np.unique(sizes[order], return_index=True, return_counts=True)
    places = np.empty(len(sizes))
    places[order] = sizes[order] + (np.arange(len(sizes)) - starts.repeat(counts)) / counts.repeat(counts) / 2
    places = np.log1p(places)
    ranked = np.argsort(places[tried], kind="stable")
    marks = places[tried][ranked]
    nearest = ranked[np.searchsorted((marks[1:] + marks[:-1]) / 2, places)]
    nearest[tried] = np.arange(len(tried))
    return nearest


def try_files(part: Part) -> Iterator[Trial]:
    """Make as much of the part as there is time for, decoding in a child process."""
    start: float

    def attempt(job: Job) -> tuple[Prepared | Undecodable, float]:
        begun = perf_counter()
        try:
            return quarantine.decode(job), perf_counter() - begun
        except Undecodable as error:
            return error, perf_counter() - begun

    def decode(job: Job) -> Prepared:
        nonlocal start
        result, seconds = attempt(job)
        if seconds < _QUICK:
            # The faster of two counts: a go may start the process or load a codec, as a real run does once.
            start += max(seconds, attempt(job)[1])
        if isinstance(result, Undecodable):
            raise result
        return result

    with (
        closing(Quarantine()) as quarantine,
        part.path.open("wb") as file,
        closing(pack(part, decode, file)) as outcomes,
        progress("sample", len(part.originals)) as advance,
    ):
        start, stored = perf_counter(), 0
        deadline = start + MOST_SECONDS
        for outcome in outcomes:
            yield Trial(outcome, perf_counter() - start, file.tell() - stored)
            advance(1)
            start, stored = perf_counter(), file.tell()
            if start > deadline or stored > _MOST_STORED_BYTES:
                break
