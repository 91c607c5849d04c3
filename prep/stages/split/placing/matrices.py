"""Samples by classes, as sparse matrices."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, hstack

from prep.columns import Ints, as_ints, numbered, whole


def class_matrix(*fields: pa.Array | pa.ChunkedArray) -> tuple[csr_array, list[str]]:
    """From each field's lists of class names, a matrix of samples by classes, and the name of each column."""
    matrices, all_names = [], []
    for lists in map(whole, fields):
        columns, names = numbered(lists.flatten())
        starts = np.append(0, np.cumsum(np.maximum(as_ints(pc.list_value_length(lists)), 0)))
        matrices.append(csr_array((np.ones(len(columns)), columns, starts), (len(lists), len(names))))
        all_names += names.to_pylist()
    return hstack(matrices, "csr"), all_names


def sum_rows(matrix: csr_array, keys: Ints, count: int) -> csr_array:
    """For each of `count` keys, the sum of the rows that have it."""
    rows = np.flatnonzero(keys >= 0)
    return csr_array((np.ones(len(rows)), (keys[rows], rows)), (count, len(keys))) @ matrix
