"""What is computed of each image by itself, and kept in a file for each part.

`signatures` holds whole ones, which are read one at a time for the few images that are compared. `codes`
holds the little of them that is read for all images. Other kinds serve runs that need no signatures.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from prep.columns import Ints
from prep.format.files import remove_temporaries
from prep.graph import run_starts
from prep.images.measures import MEASURES, measure
from prep.progress import progress
from prep.stages.dedupe.matching.classic import FUNCTIONS, classic_hash
from prep.stages.dedupe.matching.corpus import Corpus, Images, Part, reading
from prep.stages.dedupe.matching.workers import Workers, one_thread
from prep.stages.dedupe.pixels.decode import decode_colour
from prep.stages.dedupe.pixels.signature import SIGNATURE, signature
from prep.workspace.cache import CODES, TRAILER, WHOLE, find, load, save

Records = NDArray[np.void]

MEASURES_ALONE = "measures"

_CODES = ("outline", "views", "spots", "poses")


@cache
def record_type(kind: str) -> np.dtype[np.void]:
    if kind == WHOLE:  # With a seal of its own, a record can be trusted without reading the whole file.
        return np.dtype([("checksum", "<u8"), ("signature", SIGNATURE), ("seal", "<u8")])
    if kind == CODES:
        return np.dtype([("checksum", "<u8"), *((name, SIGNATURE[name]) for name in _CODES)])
    return np.dtype([("checksum", "<u8"), ("hash", "<u8") if kind in FUNCTIONS else (kind, MEASURES)])


@dataclass(frozen=True)
class Places:
    """Where the records of some images lie. It is all that a worker needs to read them."""

    cache: Path
    kind: str
    names: dict[int, str]
    """Of the parts."""
    parts: Ints
    slots: Ints

    def read(self, *fields: str) -> list[NDArray[Any]]:
        dtype = record_type(self.kind)
        columns = [np.empty(len(self.slots), dtype[field]) for field in fields]
        for part, members in _by_part(self.parts):
            records = np.memmap(self.cache / self.kind / self.names[part], np.uint8, "r")[:-TRAILER]
            for field, values in zip(fields, columns, strict=True):
                values[members] = np.asarray(records).view(dtype)[field][self.slots[members]]
        return columns


@dataclass(frozen=True)
class Batch:
    """Some images with all that a worker needs to look at them."""

    cache: Path
    images: Images
    parts: Sequence[Part]
    slots: Ints

    def signature(self, number: int) -> np.void:
        image, part, dtype = self.images[number], self.parts[number], record_type(WHOLE)
        path = self.cache / WHOLE / part.in_cache
        with suppress(FileNotFoundError), path.open("rb", buffering=0) as file:
            data = os.pread(file.fileno(), dtype.itemsize, int(self.slots[number]) * dtype.itemsize)
            record = np.frombuffer(data.ljust(dtype.itemsize), dtype)[0]
            if record["checksum"] == image["checksum"] and record["seal"] == _seal(record):
                return record["signature"]  # type: ignore[no-any-return]
        with one_thread(), reading() as read:
            return signature(read(part, image))[()]  # type: ignore[return-value]

    def signatures(self) -> Records:
        return np.array([self.signature(number) for number in range(len(self.images))], SIGNATURE)


@dataclass(frozen=True)
class Signatures:
    """A corpus's records of one kind, with the slot of each image in the file of its part."""

    cache: Path
    kind: str
    corpus: Corpus
    slots: Ints

    def places(self, chosen: Ints) -> Places:
        parts = self.corpus.images["part"][chosen]
        names = {part: self.corpus.parts[part].in_cache for part in np.unique(parts).tolist()}
        return Places(self.cache, self.kind, names, parts, self.slots[chosen])

    def read(self, chosen: Ints, field: str) -> NDArray[Any]:
        return self.places(chosen).read(field)[0]

    def batch(self, chosen: Ints) -> Batch:
        return batch_of(self.cache, self.corpus, chosen, self.slots[chosen])


def batch_of(cache: Path, corpus: Corpus, chosen: Ints, slots: Ints) -> Batch:
    images = corpus.images[chosen]
    return Batch(cache, images, [corpus.parts[part] for part in images["part"].tolist()], slots)


