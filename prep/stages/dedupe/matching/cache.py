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

from prep.columns import Ints
from prep.format.files import fingerprint, replacing
from prep.graph import run_starts
from prep.progress import progress
from prep.stages.dedupe.matching.classic import FUNCTIONS, classic_hash
from prep.stages.dedupe.matching.corpus import Corpus, Images, Part, reading
from prep.stages.dedupe.matching.workers import Workers, one_thread
from prep.stages.dedupe.pixels.measure import measures
from prep.stages.dedupe.pixels.signature import SIGNATURE, signature
from prep.workspace import Workspace

VERSION = "7"
"""Change this with any change to signatures, the search, alignment or the proofs."""

ANSWER = np.dtype([("pair", "S16"), ("value", "<f4")])
"""What the pixels said of a pair, which is named by the identities of its images."""

MEASURES_ALONE = "measures"
"""The kind of signature that serves the quality flags when matching needs none of the default kind."""

_DEFAULT = "signatures"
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
        elif (
            kind in (_DEFAULT, MEASURES_ALONE, *FUNCTIONS)
            and (records := load(path, _record_type(kind))) is not None
        ):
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


def remembered(folder: Path, identities: NDArray[np.uint64], compute: Callable[[], Ints]) -> Ints:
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
    slots: Ints

    def read(self, chosen: Ints, field: str | None = None) -> NDArray[Any]:
        """The signatures of the images `chosen`, or one field of them."""
        values = np.empty(len(chosen), self.dtype[field] if field else self.dtype)
        for part, members in _by_part(self.corpus.images["part"][chosen]):
            content = np.memmap(self.folder / self.corpus.parts[part].name, np.uint8, "r")
            records = content[:-_TRAILER].view(self.dtype)
            values[members] = (records[field] if field else records)[self.slots[chosen[members]]]
        return values


def read_signature(cache: Path, part: Part, slot: int) -> np.void:
    """One signature of the default kind, for a worker, which has no `Signatures`."""
    dtype = _record_type(_DEFAULT)
    with (cache / _DEFAULT / part.name).open("rb", buffering=0) as file:
        file.seek(slot * dtype.itemsize)
        record: np.void = np.frombuffer(file.read(dtype.itemsize), dtype)[0]
    return record


def signatures(cache: Path, corpus: Corpus, workers: Workers, kind: str = _DEFAULT) -> Signatures:
    """Compute the signatures that the cache lacks: the default kind, or a classic hash."""
    folder, groups = cache / kind, _by_part(corpus.images["part"])
    tasks = ((corpus.parts[part], corpus.images[members]) for part, members in groups)
    slots = np.empty(len(corpus.images), np.int64)
    with progress("hash", len(slots)) as done:
        for number, found in workers.map(partial(_sign_part, folder, kind), tasks):
            slots[groups[number][1]] = found
            done(len(found))
    _keep_only(folder, {part.name for part in corpus.parts})
    return Signatures(folder, corpus, _record_type(kind), slots)


def _record_type(kind: str) -> np.dtype[np.void]:
    fields = {_DEFAULT: SIGNATURE.descr, MEASURES_ALONE: [("measures", SIGNATURE["measures"])]}
    return np.dtype([*fields.get(kind, [("hash", "<u8")]), ("checksum", "<u8")])


def _sign_part(folder: Path, kind: str, task: tuple[Part, Images]) -> Ints:
    """Bring one part's file up to date, and return the slot of each of the images."""
    part, images = task
    path, dtype = folder / part.name, _record_type(kind)
    records = load(path, dtype)
    if records is None:
        records = np.empty(0, dtype)
    missing = images[~np.isin(images["checksum"], records["checksum"])]
    if len(missing):
        missing = missing[np.argsort(missing["offset"])]
        fresh = np.empty(len(missing), dtype)
        fresh["checksum"] = missing["checksum"]
        with one_thread(), reading() as read:
            if kind in FUNCTIONS:
                fresh["hash"] = [classic_hash(kind, read(part, image)) for image in missing]
            elif kind == MEASURES_ALONE:
                fresh["measures"] = [measures(read(part, image)) for image in missing]
            else:
                fresh[list(SIGNATURE.fields or ())] = np.stack([signature(read(part, i)) for i in missing])
        save(path, records := np.concatenate([records, fresh]))
    order = np.argsort(records["checksum"], kind="stable")
    return order[np.searchsorted(records["checksum"][order], images["checksum"])]


def _by_part(parts: Ints) -> list[tuple[int, Ints]]:
    """Each part's number, with the positions at which it occurs."""
    order = np.argsort(parts, kind="stable")
    groups = np.split(order, np.flatnonzero(run_starts(parts[order])))[1:]
    return [(int(parts[members[0]]), members) for members in groups]


def _keep_only(folder: Path, names: Collection[str]) -> None:
    for path in folder.glob("*"):
        if path.name not in names:
            path.unlink()
