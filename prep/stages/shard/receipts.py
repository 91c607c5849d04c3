"""A receipt: what one finished shard adds to the manifest and the index, kept until those are written."""

import io
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from prep.format.manifest import UNFINISHED_FOLDER, Shard
from prep.format.writer import WrittenShard

SUFFIX = ".npz"


def receipt_name(dataset_id: str, shard: str) -> str:
    return f"{UNFINISHED_FOLDER}/{dataset_id}-{shard.rpartition('/')[2]}{SUFFIX}"


def write_receipt(path: Path, written: WrittenShard) -> None:
    shard = written.shard
    with path.open("wb") as file:
        np.savez(
            file, size=shard.size, checksum=shard.checksum, records=written.records, ids=written.label_ids
        )


def read_receipt(content: bytes, name: str) -> WrittenShard | None:
    """None if a power cut has spoilt it, as receipts are not synced."""
    try:
        with ZipFile(io.BytesIO(content)) as archive:
            # Each is read whole, so that its checksum is tested before numpy parses it.
            size, checksum, records, ids = (
                np.load(io.BytesIO(archive.read(f"{array}.npy")), allow_pickle=False)
                for array in ("size", "checksum", "records", "ids")
            )
    except (BadZipFile, EOFError, KeyError, ValueError):
        return None
    return WrittenShard(Shard(name, int(size), str(checksum), len(records)), records, ids)
