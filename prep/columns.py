"""From Arrow columns to NumPy arrays, and the usual steps on those. -1 means "none"."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prep.splits import with_the_usual

Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]

_MOST_RANGES, _FEWEST_IN_A_RANGE = 10, 10


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def as_mask(column: pa.Array | pa.ChunkedArray) -> Mask:
    return np.array(pc.fill_null(column, False), np.bool_)


def as_bytes(column: pa.ChunkedArray) -> NDArray[np.bytes_]:
    """Values of one length, which NumPy can sort and compare. What stands for a null is unknown."""
    kind = f"S{column.type.byte_width}"
    chunks = (np.frombuffer(one.buffers()[1], kind)[one.offset :][: len(one)] for one in column.chunks if one)
    return np.concatenate([np.empty(0, kind), *chunks])


def as_ints(column: pa.Array | pa.ChunkedArray) -> Ints:
    return np.array(pc.fill_null(column, -1), np.int32)


def numbered(column: pa.Array | pa.ChunkedArray) -> tuple[Ints, pa.Array]:
    """A number for each cell, and the distinct values that the numbers stand for."""
    encoded = whole(column).dictionary_encode()
    return as_ints(encoded.indices), encoded.dictionary


def position_in(column: pa.Array | pa.ChunkedArray, values: pa.Array | pa.ChunkedArray) -> Ints:
    """Where each cell first occurs in `values`."""
    return as_ints(pc.index_in(column, whole(values), skip_nulls=True))


def look_up(values: Ints, positions: Ints) -> Ints:
    """`values[positions]`, with -1 where the position is -1."""
    return np.append(values, values.dtype.type(-1))[positions]


def highest(keys: Ints, values: Ints, count: int) -> Ints:
    """For each of `count` keys, the highest of the values that stand beside it."""
    result = np.full(count + 1, -1, values.dtype)
    np.maximum.at(result, keys, values)
    return result[:-1]


def splits_in(*columns: pa.Array | pa.ChunkedArray) -> tuple[str, ...]:
    """The usual splits and the others that these columns name, in order."""
    return with_the_usual(name for column in columns for name in pc.unique(column).to_pylist())


def split_codes(names: pa.Array | pa.ChunkedArray, splits: Sequence[str]) -> Ints:
    """The position of each name in `splits`."""
    return position_in(names, pa.array(splits))


def split_names(codes: Ints, splits: Sequence[str]) -> pa.Array:
    return pa.array(splits).take(pa.array(codes, mask=codes < 0))


def ranges_of(numbers: pa.Array | pa.ChunkedArray, prefix: str = "") -> pa.Array:
    """A list with the name of each number's quantile. Equal numbers share one, however many they are."""
    values = whole(numbers).drop_null().to_numpy()
    distinct, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    wanted = min(_MOST_RANGES, max(1, len(values) // _FEWEST_IN_A_RANGE))
    middles = np.cumsum(counts) - counts / 2
    _, starts, ranges = np.unique(middles * wanted // len(values), return_index=True, return_inverse=True)
    ends = (dict.fromkeys(f"{end:.10g}" for end in own[[0, -1]]) for own in np.split(distinct, starts)[1:])
    names = pa.array([prefix + " to ".join(own) for own in ends], pa.string())
    present = as_mask(numbers.is_valid())
    offsets = pa.array(np.append(0, np.cumsum(present)), pa.int32())
    return pa.ListArray.from_arrays(offsets, names.take(ranges[which]), mask=pa.array(~present))
