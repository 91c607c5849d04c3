"""Tells the totals and notes that people put under a table from its last rows."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prep.tables.arrays import Ints, mask, matches
from prep.tables.grid import Grid
from prep.tables.vocabulary import IMAGE_SUFFIX, NUMBER

_TOTAL = re.compile(r"(grand )?(totals?|sum|count)\b:?( *\d+.*)?|\(?\d+ rows?\b.*", re.IGNORECASE)


def is_note(grid: Grid, row: list[str], above: Ints, counts: Ints) -> bool:
    """A sentence by itself, in a column where the full rows have none."""
    cells = [(column, cell) for column, cell in zip(grid.columns, row, strict=True) if cell]
    if len(cells) != 1 or len(cells[0][1].split()) < 3:
        return False
    return not matches(cells[0][0].take(above[counts[above] > 1]), r"\S\s+\S+\s+\S").any()


def is_total(grid: Grid, row: list[str], above: Ints) -> bool:
    """`sum` may be a class and `count` an id, so a total must also be unlike the rows above it."""
    (at, word), *rest = ((at, cell) for at, cell in enumerate(row) if cell)
    if not _TOTAL.fullmatch(word):
        return False
    own = grid.columns[at].take(above)
    if mask(pc.equal(own, word)).any():
        return False
    if matches(own, f"(?i){IMAGE_SUFFIX}$").all():
        return True
    if not rest:  # One bare word among names is an id or a class, without its other cells.
        return not (word.isalpha() and word.islower()) or bool(matches(own, "[0-9]").all())
    return any(NUMBER.match(cell) and _sums_up(cell, grid.columns[i].take(above)) for i, cell in rest)


def _sums_up(cell: str, column: pa.Array) -> bool:
    """Whether a figure stands under words, or is the count or the sum of the numbers above it."""
    numbers = column.filter(matches(column, f"^{NUMBER.pattern}$"))
    if not len(numbers):
        return not matches(column, f"^{NUMBER.pattern}").any()
    if not NUMBER.fullmatch(cell):
        return True
    values = pc.replace_substring(numbers, ",", ".").cast(pa.float64()).to_numpy()
    figure = float(cell.replace(",", "."))
    # A figure that is like those above, or the next of ids that count up, may equal either by chance.
    return bool(
        figure > values.max() + _counts_up(values) and np.isclose(figure, [len(column), values.sum()]).any()
    )


def _counts_up(values: NDArray[np.float64]) -> bool:
    return bool((np.diff(values) == 1).all())
