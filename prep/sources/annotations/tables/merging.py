"""Gives each file one value from all the rows, of all the tables, that name it."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, as_mask
from prep.errors import PrepError
from prep.sources.annotations.tables.pairing import Paired
from prep.tables.cells import quoted, unchunked

Claims = Sequence[tuple[Paired, pa.Array]]
"""Tables, each with the value that each of its rows gives to its file, or null."""


def agreed(claims: Claims, paths: pa.Array, what: str, remedy: str) -> pa.Array:
    """Each file's value (text or a list of it), or null. Rows that disagree are an error."""
    files, values, first = _stack(claims, len(paths))
    if len(rows := _dissenters(files, values, first)):
        places = [first[files[rows[0]]], rows[0]]
        one, other = (
            f"{quoted(_texts(values, [row]).to_pylist())} in {_where(claims, row)}" for row in places
        )
        raise PrepError(
            f"'{paths[files[rows[0]]]}' is given two {what}: {one} and {other} "
            f"({len(np.unique(files[rows])):,} file(s) are); {remedy}."
        )
    return values.take(pa.array(first, mask=first < 0))


def joined(claims: Claims, count: int, separator: str) -> tuple[pa.Array, Ints]:
    """Each file's distinct texts in the rows' order, or null; and the files that had several."""
    files, values, first = _stack(claims, count)
    result = values.take(pa.array(first, mask=first < 0))
    several = np.unique(files[_dissenters(files, values, first)])
    if len(several):
        rows = np.flatnonzero(np.isin(files, several))
        texts: dict[int, dict[str, None]] = {file: {} for file in several.tolist()}
        for file, text in zip(files[rows].tolist(), values.take(rows).to_pylist(), strict=True):
            texts[file][text] = None
        merged = pa.array([separator.join(own) for own in texts.values()], pa.string())
        result = pc.replace_with_mask(result, pa.array(np.isin(np.arange(count), several)), merged)
    return result, several


def _stack(claims: Claims, count: int) -> tuple[Ints, pa.Array, Ints]:
    """All rows' files and values end to end, and the first row that speaks for each file."""
    values = unchunked(pa.chunked_array([values for _, values in claims]))
    files = np.where(as_mask(values.is_valid()), np.concatenate([one.files for one, _ in claims]), -1)
    rows = np.flatnonzero(files >= 0).astype(np.int32)
    first = np.full(count, len(files), np.int32)
    np.minimum.at(first, files[rows], rows)
    return files, values, np.where(first < len(files), first, -1)


def _dissenters(files: Ints, values: pa.Array, first: Ints) -> Ints:
    later = np.flatnonzero((files >= 0) & (first[files] != np.arange(len(files), dtype=np.int32)))
    return later[as_mask(pc.not_equal(_texts(values, later), _texts(values, first[files[later]])))]


def _texts(values: pa.Array, rows: Ints | Sequence[int]) -> pa.Array:
    return pc.binary_join(values.take(rows), "|") if pa.types.is_list(values.type) else values.take(rows)


def _where(claims: Claims, row: int) -> str:
    starts = np.cumsum([0, *(len(one.table) for one, _ in claims)])
    index = int(np.searchsorted(starts, row, side="right")) - 1
    return claims[index][0].table.where(row - starts[index])
