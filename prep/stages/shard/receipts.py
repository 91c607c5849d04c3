"""A receipt: what one finished shard adds to the manifest and the index, kept until those are written.

It is a checksum of the rest, a line of JSON, the shard's records, and its label ids.
"""

import json
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_digest

from prep.format.manifest import UNFINISHED_FOLDER, Shard
from prep.format.writer import WrittenShard

SUFFIX = ".receipt"
_CHECKSUM = 8


def receipt_name(dataset_id: str, shard: str) -> str:
    return f"{UNFINISHED_FOLDER}/{dataset_id}-{shard.rpartition('/')[2]}{SUFFIX}"


def write_receipt(path: Path, written: WrittenShard) -> None:
    head = json.dumps([vars(written.shard), written.records.dtype.descr, written.is_shared]).encode()
    content = b"".join([head, b"\n", written.records.tobytes(), written.label_ids.astype("<i4").tobytes()])
    path.write_bytes(xxh3_64_digest(content) + content)


def read_receipt(content: bytes) -> WrittenShard | None:
    """None if a power cut has spoilt it, as receipts are not synced."""
    if xxh3_64_digest(rest := content[_CHECKSUM:]) != content[:_CHECKSUM]:
        return None
    head, _, arrays = rest.partition(b"\n")
    shard, columns, is_shared = json.loads(head)
    records = np.frombuffer(bytearray(arrays), list(map(tuple, columns)), shard["samples"])
    return WrittenShard(Shard(**shard), records, np.frombuffer(arrays[records.nbytes :], "<i4"), is_shared)
