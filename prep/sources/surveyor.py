"""What a worker does to find out what some stacks hold."""

import os
import re
import signal
import unicodedata
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path
from typing import IO, NamedTuple

import loky
import xxhash

from prep.errors import PrepError
from prep.executors.local import follow
from prep.format import remote
from prep.images import Undecodable
from prep.sources.containers import STACKS
from prep.sources.stores import STORES
from prep.sources.stores.seekable import LONG_READ, open_stored
from prep.sources.stores.store import DamagedMember, Entry, check_unchanged

_CONCURRENT_READS = 16
_SLOWEST_BYTES_A_SECOND = 100_000
DEADLY = "it crashes the library that opens it, or outlasts --decode-timeout"
_SHORTEST_PRIVATE = 3  # in bytes, since one Chinese character may be a name
_RUNS, _ACCENTS = re.compile(r"\d+|[^\W\d_]+"), re.compile(r"[\u0300-\u036f]")


class Found(NamedTuple):
    """A `Survey` as the workspace keeps it, which is without the private words."""

    numbers: Sequence[int] = ()
    addresses: Sequence[str] = ()
    columns: dict[str, Sequence[str]] | None = None
    group: str | None = None
    telling: Sequence[int] | None = None
    """The places of the names in the file's path that hold a private word. None if it gave no such word."""
    left_out: str | None = None
    fault: str | None = None
    digest: str = ""
    """Of the whole file, if its pictures have no bytes of their own."""


class Batch(NamedTuple):
    files: list[Entry]
    fps: float
    timeout: int
    mark: Path | None
    """A file that exists while a worker is at it, and so tells the next one that the last has died."""


def survey_batch(batch: Batch) -> list[Found]:
    if batch.mark is None:
        return _survey_here(batch)
    survey = _survey_in_children if batch.mark.exists() else _survey_here
    batch.mark.touch()
    try:
        return survey(batch)
    finally:
        batch.mark.unlink(missing_ok=True)


def _survey_here(batch: Batch) -> list[Found]:
    """The process dies of SIGALRM if a library hangs."""
    files, found = batch.files, []
    is_far = remote.is_url(files[0].file) and STORES[files[0].store].reads_at_once
    with ThreadPoolExecutor(_CONCURRENT_READS) as pool:
        each = pool.map if is_far else map
        for entry, file in zip(files, each(_opened, files), strict=True):
            signal.alarm(batch.timeout + entry.size // _SLOWEST_BYTES_A_SECOND)
            try:
                found.append(_survey(entry, file, batch.fps))
            finally:
                signal.alarm(0)
        list(each(check_unchanged, {file.file: file for file in files}.values()))
    return found


def _survey_in_children(batch: Batch) -> list[Found]:
    """One file at a time, so that another death shows which is to blame."""
    found: list[Found] = []
    while len(found) < len(batch.files):
        with loky.ProcessPoolExecutor(1, initializer=follow, initargs=(os.getpid(),)) as child:
            try:
                for file in batch.files[len(found) :]:
                    found += child.submit(_survey_here, batch._replace(files=[file])).result()
            except loky.BrokenProcessPool as error:
                # That is what the kernel sends when memory runs out, and no fault of the file.
                if "SIGKILL" in str(error):
                    raise _out_of_memory(file) from None
                found.append(Found(fault=DEADLY))
    return found


def _out_of_memory(file: Entry) -> PrepError:
    return PrepError(f"Memory ran out while reading {file.path}; free some, or leave it out with --exclude.")


def _opened(entry: Entry) -> IO[bytes]:
    """With its first bytes at hand, unless it is to be copied."""
    is_sequential = STACKS[str(entry.container)].sequential
    file = open_stored(entry, all_of_it=is_sequential)
    if not is_sequential and STORES[entry.store].seeks:
        file.read(1)
        file.seek(0)
    return file


def _survey(entry: Entry, file: IO[bytes], fps: float) -> Found:
    stack, digest = STACKS[str(entry.container)], xxhash.xxh3_128()
    with file:
        try:
            survey = stack.survey(file, fps)
            if survey.pictures and stack.decodes:
                file.seek(0)
                while piece := file.read(LONG_READ):
                    digest.update(piece)
        except (Undecodable, DamagedMember) as error:
            return Found(fault=str(error) if entry.size else "the file is empty")
        except MemoryError:
            raise _out_of_memory(entry) from None
    names = list(map(_runs, entry.path.split("/")))
    words = {"".join(_runs(word)) for word in survey.private}
    words = {word for word in words if len(word.encode()) >= _SHORTEST_PRIVATE}
    return Found(
        list(survey.pictures),
        list(survey.pictures.values()),
        dict(survey.columns) or None,
        survey.group,
        [at for at, name in enumerate(names) if any(_holds(name, word) for word in words)] if words else None,
        survey.left_out,
        digest=digest.hexdigest() if survey.pictures and stack.decodes else "",
    )


def _runs(text: str) -> list[str]:
    """Its numbers and words, without case or accents."""
    return _RUNS.findall(_ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold())))


def _holds(runs: Sequence[str], word: str) -> bool:
    """Whether the word is in a name, with any punctuation, and not as part of a longer word or number."""
    name, edges = "".join(runs), set(accumulate(map(len, runs), initial=0))
    return any(name.startswith(word, start) and start + len(word) in edges for start in edges)
