"""Choose a few of the files that resize would read, and really decode them.

Time goes with a file's bytes, and stored size mostly with the number of files. So half of the chance to be
drawn is equal for all and half follows size: ten scans among a million thumbnails are not missed. The draws
step through the files by size at the golden ratio, which spreads them evenly wherever the clock stops them.
Each file that was not tried is then taken to behave like the tried one that is nearest to it in size.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prep.format.tar import TarWriter
from prep.images import Conventions, PixelSettings, Prepared, Undecodable
from prep.progress import progress
from prep.sources.entries import DamagedMember, ReadAhead
from prep.stages.resize.guard import Job, Quarantine, TimedOut
from prep.stages.resize.part import Following, Original, digests, out_of_memory, store, too_large

Numbers = NDArray[np.int64]
Clock = Callable[[], float]

MOST_FILES = 256
MOST_SECONDS = 15
"""No file is begun after this."""
PATIENCE = 10
"""The seconds that one file may take."""

_MOST_STORED_BYTES = 256_000_000
_QUICK = 2.0
_UNCHOSEN = Conventions()
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Trial:
    """What became of one file."""

    seconds: float
    outcome: dict[str, Any] | None
    """`decoded`, and `reason` or the stored columns of resize's table. None if it outlasted `PATIENCE`."""
    known: bool = False
    """It equals a file that WORK has, so resize would only read it."""


def draw(sizes: Numbers, most: int = MOST_FILES) -> Numbers:
    """Which files to try, in order: all of them if they are few. Equal sizes give equal draws."""
    order = np.argsort(sizes, kind="stable")
    ends = np.cumsum(sizes[order] + max(sizes.mean(), 1))
    points = (0.5 + _GOLDEN * np.arange(8 * most)) % 1 * ends[-1]
    drawn = np.concatenate([order[np.searchsorted(ends, points)], order[:most]])
    return drawn[np.sort(np.unique(drawn, return_index=True)[1])][:most]


def stand_ins(sizes: Numbers, tried: Numbers) -> Numbers:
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


def try_files(
    originals: Sequence[Original],
    settings: PixelSettings,
    timeout: int,
    part: Path,
    clock: Clock = time.perf_counter,
    conventions: Conventions = _UNCHOSEN,
    followers: Sequence[Following] = (),
) -> list[Trial]:
    """Decode the first of these files, as many as there is time for, into the tar at `part`."""
    trials: list[Trial] = []
    files = (entry for original in originals for entry in original.files)
    with (
        closing(Quarantine()) as quarantine,
        closing(ReadAhead(files)) as reader,
        part.open("wb") as file,
        progress("sample", len(originals)) as advance,
    ):
        bench = _Bench(
            quarantine, reader, TarWriter(file), part.stem, settings, conventions, timeout, clock, followers
        )
        start = clock()
        for original in originals:
            try:
                trials.append(bench.trial(original))
            except MemoryError:
                raise out_of_memory(original) from None
            advance(1)
            if clock() - start > MOST_SECONDS or file.tell() > _MOST_STORED_BYTES:
                break
    return trials


@dataclass(frozen=True)
class _Bench:
    quarantine: Quarantine
    reader: ReadAhead
    tar: TarWriter
    part: str
    settings: PixelSettings
    conventions: Conventions
    timeout: int
    clock: Clock
    followers: Sequence[Following]

    def trial(self, original: Original) -> Trial:
        if reason := too_large(original):
            return Trial(0, {"decoded": False, "reason": reason})
        start = self.clock()
        try:
            data = self.reader.read(original.image)
            others = [entry and self.reader.read(entry) for entry in original.followers]
        except DamagedMember as error:
            return Trial(0, {"decoded": False, "reason": str(error)})
        _, content = digests(data, others)
        known, reading = content == original.known_content, self.clock() - start

        pairs = zip(self.followers, others, strict=True)
        job = Job(
            data,
            [(f.name, f.follow, other) for f, other in pairs if other is not None],
            self.settings,
            min(self.timeout, PATIENCE),
            None,
            self.conventions,
        )
        result, decoding = self._decode(job)
        if decoding < _QUICK:
            # The first go may have started the process or loaded a codec, which a real run does just once.
            decoding = min(decoding, self._decode(job)[1])
        seconds = reading if known else reading + decoding
        if isinstance(result, Prepared):
            stored = store(result, data, self.tar, b"stored", self.settings, self.followers)
            return Trial(seconds, {**stored, "part": self.part}, known)
        if isinstance(result, TimedOut) and self.timeout > PATIENCE:
            return Trial(seconds, None, known)
        return Trial(seconds, {"decoded": False, "reason": str(result)}, known)

    def _decode(self, job: Job) -> tuple[Prepared | Undecodable, float]:
        start = self.clock()
        try:
            return self.quarantine.decode(job), self.clock() - start
        except Undecodable as error:
            return error, self.clock() - start
