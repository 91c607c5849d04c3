"""Each image's vector. The model sees an image once, and a kill costs at most half a minute of its work."""

import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from prep.columns import Ints
from prep.errors import PrepError
from prep.progress import progress
from prep.workspace.files import read_table, write_table

Vectors = NDArray[np.float16]
"""One row of unit length for each image."""

Embed = Callable[[Ints], Generator[Vectors, None, None]]
"""From the numbers of some images to batches of their vectors, in order."""

_SECONDS_A_FILE, _MOST_IN_A_FILE = 30, 32_768


def vectors_of(checksums: NDArray[np.uint64], folder: Path, embed: Embed) -> tuple[Vectors, int]:
    """The vectors of images with these distinct checksums, and how many were not in the cache `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    order, vectors = np.argsort(checksums), np.empty((len(checksums), 0), np.float16)
    in_order, is_new = checksums[order], np.ones(len(checksums), bool)

    def take(images: Ints, found: Vectors) -> None:
        nonlocal vectors
        if not vectors.size:
            vectors = np.empty((len(checksums), found.shape[1]), np.float16)
        vectors[images] = found

    for path in sorted(folder.glob("*.parquet")):
        if cached := _load(path):
            images = order.take(np.searchsorted(in_order, cached[0]), mode="clip")
            wanted = checksums[images] == cached[0]
            take(images[wanted], cached[1][wanted])
            is_new[images[wanted]] = False

    new, saved, done, since = np.flatnonzero(is_new), 0, 0, time.monotonic()
    if not len(new):
        return vectors, 0
    with progress("review", len(new)) as advance, closing(embed(new)) as batches:
        try:
            for batch in batches:
                take(new[done : done + len(batch)], batch)
                done += len(batch)
                advance(len(batch))
                if done - saved >= _MOST_IN_A_FILE or time.monotonic() - since >= _SECONDS_A_FILE:
                    _save(folder, checksums[new[saved:done]], vectors[new[saved:done]])
                    saved, since = done, time.monotonic()
        finally:
            if done > saved:
                _save(folder, checksums[new[saved:done]], vectors[new[saved:done]])
    return vectors, len(new)


def _save(folder: Path, checksums: NDArray[np.uint64], vectors: Vectors) -> None:
    rows = pa.Array.from_buffers(pa.binary(vectors[0].nbytes), len(vectors), [None, pa.py_buffer(vectors)])
    path = folder / f"{xxh3_64_hexdigest(checksums.tobytes())}.parquet"
    write_table(path, pa.table({"checksum": checksums, "vector": rows}))


def _load(path: Path) -> tuple[NDArray[np.uint64], Vectors] | None:
    """A damaged file is removed, and its images are embedded again."""
    with suppress(PrepError):
        table = read_table(path)
        rows = table["vector"].combine_chunks()
        values = np.frombuffer(rows.buffers()[1], np.float16, len(rows) * rows.type.byte_width // 2)
        return table["checksum"].to_numpy(), values.reshape(len(rows), -1)
    path.unlink()
    return None
