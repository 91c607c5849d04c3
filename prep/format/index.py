"""The index: one fixed-width record per sample, in stored order, as a NumPy file per split.

A record says where each member's bytes lie in its shard. Tar and LMDB both keep a value in one piece, so
readers fetch it with a single positioned read and never parse the container.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import xxhash
from numpy.typing import NDArray

from prep.format.files import file_checksum
from prep.format.manifest import StoredFile
from prep.format.schema import Schema, in_index
from prep.format.storage import Store

KEY_LENGTH = 20
UNLABELLED = -1
NO_FOLD = -1

Records = NDArray[Any]


def sample_key(path: str) -> str:
    """The key of the image at this relative path: 80 bits of its hash, in hexadecimal."""
    return xxhash.xxh3_128_hexdigest(path.encode())[:KEY_LENGTH]


def record_type(schema: Schema) -> np.dtype[Any]:
    """The columns of a record. A member that a sample lacks has offset 0.

    A field that has no member is an id under its own name or, if it is a list, `NAME_start` and `NAME_count`:
    a slice of the split's array of ids. The id or the count is -1 if nobody has said. A number is a
    float under its name, and NaN if nobody has.
    """
    fields = [
        ("key", f"S{KEY_LENGTH}"),
        ("shard", "<u4"),
        ("width", "<u4"),
        ("height", "<u4"),
        ("fold", "<i4"),
    ]
    for field in schema:
        if field.is_list:
            fields += [(f"{field.name}_start", "<u8"), (f"{field.name}_count", "<i4")]
        elif not field.extension:
            fields.append((in_index(field.name), "<f8" if field.is_number else "<i4"))
    for member in schema.members:
        fields += [(f"{member}_offset", "<u8"), (f"{member}_length", "<u4"), (f"{member}_checksum", "<u8")]
    return np.dtype(fields)


class ArrayWriter:
    """Writes a NumPy file in pieces. np.save would also report a full disk without its error number."""

    def __init__(self, file: BinaryIO, dtype: np.dtype[Any]) -> None:
        self._file, self._dtype, self.count = file, dtype, 0
        self.finish()

    def add(self, piece: NDArray[Any]) -> None:
        self._file.write(np.ascontiguousarray(piece, self._dtype).view(np.uint8).data)
        self.count += len(piece)

    def finish(self) -> None:
        """Write the header, which NumPy pads so that any count takes the same room."""
        header = np.lib.format.header_data_from_array_1_0(np.empty(0, self._dtype))
        self._file.seek(0)
        np.lib.format.write_array_header_1_0(self._file, {**header, "shape": (self.count,)})
        self._file.flush()


@contextmanager
def writing_array(
    store: Store, name: str, dtype: np.dtype[Any], done: list[StoredFile]
) -> Iterator[ArrayWriter]:
    """The file is added to `done` once it is whole."""
    with store.writing(name) as path, path.open("wb") as file:
        yield (array := ArrayWriter(file, dtype))
        array.finish()
        done.append(StoredFile(name, path.stat().st_size, file_checksum(path)))
