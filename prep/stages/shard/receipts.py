"""A receipt: what one finished shard adds to the manifest and the index, kept until those are written."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from prep.format.manifest import UNFINISHED_FOLDER, Shard
from prep.format.writer import WrittenShard

SUFFIX = ".npz"
_ARRAYS = ("size", "checksum", "records", "ids", "shared")


def receipt_name(dataset_id: str, shard: str) -> str:
    return f"{UNFINISHED_FOLDER}/{dataset_id}-{shard.rpartition('/')[2]}{SUFFIX}"


def write_receipt(path: Path, written: WrittenShard) -> None:
    values = written.shard.size, written.shard.checksum, written.records, written.label_ids, written.is_shared
    write_arrays(path, dict(zip(_ARRAYS, values, strict=True)))


def read_receipt(content: bytes, name: str) -> WrittenShard | None:
    """None if a power cut has spoilt it, as receipts are not synced."""
    if (arrays := read_arrays(io.BytesIO(content), _ARRAYS)) is None:
        return None
    size, checksum, records, ids, shared = arrays
    return WrittenShard(Shard(name, int(size), str(checksum), len(records)), records, ids, bool(shared))


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with path.open("wb") as file:
        np.savez(file, **arrays)


def read_arrays(file: Path | IO[bytes], names: Sequence[str]) -> list[NDArray[Any]] | None:
    """None if the file is damaged."""
    try:
        with ZipFile(file) as archive:
            # Each is read whole, so that its checksum is tested before numpy parses it.
            return [np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False) for name in names]
    except (BadZipFile, EOFError, KeyError, ValueError, RuntimeError):
        return None
