"""Reads workbooks (xlsx, xlsb, xls and ods) with calamine."""

import io
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from prep.errors import PrepError
from prep.sources.tables.cells import cell_text
from prep.sources.tables.formulas import broken_cells
from prep.sources.tables.grid import HEAD_ROWS, Grid, grid_of_rows
from prep.sources.tables.table import quoted
from prep.sources.tables.vocabulary import names_in

log = logging.getLogger(__name__)


def read_sheet(path: Path, data: bytes, expected: Sequence[str]) -> Grid:
    """The grid of the one visible sheet that holds the table."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [
            book.get_sheet_by_name(sheet.name)
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        ]
    except CalamineError as error:
        raise PrepError(
            f"{path} cannot be read as a workbook ({error}); unpack it if it is a zip, or save it "
            "again as xlsx or CSV without a password."
        ) from error
    sheets = [sheet for sheet in sheets if sheet.height]
    if not sheets:
        raise PrepError(f"{path} is empty; give a table with one row for each image.")
    sheet = sheets[0] if len(sheets) == 1 else _choose(path, sheets, expected)
    grid = grid_of_rows(path, enumerate(_rows(sheet, data), 1), "row")
    return replace(grid, widths=None)


def _choose(path: Path, sheets: list[CalamineSheet], expected: Sequence[str]) -> CalamineSheet:
    def score(sheet: CalamineSheet) -> tuple[int, bool]:
        head = sheet.to_python(nrows=HEAD_ROWS)
        rows = [[cell_text(cell) for cell in row if cell != ""] for row in head]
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


def _rows(sheet: CalamineSheet, data: bytes) -> list[list[str]]:
    rows = [[cell_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    for top, left, text in broken_cells(data, sheet.name):
        if top < len(rows):
            rows[top] += [""] * (left + 1 - len(rows[top]))
            rows[top][left] = text
    # A cell merged down over several rows shows its value for each, but stores it in the first.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        if top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = [rows[top][left]]
    return rows