def signatures(corpus: Corpus, workers: Workers, kind: str = CODES) -> Signatures:
    """Compute the records that the cache lacks: the codes, the measures alone, or a classic hash."""
    groups, slots = list(_by_part(corpus.images["part"])), np.empty(len(corpus.images), np.int32)

    def is_done(number: int) -> bool:
        part, members = groups[number]
        checksums = corpus.images["checksum"][members]
        slots[members] = found = _slots_in(workers.cache, kind, corpus.parts[part].in_cache, checksums)
        return bool((found >= 0).all())

    def job(number: int) -> tuple[Part, Images]:
        part, members = groups[number]
        return corpus.parts[part], corpus.images[members]

    with progress("hash", len(slots)) as done:
        for number, found in workers.share(
            kind, len(groups), is_done, job, partial(_sign, workers.cache, kind)
        ):
            members = groups[number][1]
            if found is not None:
                slots[members] = found
            done(len(members))
    return Signatures(workers.cache, kind, corpus, slots)


def remove_unused(cache: Path, corpus: Corpus) -> None:
    """The files of parts that are no more, and those that a kill left unfinished. No task may be at work."""
    remove_temporaries(cache)
    used = {part.in_cache for part in corpus.parts}
    for kind in (WHOLE, CODES, MEASURES_ALONE, *FUNCTIONS):
        for path in (cache / kind).glob("*"):
            if path.name not in used:
                path.unlink()


def _slots_in(cache: Path, kind: str, part: str, checksums: NDArray[np.uint64]) -> Ints:
    """A file is in the order of its checksums. -1 for those that it lacks."""
    records = load(cache / kind / part, record_type(kind))
    with suppress(FileNotFoundError):
        if records is not None and (
            kind != CODES
            or (cache / WHOLE / part).stat().st_size == len(records) * record_type(WHOLE).itemsize + TRAILER
        ):
            return find(records["checksum"], checksums)
    return np.full(len(checksums), -1)


def _sign(cache: Path, kind: str, job: tuple[Part, Images]) -> Ints:
    """Bring one part's files up to date, and return the slot of each of the images."""
    part, images = job
    source = WHOLE if kind == CODES else kind
    dtype = record_type(source)
    if (records := load(cache / source / part.in_cache, dtype)) is None:
        records = np.empty(0, dtype)
    missing = images[find(records["checksum"], images["checksum"]) < 0]
    missing = missing[np.argsort(missing["offset"])]
    fresh = np.zeros(len(missing), dtype)
    fresh["checksum"] = missing["checksum"]
    with one_thread(), reading() as read:
        for record, image in zip(fresh, missing, strict=True):
            if source == WHOLE:
                record["signature"] = signature(read(part, image))
                record["seal"] = _seal(record)
            elif kind in FUNCTIONS:
                record["hash"] = classic_hash(kind, read(part, image))
            else:
                pixels = cv2.cvtColor(decode_colour(read(part, image)), cv2.COLOR_RGB2RGBA)
                record[kind] = np.frombuffer(measure(np.asarray(pixels, np.uint8)), MEASURES)[0]
    records = np.concatenate([records, fresh])
    records = records[np.unique(records["checksum"], return_index=True)[1]]
    (cache / kind / part.in_cache).unlink(missing_ok=True)  # or a kill could leave codes of other images
    save(cache / source / part.in_cache, records)
    if kind == CODES:
        save(cache / CODES / part.in_cache, codes_of(records["checksum"], records["signature"]))
    return find(records["checksum"], images["checksum"])


def codes_of(checksums: NDArray[np.uint64], whole: Records) -> Records:
    codes = np.empty(len(whole), record_type(CODES))
    codes["checksum"] = checksums
    for field in _CODES:
        codes[field] = whole[field]
    return codes


def _seal(record: np.void) -> int:
    return xxh3_64_intdigest(record.tobytes()[:-8])


def _by_part(parts: Ints) -> Iterator[tuple[int, Ints]]:
    """Each part's number, with the positions at which it occurs."""
    order = np.argsort(parts, kind="stable")
    for members in np.split(order, np.flatnonzero(run_starts(parts[order])))[1:]:
        yield int(parts[members[0]]), members
