"""Sums over sparse matrices, a block of rows at a time.

SciPy and NumPy first copy every cell to the type of the result, which is up to eight times as wide.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from prep.columns import Floats, Ints
from prep.spill import spans

BLOCK = 1 << 15


def blocks(matrix: csr_array) -> Iterator[tuple[slice, csr_array]]:
    """Each block of rows, after its slice. An empty matrix has one."""
    return ((span, _rows_in(matrix, span)) for span in spans(matrix.shape[0], _length(matrix)))


def times(matrix: csr_array, weights: Floats) -> Floats:
    """`matrix @ weights`."""
    return np.concatenate([block @ weights for _, block in blocks(matrix)])


def spread(matrix: csr_array) -> Ints:
    """The number of rows that have each column."""
    return np.asarray(
        sum(np.bincount(block.indices, minlength=block.shape[1]) for _, block in blocks(matrix))
    )


def sum_by_part(matrix: csr_array, parts: Ints, count: int) -> Floats:
    """For each of a few parts, the sum of the rows that lie in it. Those with -1 lie in none."""
    sums = np.zeros((count, matrix.shape[1]))
    for span, block in blocks(matrix):
        sums += (_chooser(parts[span], count) @ block).toarray()
    return sums


def sum_by_group(matrices: Sequence[csr_array], groups: Ints, count: int) -> csr_array:
    """For each group, the sum of its rows, with the matrices side by side.

    The cells must be counts, and the result has the narrowest signed type that holds them.
    """
    sums, members, length = [], _chooser(groups, count), _length(*matrices)
    cuts = np.unique(members.indptr.searchsorted(np.arange(length, members.nnz, length)))
    for start, stop in pairwise([0, *cuts, count]):
        own = _rows_in(members, slice(start, stop))
        rows = hstack([matrix[own.indices] for matrix in matrices], "csr")
        numbers = np.arange(own.nnz, dtype=own.indices.dtype)
        block = csr_array((own.data, numbers, own.indptr), (stop - start, own.nnz)) @ rows
        block.sort_indices()
        sums.append(block.astype(np.min_scalar_type(~int(block.data.max(initial=0)))))  # negative, so signed
    return vstack(sums, "csr")


def _length(*matrices: csr_array) -> int:
    """Each block costs a pass over the columns, so it has at least as many rows."""
    return max(BLOCK, sum(matrix.shape[1] for matrix in matrices))


def _rows_in(matrix: csr_array, span: slice) -> csr_array:
    """`matrix[span]`, without its test of each cell's column."""
    starts = matrix.indptr[span.start : span.stop + 1]
    if len(starts) == len(matrix.indptr):
        return matrix
    cells = slice(starts[0], starts[-1])
    own = matrix.data[cells], matrix.indices[cells], starts - starts[0]
    return csr_array(own, (len(starts) - 1, matrix.shape[1]))


def _chooser(keys: Ints, count: int) -> csr_array:
    """Keys by rows, with a one where a row has that key."""
    has = keys >= 0
    starts = np.zeros(len(keys) + 1, np.int32)
    np.cumsum(has, out=starts[1:])
    return csr_array((np.ones(starts[-1]), keys[has].astype(np.int32), starts), (len(keys), count)).T.tocsr()
