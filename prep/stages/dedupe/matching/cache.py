"""What dedupe keeps between runs, under `cache/dedupe/`.

Every entry is a pure function of stored bytes, so the cache changes how long a run takes and never what it
finds. A file is a plain array followed by its checksum; one that is missing or damaged is computed again.
"""

import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL
import simplejpeg
from numpy.typing import DTypeLike, NDArray
from xxhash import xxh3_64_digest, xxh3_128_hexdigest

from prep.format.files import fingerprint, replacing
from prep.graph import Numbers, run_starts
from prep.progress import progress
from prep.stages.dedupe.matching.classic import FUNCTIONS, classic_hash
from prep.stages.dedupe.matching.corpus import Corpus, Images, Part, reading
from prep.stages.dedupe.matching.workers import Workers
from prep.stages.dedupe.pixels.signature import SIGNATURE, signature
from prep.workspace import Workspace

VERSION = "6"
"""Change this with any change to signatures, the search, alignment or the proofs."""

ANSWER = np.dtype([("pair", "S16"), ("value", "<f4")])
"""What the pixels said of a pair, which is named by the identities of its images."""

_TRAILER = 8


def cache_folder(workspace: Workspace, corpus: Corpus) -> Path:
    """The cache, holding nothing of any image that is not in the corpus."""
    # Another release of a library may round differently.
    libraries = [np.__version__, cv2.__version__, simplejpeg.__version__, PIL.__version__]
    folder = workspace.folder("cache", "dedupe", f"{VERSION}-{fingerprint(libraries)[:8]}")
    for other in folder.parent.iterdir():
        if other != folder:
            shutil.rmtree(other, ignore_errors=True)
    present, last = np.sort(corpus.identities), load(folder / "images", np.uint64)
    if last is None or not np.isin(last, present).all():
        _forget_absent(folder, corpus)
    save(folder / "images", present)
    return folder


def _forget_absent(cache: Path, corpus: Corpus) -> None:
    identities, checksums = corpus.identities, np.sort(corpus.images["checksum"])
    for path in cache.glob("*/*"):
        kind = path.parent.name
        if kind == "answers":
            if (records := load(path, ANSWER)) is not None:
                pairs = records["pair"].copy().view(np.uint64).reshape(-1, 2)
                save(path, records[np.isin(pairs, identities).all(axis=1)])
                continue
        elif kind == "signatures" or kind in FUNCTIONS:
            records = load(path, _record_type(kind if kind in FUNCTIONS else None))
            if records is not None:
                found = checksums.take(np.searchsorted(checksums, records["checksum"]), mode="clip")
                if (found == records["checksum"]).all():
                    continue
        path.unlink()


def load(path: Path, dtype: DTypeLike) -> NDArray[Any] | None:
    try:
        content = memoryview(path.read_bytes())
    except FileNotFoundError:
        return None
    body = content[:-_TRAILER]
    return np.frombuffer(body, dtype) if xxh3_64_digest(body) == content[-_TRAILER:] else None


def save(path: Path, array: NDArray[Any]) -> None:
    body = array.tobytes()
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.writelines([body, xxh3_64_digest(body)])


def remembered(folder: Path, identities: NDArray[np.uint64], compute: Callable[[], Numbers]) -> Numbers:
    """The pairs that `compute` finds among these very images. `folder` holds the latest such result."""
    path = folder / xxh3_128_hexdigest(identities.tobytes())
    pairs = load(path, np.int64)
    if pairs is None:
        save(path, pairs := compute())
    _keep_only(folder, {path.name})
    return pairs.reshape(-1, 2)


@dataclass(frozen=True)
class Signatures:
    """A corpus's signatures on disk: one file for each part, and a slot in it for each image."""

    folder: Path
    corpus: Corpus
    dtype: np.dtype[np.void]
    slots: Numbers

    def records(self, chosen: Numbers) -> NDArray[np.void]:
        return self._gather(chosen, self.dtype, lambda records: records)

    def column(self, field: str, chosen: Numbers) -> NDArray[Any]:
        """One field of the signatures of the images `chosen`."""
        return self._gather(chosen, self.dtype[field], lambda records: records[field])

    def _gather(
        self, chosen: Numbers, dtype: DTypeLike, select: Callable[[NDArray[Any]], NDArray[Any]]
    ) -> NDArray[Any]:
        values = np.empty(len(chosen), dtype)
        for part, members in _by_part(self.corpus.images["part"][chosen]):
            content = np.memmap(signature_path(self.folder, self.corpus.parts[part]), np.uint8, "r")
            values[members] = select(content[:-_TRAILER].view(self.dtype))[self.slots[chosen[members]]]
        return values


def signature_path(folder: Path, part: Part) -> Path:
    return folder / part.name


def read_signature(folder: Path, part: Part, slot: int) -> np.void:
    dtype = _record_type(None)
    with signature_path(folder, part).open("rb", buffering=0) as file:
        file.seek(slot * dtype.itemsize)
        record: np.void = np.frombuffer(file.read(dtype.itemsize), dtype)[0]
    return record


def signatures(cache: Path, corpus: Corpus, classic: str | None, workers: Workers) -> Signatures:
    """Compute the signatures that the cache lacks: the default kind, or the `classic` hash named."""
    folder = cache / (classic or "signatures")
    groups = _by_part(corpus.images["part"])
    tasks = ((corpus.parts[part], corpus.images[members]) for part, members in groups)
    slots = np.empty(len(corpus.images), np.int64)
    with progress("hash", len(slots)) as done:
        for number, found in workers.map(partial(_sign_part, folder, classic), tasks):
            slots[groups[number][1]] = found
            done(len(found))
    _keep_only(folder, {part.name for part in corpus.parts})
    return Signatures(folder, corpus, _record_type(classic), slots)


def _record_type(classic: str | None) -> np.dtype[np.void]:
    return np.dtype([*([("hash", "<u8")] if classic else SIGNATURE.descr), ("checksum", "<u8")])


def _sign_part(folder: Path, classic: str | None, task: tuple[Part, Images]) -> Numbers:
    """Bring one part's file up to date, and return the slot of each of the images."""
    part, images = task
    path, dtype = signature_path(folder, part), _record_type(classic)
    records = load(path, dtype)
    if records is None:
        records = np.empty(0, dtype)
    missing = images[~np.isin(images["checksum"], records["checksum"])]
    if len(missing):
        missing = missing[np.argsort(missing["offset"])]
        fresh = np.empty(len(missing), dtype)
        fresh["checksum"] = missing["checksum"]
        with reading() as read:
            if classic:
                fresh["hash"] = [classic_hash(classic, read(part, image)) for image in missing]
            else:
                fresh[list(SIGNATURE.fields or ())] = np.stack([signature(read(part, i)) for i in missing])
        save(path, records := np.concatenate([records, fresh]))
    order = np.argsort(records["checksum"], kind="stable")
    return order[np.searchsorted(records["checksum"][order], images["checksum"])]


def _by_part(parts: Numbers) -> list[tuple[int, Numbers]]:
    """Each part's number, with the positions at which it occurs."""
    order = np.argsort(parts, kind="stable")
    groups = np.split(order, np.flatnonzero(run_starts(parts[order])))[1:]
    return [(int(parts[members[0]]), members) for members in groups]


def _keep_only(folder: Path, names: Collection[str]) -> None:
    for path in folder.glob("*"):
        if path.name not in names:
            path.unlink()
