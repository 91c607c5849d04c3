"""The index: one fixed-width record per sample, in stored order, as a NumPy file per split.

A record says where each member's bytes lie in its shard. Tar and LMDB both keep a value in one piece, so
readers fetch it with a single positioned read and never parse the container.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from prep.format.errors import ShardError
from prep.format.files import file_checksum, replacing
from prep.format.manifest import StoredFile

KEY_LENGTH = 20
UNLABELLED = -1
NO_FOLD = -1

Records = NDArray[Any]


def sample_key(path: str) -> str:
    """The key of the image at this relative path: 80 bits of its hash, in hexadecimal."""
    return xxhash.xxh3_128_hexdigest(path.encode())[:KEY_LENGTH]


def record_type(members: Iterable[str], multi_label: bool) -> np.dtype[Any]:
    """The fields of a record. A member that a sample lacks has offset 0.

    A single-label record has `label`, the class id. A multi-label one has `label_start` and `label_count`,
    a slice of the split's array of class ids. `label` or `label_count` is -1 if the sample is unlabelled.
    """
    fields = [
        ("key", f"S{KEY_LENGTH}"),
        ("shard", "<u4"),
        ("width", "<u4"),
        ("height", "<u4"),
        ("fold", "<i4"),
    ]
    fields += [("label_start", "<u8"), ("label_count", "<i4")] if multi_label else [("label", "<i4")]
    for member in members:
        fields += [(f"{member}_offset", "<u8"), (f"{member}_length", "<u4"), (f"{member}_checksum", "<u8")]
    return np.dtype(fields)


def save_array(root: Path, name: str, array: NDArray[Any]) -> StoredFile:
    with replacing(root / name) as temporary, temporary.open("wb") as file:
        # np.save would hand the file to C, which reports a full disk without its error number.
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(np.ascontiguousarray(array).view(np.uint8).data)
    return describe(root, name)


def map_array(root: Path, stored: StoredFile) -> NDArray[Any]:
    """Map an index file read-only. Its size is checked first, since a short mapping is a bus error."""
    check_size(root, stored)
    return np.asarray(np.load(root / stored.name, mmap_mode="r", allow_pickle=False))


def describe(root: Path, name: str) -> StoredFile:
    return StoredFile(name, (root / name).stat().st_size, file_checksum(root / name))


def check_size(root: Path, stored: StoredFile) -> None:
    path = root / stored.name
    try:
        size = path.stat().st_size
    except FileNotFoundError:
        raise ShardError(f"{path} is missing; copy or write the dataset again.") from None
    if size != stored.size:
        raise ShardError(
            f"{path} has {size:,} bytes where the manifest says {stored.size:,}; "
            "copy or write the dataset again."
        )


def check_content(root: Path, stored: StoredFile) -> None:
    check_size(root, stored)
    if file_checksum(root / stored.name) != stored.checksum:
        raise ShardError(
            f"{root / stored.name} does not match its checksum in the manifest; "
            "copy or write the dataset again."
        )
