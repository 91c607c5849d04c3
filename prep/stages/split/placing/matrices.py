"""Samples by classes, as sparse matrices."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, get_index_dtype, hstack

from prep.columns import as_ints, whole
from prep.workspace.pieces import numbered_pieces


def class_matrix(*fields: pa.Array | pa.ChunkedArray) -> tuple[csr_array, list[str]]:
    """From each field's lists of class names, a matrix of samples by classes, and the name of each column."""
    return class_matrix_in_pieces([lists] for lists in fields)


def class_matrix_in_pieces(
    fields: Iterable[Iterable[pa.Array | pa.ChunkedArray]],
) -> tuple[csr_array, list[str]]:
    """The same from the pieces of each field's column."""
    matrices, names = zip(*map(_of_one_field, fields), strict=True)
    return matrices[0] if len(matrices) == 1 else hstack(matrices, "csr"), [
        one for own in names for one in own
    ]


def _of_one_field(pieces: Iterable[pa.Array | pa.ChunkedArray]) -> tuple[csr_array, list[str]]:
    lengths = [np.zeros(1, np.int32)]

    def flat() -> Iterator[pa.Array]:
        for lists in map(whole, pieces):
            lengths.append(np.maximum(as_ints(pc.list_value_length(lists)), 0))
            yield lists.flatten()

    columns, names = numbered_pieces(flat())
    starts = np.cumsum(np.concatenate(lengths), dtype=get_index_dtype(maxval=len(columns)))
    ones = np.ones(len(columns), np.int8)
    return csr_array((ones, columns, starts), (len(starts) - 1, len(names))), names.to_pylist()
