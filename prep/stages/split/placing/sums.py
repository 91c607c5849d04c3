"""Sums over sparse matrices, a block of rows at a time.

SciPy and NumPy first copy every cell to the type of the result, which is up to eight times as wide.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from prep.columns import Floats, Ints
from prep.spill import spans

BLOCK = 1 << 15


def blocks(matrix: csr_array) -> Iterator[tuple[slice, csr_array]]:
    """At least one, each after its place among the rows."""
    return ((span, _rows_in(matrix, span)) for span in _spans(*matrix.shape))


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
    """The same for any number of groups, of counts side by side. Their type is as narrow as will do."""
    sums, members = [], _chooser(groups, count)
    for span in _spans(count, sum(matrix.shape[1] for matrix in matrices)):
        own = _rows_in(members, span)
        rows = hstack([matrix[own.indices] for matrix in matrices], "csr")
        places = np.arange(own.nnz, dtype=own.indices.dtype)
        block = csr_array((own.data, places, own.indptr), (own.shape[0], own.nnz)) @ rows
        block.sort_indices()
        sums.append(block.astype(np.min_scalar_type(-1 - int(block.data.max(initial=0)))))
    return vstack(sums, "csr")


def _spans(rows: int, columns: int) -> Iterator[slice]:
    """Each block costs a pass over the columns, so it has at least as many rows."""
    return spans(rows, max(BLOCK, columns))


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
