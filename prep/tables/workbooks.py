"""Reads workbooks (xlsx, xlsb, xls and ods) with calamine."""

import io
import logging
import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from prep.errors import PrepError
from prep.tables.cells import BLANKS, cell_text, quoted
from prep.tables.grid import HEAD_ROWS, Grid, grid_of_rows
from prep.tables.workbook_xml import Places, edited
from prep.vocabulary import names_in

_NEAR_COLUMNS = 26

log = logging.getLogger(__name__)


def read_workbook(path: Path, data: bytes, expected: Sequence[str]) -> Grid:
    """The grid of the one visible sheet that holds the table."""
    try:
        data, places = edited(path, data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = [sheet for sheet in map(book.get_sheet_by_name, names) if sheet.height]
    # zipfile raises RuntimeError for a password, and for a compression that it does not know.
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise PrepError(
            f"{path} cannot be read as a workbook ({str(error) or 'it ends early'}); unpack it if it is a "
            "zip, or save it again as xlsx or CSV without a password."
        ) from error
    if not sheets:
        raise PrepError(f"{path} is empty; give a table with one row for each image.")
    try:
        sheet = sheets[0] if len(sheets) == 1 else _choose(path, sheets, expected)
        rows = dict(_filled_rows(sheet, places))
    except (OverflowError, ValueError) as error:
        raise PrepError(
            f"{path} has a date or a duration that is out of range ({error}); format that column as text or "
            "as numbers, or save the sheet as CSV."
        ) from error
    numbers = list(rows)
    # A cell merged down over several rows shows its value for each, but stores it in the first.
    for (top, left), (bottom, _) in _merged(sheet):
        if text := rows.get(top, {}).get(left, ""):
            for number in numbers[bisect_right(numbers, top) : bisect_right(numbers, bottom)]:
                rows[number][left] = text
    columns = sorted(set().union(*rows.values()))
    if columns and columns[-1] < 2 * len(columns) + _NEAR_COLUMNS:  # Unnamed ones are called by their places.
        columns = list(range(columns[-1] + 1))
    cells = ([row.get(column, "") for column in columns] for row in rows.values())
    return replace(grid_of_rows(path, cells, np.array(numbers, np.int64) + 1, "row"), widths=None)


def _merged(sheet: CalamineSheet) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    with suppress(CalamineError):  # for ods it does not know: it raises, or before 0.12 gives None
        return sheet.merged_cell_ranges or []
    return []


def _choose(path: Path, sheets: list[CalamineSheet], expected: Sequence[str]) -> CalamineSheet:
    def score(sheet: CalamineSheet) -> tuple[int, bool]:
        rows = [list(cells.values()) for _, cells in islice(_filled_rows(sheet, Places()), HEAD_ROWS)]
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


def _filled_rows(sheet: CalamineSheet, places: Places) -> Iterator[tuple[int, dict[int, str]]]:
    """The cells that hold more than blanks, by row and column from 0."""
    columns = places.columns[(sheet.start or (0, 0))[1] :]
    for number, row in zip(places.rows, sheet.iter_rows(), strict=False):
        if row.count("") < len(row):
            texts = ((at, cell_text(cell)) for at, cell in zip(columns, row, strict=False) if cell != "")
            if cells := {at: text for at, text in texts if text.strip(BLANKS)}:
                yield number, cells
