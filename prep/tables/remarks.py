"""Tells remarks from data: comments, dashes or units under the header, and totals and notes at the end."""

import logging
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_mask
from prep.tables.cells import matches
from prep.tables.grid import Grid
from prep.vocabulary import ENDS_AS_IMAGE, IMAGE_SUFFIX, NUMBER

_RULE_OR_UNIT = re.compile(r"[-=:+]*|\(.*\)|\[[^'\"]+\]")
_TOTAL = re.compile(r"(grand )?(totals?|sum|count)\b:?( *\d+.*)?|\(?\d+ rows?\b.*", re.IGNORECASE)


def remarks(grid: Grid, counts: Ints, keep: Mask) -> Mask:
    """The remarks among the rows to `keep`. `counts` has the number of filled cells in each row."""
    found = keep & matches(grid.columns[0], "^# ")
    for index in np.flatnonzero(found & (counts > 1)):  # A caption or a class may begin so.
        first, *others = grid.row(index)
        found[index] = bool(ENDS_AS_IMAGE.search(first)) or not any(map(ENDS_AS_IMAGE.search, others))
    rows = np.flatnonzero(keep & ~found)
    if len(rows) > 1:
        found[rows[0]] = all(map(_RULE_OR_UNIT.fullmatch, grid.row(rows[0])))
        is_wide = np.median(counts[rows]) > 1
        for count in range(len(rows) - 1, 0, -1)[:5]:
            row, above = grid.row(rows[count]), rows[:count]
            if any(map(ENDS_AS_IMAGE.search, row)):
                break
            if not (_is_total(grid, row, above) or (is_wide and _is_note(grid, row, above, counts))):
                break
            found[rows[count]] = True
    grid.log_skipped(logging.WARNING, np.flatnonzero(found), "of comments, units or totals")
    return found


def _is_note(grid: Grid, row: list[str], above: Ints, counts: Ints) -> bool:
    """A sentence by itself, in a column where the full rows have none."""
    cells = [(column, cell) for column, cell in zip(grid.columns, row, strict=True) if cell]
    if len(cells) != 1 or len(cells[0][1].split()) < 3:
        return False
    return not matches(cells[0][0].take(above[counts[above] > 1]), r"\S\s+\S+\s+\S").any()


def _is_total(grid: Grid, row: list[str], above: Ints) -> bool:
    """`sum` may be a class and `count` an id, so a total must also be unlike the rows above it."""
    (at, word), *rest = ((at, cell) for at, cell in enumerate(row) if cell)
    if not _TOTAL.fullmatch(word):
        return False
    own = grid.columns[at].take(above)
    if as_mask(pc.equal(own, word)).any():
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
    counts_up = (np.diff(values) == 1).all()
    return bool(figure > values.max() + counts_up and np.isclose(figure, [len(column), values.sum()]).any())
