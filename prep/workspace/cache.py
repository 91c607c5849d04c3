"""The files of dedupe's cache, as far as other commands must know them to take an image out of it.

    cache/dedupe/VERSION/KIND/PART   a record for each image of a part
    cache/dedupe/VERSION/images      the images that the other files may speak of
    cache/dedupe/VERSION/...         records about pairs of images, and results that name none

A file is a plain array, then the layout of its records, then its checksum. One that is missing or damaged is
computed again. A record that is about particular images begins with their checksums, in a field of that name.
"""

import shutil
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray
from xxhash import xxh3_64, xxh3_64_digest

from prep.format.files import Synced, replacing

Checksums = NDArray[np.uint64]

WHOLE, CODES = "signatures", "codes"
"""Two kinds. If a part has a file of the second, its far larger one of the first has the same images."""

_LAYOUT = struct.Struct("<II")  # a record's bytes, and how many checksums it begins with
_SEAL = 8
TRAILER = _LAYOUT.size + _SEAL

_IMAGE = np.dtype([("checksum", "<u8"), ("own", "?")])


def load(path: Path, dtype: DTypeLike | None = None) -> NDArray[Any] | None:
    """Without a `dtype`, the records have only their checksums by name."""
    try:
        content = memoryview(path.read_bytes())
    except FileNotFoundError:
        return None
    if xxh3_64_digest(content[:-_SEAL]) != content[-_SEAL:]:
        return None
    if dtype is None:
        size, names = _LAYOUT.unpack(content[-TRAILER:-_SEAL])
        dtype = np.dtype([("checksum", "<u8", (names,)), ("rest", "u1", (size - 8 * names,))])
    return np.frombuffer(content[:-TRAILER], dtype)


def save(path: Path, records: NDArray[Any], synced: Synced = "nothing") -> None:
    dtype = records.dtype
    names = dtype["checksum"].itemsize // 8 if dtype.names and dtype.names[0] == "checksum" else 0
    body = np.ascontiguousarray(records).reshape(-1).view(np.uint8).data
    seal, layout = xxh3_64(body), _LAYOUT.pack(dtype.itemsize, names)
    seal.update(layout)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, synced) as temporary, temporary.open("wb") as file:
        file.writelines([body, layout, seal.digest()])


def find(ordered: NDArray[Any], values: NDArray[Any]) -> NDArray[np.intp]:
    """Where each of the values stands in a sorted array, or -1."""
    if not len(ordered):
        return np.full(values.shape, -1)
    at = np.searchsorted(ordered, values)
    at[ordered.take(at, mode="clip") != values] = -1
    return at


def hold_only(folder: Path, checksums: Checksums, own: int) -> None:
    """Make this the only version, and for these images alone. So many, from the first, are our own."""
    for other in folder.parent.iterdir():
        if other != folder:
            shutil.rmtree(other, ignore_errors=True)
    images = np.empty(len(checksums), _IMAGE)
    images["checksum"], images["own"] = checksums, np.arange(len(checksums)) < own
    last = _forget(folder, checksums, own_only=False)
    if last is None or not np.array_equal(last, images):
        save(folder / "images", images, "all")


def forget_absent(root: Path, stored: Iterable[pa.Table]) -> None:
    """Forget the workspace's images that have no `checksum` in these rows of resize's table."""
    if folders := list(root.glob("cache/dedupe/*")):
        checksums = np.concatenate([piece["checksum"].drop_null().to_numpy() for piece in stored])
        for folder in folders:
            _forget(folder, checksums, own_only=True)


def _forget(folder: Path, present: Checksums, *, own_only: bool) -> NDArray[np.void] | None:
    """Returns what the cache held before. All that is known of the other images stays."""
    if (last := load(listing := folder / "images", _IMAGE)) is None:
        shutil.rmtree(folder)
        return None
    checksums = last["checksum"][last["own"]] if own_only else last["checksum"]
    if not len(gone := np.sort(checksums[find(np.sort(present), checksums) < 0])):
        return last

    def going(records: NDArray[np.void]) -> NDArray[np.bool_]:
        return np.asarray((find(gone, records["checksum"]) >= 0).any(axis=1))

    # Each kind comes before the one that tells whether it needs a look, in case this is interrupted.
    paths = (path for path in folder.rglob("*") if path.is_file())
    for path in sorted(paths, key=lambda path: (path == listing, path.parent.name != WHOLE)):
        codes = load(folder / CODES / path.name) if path.parent.name == WHOLE else None
        if codes is not None and not going(codes).any():
            continue
        if (records := load(path)) is None or not records["checksum"].size:
            path.unlink()
        elif (leaving := going(records)).any():
            save(path, records[~leaving], "all")
    return last
