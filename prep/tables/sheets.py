"""Reads workbooks (xlsx, xlsb, xls and ods) with calamine."""

import io
import logging
import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from prep.errors import PrepError
from prep.tables import ods
from prep.tables.cells import cell_text
from prep.tables.grid import HEAD_ROWS, Grid, grid_of_rows
from prep.tables.table import BLANKS, quoted
from prep.tables.vocabulary import names_in
from prep.tables.xlsx import (
    SMALL_AREA,
    Closed,
    broken_cells,
    closed_up,
    sheets_xml,
    with_members,
)

_NEAR_COLUMNS = 26

log = logging.getLogger(__name__)


def read_sheet(path: Path, data: bytes, expected: Sequence[str]) -> Grid:
    """The grid of the one visible sheet that holds the table."""
    xml = sheets_xml(data)
    try:
        sheets, closed = _open(path, data, xml)
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise PrepError(
            f"{path} cannot be read as a workbook ({error}); unpack it if it is a zip, or save it "
            "again as xlsx or CSV without a password."
        ) from error
    sheets = [sheet for sheet in sheets if sheet.height]
    if not sheets:
        raise PrepError(f"{path} is empty; give a table with one row for each image.")
    try:
        sheet = sheets[0] if len(sheets) == 1 else _choose(path, sheets, expected)
        rows = dict(_filled_rows(sheet, closed.get(sheet.name)))
    except (OverflowError, ValueError) as error:
        raise PrepError(
            f"{path} has a date or a duration that is out of range ({error}); format that column as text or "
            "as numbers, or save the sheet as CSV."
        ) from error
    for top, left, text in broken_cells(xml.get(sheet.name, ("", b""))[1]):
        rows.setdefault(top, {})[left] = text
    numbers = sorted(rows)
    # A cell merged down over several rows shows its value for each, but stores it in the first.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        if text := rows.get(top, {}).get(left, ""):
            for number in numbers[bisect_right(numbers, top) : bisect_right(numbers, bottom)]:
                rows[number][left] = text
    columns = sorted(set().union(*rows.values()))
    if len(numbers) * len(columns) > _most_area(sum(map(len, rows.values()))):
        raise _scattered(path, f"the sheet '{sheet.name}'")
    if columns and columns[-1] < 2 * len(columns) + _NEAR_COLUMNS:  # Unnamed ones are called by their places.
        columns = list(range(columns[-1] + 1))
    lines = ((number + 1, [rows[number].get(column, "") for column in columns]) for number in numbers)
    return replace(grid_of_rows(path, lines, "row"), widths=None)


def _open(
    path: Path, data: bytes, xml: dict[str, tuple[str, bytes]]
) -> tuple[list[CalamineSheet], dict[str, Closed]]:
    """The visible sheets, and what remains of those that had to be closed up."""
    if content := ods.closed_up(data):
        if content.area > _most_area(content.cells):
            raise _scattered(path, "a sheet")
        data = with_members(data, {ods.MEMBER: content.xml})
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    closed, replaced = {}, {}
    for name in names:
        if name in xml and (smaller := closed_up(xml[name][1])):
            replaced[xml[name][0]], closed[name] = smaller
            if len(closed[name].rows) * len(closed[name].columns) > _most_area(closed[name].cells):
                raise _scattered(path, f"the sheet '{name}'")
    if replaced:
        book = CalamineWorkbook.from_filelike(io.BytesIO(with_members(data, replaced)))
    return list(map(book.get_sheet_by_name, names)), closed


def _most_area(cells: int) -> int:
    return 100 * cells + 5 * SMALL_AREA


def _scattered(path: Path, sheet: str) -> PrepError:
    return PrepError(
        f"{path} has its cells scattered over {sheet}; copy the table into a new workbook, or save it as CSV."
    )


def _choose(path: Path, sheets: list[CalamineSheet], expected: Sequence[str]) -> CalamineSheet:
    def score(sheet: CalamineSheet) -> tuple[int, bool]:
        rows = [list(cells.values()) for _, cells in islice(_filled_rows(sheet, None), HEAD_ROWS)]
        names = [names_in(row, expected) for row in rows if len(row) > 1]
        asked, usual = max(names, default=(0, 0))
        return asked, asked > 0 or usual > 0

    scores = [score(sheet) for sheet in sheets]
    best = [sheet for sheet, own in zip(sheets, scores, strict=True) if own == max(scores)]
    if len(best) > 1:
        raise PrepError(
            f"{path} has several sheets that could be the table "
            f"({quoted((sheet.name for sheet in best), 10)}); save each one you need as its own file."
        )
    others = quoted(sheet.name for sheet in sheets if sheet is not best[0])
    log.info("%s: reading the sheet '%s', not %s.", path, best[0].name, others)
    return best[0]


def _filled_rows(sheet: CalamineSheet, closed: Closed | None) -> Iterator[tuple[int, dict[int, str]]]:
    """The cells that hold more than blanks, by row and column from 0."""
    first = (sheet.start or (0, 0))[1]
    for number, row in enumerate(sheet.iter_rows()):
        if row.count("") < len(row):
            texts = ((at, cell_text(cell)) for at, cell in enumerate(row, first) if cell != "")
            cells = {closed.columns[at] if closed else at: text for at, text in texts if text.strip(BLANKS)}
            if cells:
                yield closed.rows[number] if closed else number, cells
