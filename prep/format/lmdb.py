"""Plain single-file LMDB shards, with the members of a tar under the same names."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import lmdb
import numpy as np

from prep.errors import PrepError
from prep.format.batches import Batch, Files, Offsets, by_sample
from prep.format.lmdb_pages import value_places
from prep.format.writing import Format, Target, Written

_FIRST_MAP_SIZE = 1 << 26
_SAMPLES_PER_TRANSACTION = 1000  # a transaction's pages stay in memory until it commits
# py-lmdb 3 can also write the LMDB 1.0 format, which older releases cannot read.
_ENGINE = {"lib_version": 0} if int(lmdb.__version__.split(".")[0]) >= 3 else {}


class Lmdb(Format):
    name = "lmdb"
    shard_pattern = "{}.lmdb"
    suits_threads = holds_only_files = True

    def write(self, target: Target, batches: Iterable[Batch]) -> Written:
        return Written(_write(target.path, (batch.files(target.schema) for batch in batches)))


def _write(path: Path, batches: Iterable[Files]) -> list[Offsets]:
    members: list[tuple[str, ...]] = []
    names: list[bytes] = []
    lengths: list[int] = []

    def items() -> Iterator[list[tuple[bytes, bytes]]]:
        """The names and contents of each transaction. Their ends shape the file, so they ignore batches."""
        waiting: list[tuple[bytes, bytes]] = []
        committed = 0
        for files in batches:
            members.extend(files.members)
            names.extend(files.names)
            lengths.extend(map(len, files.contents))
            waiting += zip(files.names, files.contents, strict=True)
            while len(members) - committed >= _SAMPLES_PER_TRANSACTION:
                count = sum(map(len, members[committed : committed + _SAMPLES_PER_TRANSACTION]))
                yield waiting[:count]
                del waiting[:count]
                committed += _SAMPLES_PER_TRANSACTION
        if waiting:
            yield waiting

    try:
        with lmdb.open(
            str(path), _FIRST_MAP_SIZE, subdir=False, lock=False, sync=False, mode=0o666, **_ENGINE
        ) as environment:
            for transaction in items():
                _store(environment, transaction)
    except lmdb.Error as error:
        # LMDB reports a write that a full disk cut short as an I/O error. One more write gets the truth.
        with path.open("ab") as file:
            file.write(bytes(1 << 20))
        raise PrepError(
            f"LMDB cannot write in {path.parent} ({error}); write to a local disk and copy the result."
        ) from error
    return by_sample(members, _locate(path, names, lengths))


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


def _locate(path: Path, names: list[bytes], lengths: list[int]) -> list[int]:
    """The offset of the value of each name."""
    places = np.argsort(np.argsort(names))
    offsets, found = value_places(path)
    if len(found) != len(names) or found[places].tolist() != lengths:
        raise PrepError(f"LMDB {lmdb.__version__} laid out {path} in an unknown way; use --format wds.")
    # An empty value has no place of its own, and any offset but 0 serves for it.
    located: list[int] = np.where(found, offsets, offsets[places[0]])[places].tolist()
    return located


FORMAT = Lmdb()
