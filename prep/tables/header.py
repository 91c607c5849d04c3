"""Finds the table in a grid of cells.

People put titles above the header and totals below the rows, leave rows and columns empty, and paste
one export under another. All of that is taken away here, with a notice whenever a row that held
something is left out.
"""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask, as_mask
from prep.errors import PrepError
from prep.spill import PIECE, spans
from prep.tables.cells import filled, matches, quoted
from prep.tables.grid import HEAD_ROWS, Grid
from prep.tables.remarks import remarks
from prep.tables.table import TextTable
from prep.vocabulary import ENDS_AS_IMAGE, NUMBER, names_in
from prep.wording import counted

log = logging.getLogger(__name__)


def table_in(grid: Grid, expected: Sequence[str], *, headed: bool) -> TextTable:
    """The table in a grid. `headed=False` says that the row which looks like a header is data."""
    counts = np.zeros(len(grid.lines), np.int32)
    for column in grid.columns:
        counts += filled(column)
    used = np.flatnonzero(counts)
    if not len(used):
        raise PrepError(f"{grid.path} is empty; give a table with one row for each image.")
    head = [grid.row(index) for index in used[:HEAD_ROWS]]
    first, is_header = _find_start(head, expected)
    grid.log_skipped(logging.INFO, used[:first], "above the table")
    start = int(used[first])
    keep = counts > 0
    keep[:start] = False
    if is_header and headed:
        header = [head[first][0].removeprefix("# "), *head[first][1:]]
        keep &= ~_repeats(grid, start)
    else:
        header = _invent_header(head[first:])
        log.info("%s has no header; its columns are called %s.", grid.path, quoted(filter(None, header), 6))
    if sum(map(bool, header)) > 1:
        keep &= ~remarks(grid, counts, keep)
    _check_widths(grid, header, start, keep)
    columns = [column if keep.all() else column.filter(keep) for column in grid.verbatim]
    return TextTable(grid.path, _name_columns(grid.path, header, columns), grid.lines[keep], grid.unit)


def _extent(row: Sequence[str]) -> int:
    return max((i + 1 for i, cell in enumerate(row) if cell), default=0)


def _commonest(sizes: Sequence[int]) -> int:
    """On a tie the later one, since titles come first."""
    return Counter(reversed(sizes)).most_common(1)[0][0]


def _find_start(head: list[list[str]], expected: Sequence[str]) -> tuple[int, bool]:
    """The table's first row, and whether that is a header."""
    sizes = [sum(map(bool, row)) for row in head]
    usual = _commonest(sizes)
    data = next((i for i, row in enumerate(head) if any(map(ENDS_AS_IMAGE.search, row))), None)
    # A header may leave a column unnamed, as pandas does its index, but a title is far narrower.
    wide = [i for i in range(len(head))[:data] if sizes[i] >= max(min(usual, 2), usual // 2)]
    scores = {i: names_in(head[i], expected) for i in wide}

    def is_named(i: int) -> bool:
        # A label can be `photo` or `text` too, so it takes more to overrule full rows above.
        asked, known = scores[i]
        above = sum(sizes[j] >= sizes[i] for j in wide if j < i)
        if asked or not known or not above:
            return bool(asked or known)
        return (known > 1 or above == 1) and not _looks_like_data(head, i)

    if named := list(filter(is_named, wide)):
        return max(named, key=lambda i: (scores[i][0], min(scores[i][1], 2), sizes[i])), True
    wide = [i for i in wide if not head[i][0].startswith("# ")]
    if data is not None and not wide:
        return data, False
    reach = _commonest([_extent(row) for row in head])
    start = next((i for i in wide if _extent(head[i]) >= reach), wide[0] if wide else 0)
    return start, not _looks_like_data(head, start)


def _looks_like_data(head: list[list[str]], index: int) -> bool:
    """A row is no header if it is all numbers, or if another row has one of its words in the same place."""
    row = head[index]
    words = [(i, cell) for i, cell in enumerate(row) if cell and not NUMBER.fullmatch(cell)]
    return not words or any(other[i] == cell for other in head if other != row for i, cell in words)


def _invent_header(rows: list[list[str]]) -> list[str]:
    extents = [_extent(row) for row in rows]
    width = max(_commonest(extents), min(2, max(extents)), extents[0])
    if width > 2:
        names = [f"column{i + 1}" for i in range(width)]
    elif width == 2 and ENDS_AS_IMAGE.search(rows[0][1]):
        names = ["label", "path"]
    else:
        names = ["path", "label"][:width]
    return names + [""] * (len(rows[0]) - width)


def _repeats(grid: Grid, start: int) -> Mask:
    """The header's own row, and its repeats where files were pasted together."""
    header = grid.row(start)
    names = [name.lower() for name in header if name]
    spellings = pc.utf8_lower(pa.array(filter(None, header)))
    found = np.arange(len(grid.lines)) > start
    for span in spans(len(found), PIECE):
        for column in compress(grid.columns, header):
            if not found[span].any():
                break
            found[span] &= as_mask(pc.is_in(pc.utf8_lower(column[span]), spellings))
    for index in np.flatnonzero(found):
        again = [cell.lower() for cell in grid.row(index) if cell]
        if again != names and sorted(again) == sorted(names):
            raise PrepError(
                f"{grid.where(index)} repeats the header with its columns in another order; save "
                "each part as a table of its own."
            )
        found[index] = again == names
    grid.log_skipped(logging.INFO, np.flatnonzero(found), "repeating the header")
    found[start] = True
    return found


def _check_widths(grid: Grid, header: list[str], start: int, keep: Mask) -> None:
    """A line longer than the header has had its cells shifted, so none of them can be trusted."""
    if grid.widths is None:
        return
    width = max(_extent(header), int(grid.widths[start]))
    for column in grid.columns[width:]:
        if len(long := np.flatnonzero(keep & filled(column))):
            row = grid.row(long[0])
            raise PrepError(
                f"{grid.where(long[0])} has {_extent(row)} cells ({quoted(filter(None, row), 12)}) but "
                f"the table has {counted(width, 'column')}; put double quotes around cells that hold the "
                "separator, or name every column."
            )
    if len(short := np.flatnonzero(keep & (grid.widths < _extent(header)))):
        log.warning(
            f"{grid.where(short[0])} has fewer cells than the header ({counted(len(short), 'line')} "
            "in all); the last cells are taken as blank."
        )


def _name_columns(path: Path, header: list[str], columns: list[pa.Array]) -> pa.Table:
    named: dict[str, pa.Array] = {}
    for position, (cell, column) in enumerate(zip(header, columns, strict=True), 1):
        name = " ".join(cell.split()) or f"column{position}"
        if not cell:
            if not (used := matches(column, r"\S")).any():
                continue
            if named:  # The first is a row index; later ones may be the tail of a cell that was cut in two.
                example = quoted(column.filter(used)[:1].to_pylist())
                log.warning("%s: a column holding %s has no name, so it is called %s.", path, example, name)
        if name in named and not named[name].equals(column):
            raise PrepError(f"{path} has two different columns called '{name}'; rename one.")
        named[name] = column
    return pa.table(named)
