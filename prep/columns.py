"""From Arrow columns to NumPy arrays, and the usual steps on those. -1 means "none".

An array of plain strings holds 2 GiB, which the paths of a large dataset pass. Arrow joins a column's chunks
into one such array in `take`, `sort_by` and `unique`, and to look values up in it. So a column of text with a
cell for each image either stays in chunks, through `position_in`, `numbered` and the functions of
`prep.spill`, or is made `wide` first. Tables are stored with plain strings.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from prep.splits import with_the_usual

Digests = NDArray[np.bytes_]
Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]

_MOST_RANGES, _FEWEST_IN_A_RANGE = 10, 10
_AT_ONCE = 1 << 16


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def wide(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """With no limit on its bytes, if it is text. That is not copied."""
    return column.cast(pa.large_string()) if column.type == pa.string() else column


def as_mask(column: pa.Array | pa.ChunkedArray) -> Mask:
    return np.array(pc.fill_null(column, False), np.bool_)


def as_bytes(column: pa.ChunkedArray) -> NDArray[np.bytes_]:
    """Values of one length, which NumPy can sort and compare. What stands for a null is unknown."""
    kind = f"S{column.type.byte_width}"
    chunks = (np.frombuffer(one.buffers()[1], kind)[one.offset :][: len(one)] for one in column.chunks if one)
    return np.concatenate([np.empty(0, kind), *chunks])


def digests(texts: Iterable[str]) -> Digests:
    """16 bytes that stand for each text, as no two share them."""
    return np.fromiter((xxh3_128_digest(text.encode(errors="surrogatepass")) for text in texts), "S16")


def as_ints(column: pa.Array | pa.ChunkedArray) -> Ints:
    return np.array(pc.fill_null(column, -1), np.int32)


def numbered(column: pa.Array | pa.ChunkedArray) -> tuple[Ints, pa.Array]:
    """A number for each cell, and the distinct values that the numbers stand for, `wide` if from chunks."""
    encoded = (whole(wide(column)) if isinstance(column, pa.ChunkedArray) else column).dictionary_encode()
    return as_ints(encoded.indices), encoded.dictionary


def position_in(column: pa.Array | pa.ChunkedArray, values: pa.Array | pa.ChunkedArray) -> Ints:
    """Where each cell first occurs in `values`."""
    column, values = wide(column), wide(values)
    if column.type == values.type == pa.large_string() and len(column) < len(values):
        codes, distinct = numbered(column)  # Arrow's hash table is then of the fewer.
        found = position_in(values, distinct)
        rows = np.flatnonzero(found >= 0)
        return look_up(rows.astype(np.int32), Lookup(found[rows]).find(codes))
    return as_ints(pc.index_in(column, whole(values), skip_nulls=True))


class Lookup:
    """Finds hashes among others, of which only the `usable` count. It takes a third of Arrow's memory."""

    def __init__(self, hashes: NDArray[Any], usable: Mask | None = None) -> None:
        order = np.argsort(hashes, kind="stable").astype(np.int32)
        self._rows = order if usable is None else order[usable[order]]
        self._ordered = hashes[self._rows]

    def find(self, hashes: NDArray[Any], *, last: bool = False) -> Ints:
        """Where each first or `last` occurs."""
        found = np.full(len(hashes), -1, np.int32)
        for start in range(0, len(hashes) if len(self._rows) else 0, _AT_ONCE):
            own = hashes[span := slice(start, start + _AT_ONCE)]
            at = self._ordered.searchsorted(own, "right" if last else "left") - last
            at = at.clip(0, len(self._rows) - 1)
            found[span] = np.where(self._ordered[at] == own, self._rows[at], -1)
        return found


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
