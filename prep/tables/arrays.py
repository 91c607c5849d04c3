"""The few moves between Arrow text and numpy masks that every module here needs."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def flat(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One contiguous array, whichever way Arrow happened to cut the column."""
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def mask(flags: pa.Array | pa.ChunkedArray) -> Mask:
    return np.array(flat(flags).to_numpy(zero_copy_only=False), dtype=np.bool_)


def ints(numbers: pa.Array | pa.ChunkedArray) -> Ints:
    """The numbers, with -1 for null."""
    return np.array(pc.fill_null(flat(numbers), -1).to_numpy(), dtype=np.int64)


def filled(column: pa.Array | pa.ChunkedArray) -> Mask:
    return mask(pc.not_equal(column, ""))


def matches(column: pa.Array | pa.ChunkedArray, pattern: str) -> Mask:
    return mask(pc.match_substring_regex(column, pattern))


def encode(column: pa.Array | pa.ChunkedArray) -> tuple[Ints, list[str]]:
    """Each row's code and the distinct values, so that Python runs once a value, not once a row."""
    coded = pc.dictionary_encode(flat(column))
    return ints(coded.indices), coded.dictionary.to_pylist()


def gather(values: pa.Array, rows: Ints) -> pa.Array:
    """The values at `rows`, with null where the row is -1."""
    return values.take(pa.array(rows, mask=rows < 0))
