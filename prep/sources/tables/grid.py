"""Finds the table in a grid of cells, as a CSV file or a sheet has it.

People put titles above the header and totals below the rows, leave rows and columns empty, and
paste one export under another. All of that is taken away here, with a notice whenever a row that
held something is left out.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.errors import PrepError
from prep.sources.tables.arrays import Ints, Mask, filled, mask, matches, some
from prep.sources.tables.table import TextTable, trim
from prep.sources.tables.vocabulary import ENDS_AS_IMAGE, KNOWN_NAMES, bare, fold

log = logging.getLogger(__name__)

HEAD_ROWS = 100
_BATCH_ROWS = 50_000
_MAX_COLUMNS = 20_000
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_TOTAL = re.compile(r"(grand )?(totals?|sum|count)\b:?( *\d+.*)?|\(?\d+ rows?.*", re.IGNORECASE)


@dataclass(frozen=True)
class Grid:
    """Every row of a file, the header among them, as trimmed columns of one length."""

    columns: list[pa.Array]
    lines: Ints
    unit: str
    widths: Ints | None = None
    """How many cells each line really had, where lines can differ."""

    def row(self, index: int) -> list[str]:
        return [column[index].as_py() for column in self.columns]


def grid_of_rows(path: Path, rows: Iterable[tuple[int, list[str]]], unit: str) -> Grid:
    """Turn numbered rows of any lengths into columns, holding one batch as Python objects."""
    rows = iter(rows)
    batches: list[list[pa.Array]] = []
    lines: list[int] = []
    widths: list[int] = []
    while batch := list(islice(rows, _BATCH_ROWS)):
        lines += [line for line, _ in batch]
        widths += [len(cells) for _, cells in batch]
        line, cells = max(batch, key=lambda row: len(row[1]))
        if len(cells) > _MAX_COLUMNS:
            raise PrepError(
                f"{path} {unit} {line} has {len(cells):,} cells, above the limit of "
                f"{_MAX_COLUMNS:,}; give a table with one row for each image."
            )
        columns = zip_longest(*(cells for _, cells in batch), fillvalue="")
        batches.append([pa.array(column, pa.string()) for column in columns])
    whole = [
        trim(
            pa.chunked_array([part[i] if i < len(part) else pa.repeat("", len(part[0])) for part in batches])
        )
        for i in range(max(widths, default=0))
    ]
    return Grid(whole, np.array(lines, np.int64), unit, np.array(widths, np.int64))


def names_in(row: Sequence[str], expected: Sequence[str]) -> tuple[int, int]:
    """How many of the columns asked for, and of the usual column names, a row holds."""
    return (
        len({fold(cell) for cell in row} & {fold(name) for name in expected}),
        len({bare(cell) for cell in row} & KNOWN_NAMES),
    )


def table_in(path: Path, grid: Grid, expected: Sequence[str], *, headed: bool) -> TextTable:
    """The table in a grid. `headed=False` says that the row which looks like a header is data."""
    counts = np.zeros(len(grid.lines), np.int64)
    for column in grid.columns:
        counts += filled(column)
    used = np.flatnonzero(counts)
    if not len(used):
        raise PrepError(f"{path} is empty; give a table with one row for each image.")
    head = [grid.row(index) for index in used[:HEAD_ROWS]]
    first, is_header = _find_start(head, expected)
    if first:
        title = some(next(filter(None, row)) for row in head[:first])
        log.info("%s: skipped %d row(s) above the table: %s", path, first, title)
    keep = counts > 0
    keep[: used[first]] = False
    if is_header and headed:
        header = head[first]
        keep &= ~_repeats(path, grid, header, int(used[first]))
    else:
        header = _invent_header(head[first:])
        log.info("%s has no header; its columns are called %s", path, some(filter(None, header), 6))
    keep &= ~_remarks(path, grid, header, counts, keep)
    _check_widths(path, grid, header, int(used[first]), keep)
    columns = [column if keep.all() else column.filter(keep) for column in grid.columns]
    return TextTable(path, _name_columns(path, header, columns), grid.lines[keep], grid.unit)


def _extent(row: Sequence[str]) -> int:
    return max((i + 1 for i, cell in enumerate(row) if cell), default=0)


def _find_start(head: list[list[str]], expected: Sequence[str]) -> tuple[int, bool]:
    """The table's first row, and whether that is a header."""
    sizes = [sum(map(bool, row)) for row in head]
    usual = Counter(reversed(sizes)).most_common(1)[0][0]
    data = next((i for i, row in enumerate(head) if any(map(ENDS_AS_IMAGE.search, row))), None)
    # A header may leave a column unnamed, as pandas does its index, but a title is far narrower.
    wide = [i for i in range(len(head))[:data] if sizes[i] >= max(min(usual, 2), usual // 2)]
    scores = {i: names_in(head[i], expected) for i in wide}
    if named := [i for i in wide if any(scores[i])]:
        return max(named, key=lambda i: (scores[i][0], min(scores[i][1], 2), sizes[i])), True
    if data is not None:
        above = [i for i in wide if not head[i][0].startswith("#") or i == data - 1]
        if not above:
            return data, False
        start = max(above, key=lambda i: (sizes[i], i))
    else:
        reach = Counter(map(_extent, reversed(head))).most_common(1)[0][0]
        start = next((i for i in wide if _extent(head[i]) >= reach), 0)
    return start, not all(_NUMBER.fullmatch(cell) for cell in head[start] if cell)


def _invent_header(rows: list[list[str]]) -> list[str]:
    width = Counter(map(_extent, rows)).most_common(1)[0][0]
    width = max(width, min(2, max(map(_extent, rows))), _extent(rows[0]))
    if width > 2:
        names = [f"column{i + 1}" for i in range(width)]
    elif width == 2 and ENDS_AS_IMAGE.search(rows[0][1]):
        names = ["label", "path"]
    else:
        names = ["path", "label"][:width]
    return names + [""] * (len(rows[0]) - width)


def _repeats(path: Path, grid: Grid, header: list[str], start: int) -> Mask:
    """The header's own row, and its repeats where files were pasted together."""
    names = [name.lower() for name in header if name]
    first = next(column for name, column in zip(header, grid.columns, strict=True) if name)
    rows = np.flatnonzero(mask(pc.is_in(pc.utf8_lower(first), pa.array(names))))
    for name, column in zip(header, grid.columns, strict=True):
        if name:
            rows = rows[mask(pc.is_in(pc.utf8_lower(column.take(rows)), pa.array(names)))]
    found = np.zeros(len(grid.lines), np.bool_)
    found[start] = True
    for index in rows[rows > start]:
        again = [cell.lower() for cell in grid.row(index) if cell]
        if again != names and sorted(again) == sorted(names):
            raise PrepError(
                f"{path} {grid.unit} {grid.lines[index]} repeats the header with its columns in "
                "another order; save each part as a table of its own."
            )
        found[index] = again == names
    if found.sum() > 1:
        log.info("%s: skipped %d repeat(s) of the header", path, found.sum() - 1)
    return found


def _remarks(path: Path, grid: Grid, header: list[str], counts: Ints, keep: Mask) -> Mask:
    """Comment lines, and the totals and notes under the last row."""
    found = np.zeros(len(keep), np.bool_)
    if sum(map(bool, header)) < 2:
        return found
    found = keep & matches(grid.columns[0], r"^#( |$)")
    rows = np.flatnonzero(keep & ~found)
    usual = np.median(counts[rows]) if len(rows) else 0
    for position in range(len(rows) - 1, max(len(rows) - 6, 0), -1):
        index = rows[position]
        text = next(filter(None, grid.row(index)))
        is_note = counts[index] == 1 and usual > 1 and len(text.split()) > 2
        if ENDS_AS_IMAGE.search(text) or not (is_note or _TOTAL.fullmatch(text)):
            break
        found[index] = True
    if found.any():
        shown = some(next(filter(None, grid.row(index))) for index in np.flatnonzero(found))
        log.warning("%s: skipped %d comment or total row(s): %s", path, found.sum(), shown)
    return found


def _check_widths(path: Path, grid: Grid, header: list[str], start: int, keep: Mask) -> None:
    """A line longer than the header has had its cells shifted, so none of them can be trusted."""
    if grid.widths is None:
        return
    width = max(_extent(header), int(grid.widths[start]))
    for column in grid.columns[width:]:
        if len(long := np.flatnonzero(keep & filled(column))):
            raise PrepError(
                f"{path} line {grid.lines[long[0]]} has {_extent(grid.row(long[0]))} cells but the "
                f"table has {width} column(s) ({some(filter(None, grid.row(long[0])), 12)}); put "
                "double quotes around cells that hold the separator, or name every column."
            )
    if len(short := np.flatnonzero(keep & (grid.widths < _extent(header)))):
        log.warning(
            "%s: %d line(s) have fewer cells than the header, first line %d; the last cells are "
            "taken as blank",
            *(path, len(short), grid.lines[short[0]]),
        )


def _name_columns(path: Path, header: list[str], columns: list[pa.Array]) -> pa.Table:
    named: dict[str, pa.Array] = {}
    for position, (cell, column) in enumerate(zip(header, columns, strict=True), 1):
        if not cell and not filled(column).any():
            continue
        name = " ".join(cell.split()) or f"column{position}"
        if name in named and not named[name].equals(column):
            raise PrepError(f"{path} has two different columns called '{name}'; rename one.")
        named[name] = column
    return pa.table(named)
