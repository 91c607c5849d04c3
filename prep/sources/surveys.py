"""Find out what each stack holds: in workers, and only once for each version of a file."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import compress
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from prep.columns import Lookup
from prep.executors import map_parts
from prep.format.files import replacing
from prep.options.resize import ResizeOptions
from prep.progress import progress
from prep.sources.containers import STACKS
from prep.sources.stores.packed import Entries
from prep.sources.stores.store import Entry
from prep.sources.surveyor import DEADLY, Batch, Found, survey_batch

_VERSION = 2
"""Raise this when a container comes to survey a file differently."""
_DEFAULT_FPS = 1.0
_COST_OF_A_FILE, _COST_OF_A_BATCH = 250_000, 64_000_000

_NOTHING = Found()


class Surveys:
    """What each of some files holds. An answer that many share, as a patient's slices do, is held once."""

    def __init__(self, files: Iterable[Entry] = (), fps: float = _DEFAULT_FPS) -> None:
        listed, self._fps = Entries(files), fps
        keys = self._keys(listed)
        is_first = Lookup(keys).find(keys) == np.arange(len(keys))
        self.files, self._places = listed.only(is_first), Lookup(keys[is_first])
        self._numbers = np.full(len(self.files), -1, np.int32)
        self._answers: list[Found] = []
        self._numbers_of: dict[bytes, int] = {}

    def of(self, files: Sequence[Entry | None]) -> list[Found]:
        """What is no stack, or none of these, holds nothing."""
        places = self._places.find(self._keys(files))
        return [_NOTHING if place < 0 else self._answers[self._numbers[place]] for place in places]

    def items(self) -> Iterator[tuple[Entry, Found]]:
        return zip(self.files, map(self._answers.__getitem__, self._numbers), strict=True)

    def unknown(self) -> Entries:
        return self.files.only(self._numbers < 0)

    def learn(self, key: str, found: Found) -> bool:
        """Whether it is news of one of the files."""
        (place,) = self._places.find(np.array([key], "S32"))
        if place < 0 or self._numbers[place] >= 0:
            return False
        digest = xxhash.xxh3_128_digest(json.dumps(found).encode())
        self._numbers[place] = number = self._numbers_of.setdefault(digest, len(self._answers))
        if number == len(self._answers):
            self._answers.append(found)
        return True

    def _keys(self, files: Iterable[Entry | None]) -> NDArray[np.bytes_]:
        keys = (_key(file, self._fps) if file and file.container in STACKS else "" for file in files)
        return np.fromiter(keys, "S32")


def survey_all(files: Iterable[Entry], options: ResizeOptions, memory: Path | None) -> Surveys:
    """`memory` is the file that remembers the answers. It has a line for each, as soon as that is known."""
    fps = options.fps or _DEFAULT_FPS
    surveys, running = Surveys(files, fps), dict[int, list[str]]()
    if memory:
        _recall(memory, surveys)
    new = surveys.unknown()

    def jobs() -> Iterator[Batch]:
        for number, batch in enumerate(_batches(new)):
            running[number] = keys = [_key(file, fps) for file in batch]
            yield Batch(batch, fps, options.decode_timeout, memory and memory.with_suffix(f".{keys[0]}"))

    with (
        progress("list", len(new), "files") as advance,
        closing(map_parts(survey_batch, jobs(), options.workers, options.executor, risky=True)) as results,
    ):
        for number, answers in results:
            learnt = list(zip(running.pop(number), answers, strict=True))
            for key, found in learnt:
                surveys.learn(key, found)
            if memory:
                with memory.open("a") as file:
                    file.writelines(_line(key, found) for key, found in learnt if found.fault != DEADLY)
            advance(len(answers))
    return surveys


def forget(files: Sequence[Entry], options: ResizeOptions, memory: Path) -> None:
    """Remove what is remembered of these files."""
    keys = {_key(file, options.fps or _DEFAULT_FPS) for file in files if file.container in STACKS}
    with memory.open() as file, replacing(memory) as temporary, temporary.open("w") as copy:
        copy.writelines(line for line in file if json.loads(line[17:])[0] not in keys)


def _key(file: Entry, fps: float) -> str:
    rate = STACKS[str(file.container)].sequential and fps
    return xxhash.xxh3_128_hexdigest(ascii([_VERSION, file.path, file.size, file.stamp, rate]).encode())


def _line(key: str, found: Found) -> str:
    text = json.dumps([key, *found])
    return f"{xxhash.xxh3_64_hexdigest(text.encode())} {text}\n"


def _recall(memory: Path, surveys: Surveys) -> None:
    """Learn from the sound lines that are about these files. The others are removed."""
    is_kept = bytearray()
    memory.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError), memory.open("rb") as file:
        for line in file:
            is_sound = line[:16] == xxhash.xxh3_64_hexdigest(line[17:-1]).encode()
            key, *found = json.loads(line[17:]) if is_sound else [""]
            is_kept.append(surveys.learn(key, Found(*found)))
    if not all(is_kept):
        with memory.open("rb") as file, replacing(memory) as temporary, temporary.open("wb") as copy:
            copy.writelines(compress(file, is_kept))


def _batches(files: Iterable[Entry]) -> Iterator[list[Entry]]:
    batch, cost = [], 0
    for file in files:
        batch.append(file)
        # Most files of this size are one picture, whose header alone is read.
        cost += _COST_OF_A_FILE + max(0, file.size - 4 * _COST_OF_A_FILE)
        if cost >= _COST_OF_A_BATCH:
            yield batch
            batch, cost = [], 0
    if batch:
        yield batch
