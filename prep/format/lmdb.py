"""Plain single-file LMDB shards, with the members of a tar under the same names."""

import mmap
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import lmdb
import numpy as np

from prep.errors import PrepError
from prep.format.samples import Layout, Offsets, Sample

_FIRST_MAP_SIZE = 1 << 26
_SAMPLES_PER_TRANSACTION = 1000  # a transaction's pages stay in memory until it commits
# py-lmdb 3 can also write the LMDB 1.0 format, which older releases cannot read.
_ENGINE = {"lib_version": 0} if int(lmdb.__version__.split(".")[0]) >= 3 else {}


def write_lmdb(path: Path, layout: Layout, samples: Iterable[Sample]) -> list[Offsets]:
    members: list[list[str]] = []
    names: list[bytes] = []
    samples = iter(samples)
    try:
        with lmdb.open(
            str(path), _FIRST_MAP_SIZE, subdir=False, lock=False, sync=False, mode=0o666, **_ENGINE
        ) as environment:
            while batch := [
                list(sample.files(layout)) for sample in islice(samples, _SAMPLES_PER_TRANSACTION)
            ]:
                _store(environment, [(name, data) for files in batch for _, name, data in files])
                members += [[member for member, _, _ in files] for files in batch]
                names += [name for files in batch for _, name, _ in files]
            offsets = iter(_locate(environment, path, names))
            return [{member: next(offsets) for member in of_sample} for of_sample in members]
    except lmdb.Error as error:
        # LMDB reports a write that a full disk cut short as an I/O error. One more write gets the truth.
        with path.open("ab") as file:
            file.write(bytes(1 << 20))
        raise PrepError(
            f"LMDB cannot write in {path.parent} ({error}); write to a local disk and copy the result."
        ) from error


def _store(environment: "lmdb.Environment", batch: list[tuple[bytes, bytes]]) -> None:
    """Commit a batch, doubling the map until it fits. The final size depends on the members alone."""
    while True:
        try:
            with environment.begin(write=True) as transaction:
                _, added = transaction.cursor().putmulti(batch, overwrite=False)
        except lmdb.MapFullError:
            environment.set_mapsize(2 * environment.info()["map_size"])
            continue
        if added != len(batch):
            raise ValueError("Two members of a shard have the same name.")
        return


def _locate(environment: "lmdb.Environment", path: Path, names: list[bytes]) -> list[int]:
    """Find each value in the file.

    LMDB hands out values as views of its map of the file, so their addresses differ from their offsets by
    one constant. Searching for one value gives that constant, and comparing every value confirms it.
    """
    with (
        environment.begin(buffers=True) as transaction,
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        values = [transaction.get(name) for name in names]
        addresses = [np.frombuffer(value, np.uint8).__array_interface__["data"][0] for value in values]
        # An empty value has no address, and any offset but 0 serves for it.
        distances = [
            at - addresses[0] if len(value) else 0 for at, value in zip(addresses, values, strict=True)
        ]
        for anchor in _occurrences(content, bytes(values[0])):
            if all(
                content[anchor + distance : anchor + distance + len(value)] == bytes(value)
                for distance, value in zip(distances, values, strict=True)
            ):
                return [anchor + distance for distance in distances]
    raise PrepError(f"The values in {path} are not where LMDB {lmdb.__version__} says; use --format wds.")


def _occurrences(content: mmap.mmap, value: bytes) -> Iterator[int]:
    position = -1
    while (position := content.find(value, position + 1)) >= 0:
        yield position
