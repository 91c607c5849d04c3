"""Samples by classes, as sparse matrices."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from prep.columns import Ints, as_ints, numbered, whole


def class_matrix(labels: pa.Array | pa.ChunkedArray) -> tuple[csr_array, list[str]]:
    """From lists of class names, a matrix of samples by classes, and the name of each column."""
    labels = whole(labels)
    columns, names = numbered(labels.flatten())
    starts = np.append(0, np.cumsum(np.maximum(as_ints(pc.list_value_length(labels)), 0)))
    return csr_array((np.ones(len(columns)), columns, starts), (len(labels), len(names))), names.to_pylist()


def sum_rows(matrix: csr_array, keys: Ints, count: int) -> csr_array:
    """For each of `count` keys, the sum of the rows that have it."""
    rows = np.flatnonzero(keys >= 0)
    return csr_array((np.ones(len(rows)), (keys[rows], rows)), (count, len(keys))) @ matrix
