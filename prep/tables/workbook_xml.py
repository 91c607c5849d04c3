"""Edits a workbook's XML where calamine would misread it or run out of memory.

calamine takes a failed lookup (`#N/A`) and a formula that was never calculated for blanks, which would pass
for "unlabelled". And it holds a sheet as one full rectangle, so a stray cell far away costs gigabytes.
openpyxl has neither fault when it streams, but then gives no merged cells, and takes four times as long.
"""

import io
import re
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from prep.errors import PrepError

_SMALL_AREA = 1_000_000

_XLSX_SHEET = re.compile(r"xl/.*sheet.*\.xml", re.IGNORECASE)
_SUSPECT = re.compile(rb't="e"|[<:]f[ >/]')
_FAILED = re.compile(rb'(<(?:\w+:)?c\b[^>]* t=)"e"')
_NOT_CALCULATED = re.compile(
    rb'(<(?:\w+:)?c\b)(?![^>]* t="(?:str|inlineStr)")(?:[^>]*( r="\w+"))?[^>]*(?<!/)>\s*'
    rb"<(?:\w+:)?f\b[^>]*(?:/>|>[^<]*</[^>]*>)\s*(?:<(?:\w+:)?v\b[^>]*(?:/>|></[^>]*>)\s*)?(?=</(?:\w+:)?c>)"
)
# A cell that only has a format is an empty element.
_FILLED = re.compile(rb'(<(?:\w+:)?c\b[^>]*? r=")([A-Z]{1,3})(\d+)("[^>]*(?<!/)>)')

_ODS_SHEETS = "content.xml"
_ODS_ROW = re.compile(rb"(<table:table-row\b[^>]*(?<!/)>)(.*?)(?=</table:table-row>|\Z)", re.DOTALL)
_ODS_CELL = re.compile(rb"<table:(?:covered-)?table-cell\b[^>]*>")
_ODS_REPEATS = re.compile(rb'(?:(?<=rows-repeated=")|(?<=columns-repeated="))\d{1,10}')
_ODS_VALUE = b"office:value-type="
_MOST_EMPTY_ROWS = 100


class Places(NamedTuple):
    """Where each row and column stood, from 0, before the empty ones were closed up."""

    rows: Sequence[int] = range(sys.maxsize)
    columns: Sequence[int] = range(sys.maxsize)


def edited(path: Path, workbook: bytes) -> tuple[bytes, Places]:
    """The workbook as calamine can be given it. Only xlsx and ods are made of XML."""
    if not workbook.startswith(b"PK"):
        return workbook, Places()
    with zipfile.ZipFile(io.BytesIO(workbook)) as old:
        names = dict.fromkeys(old.namelist())
        found = {name: old.read(name) for name in filter(_XLSX_SHEET.fullmatch, names)}
        sheets, places = _closed_up(path, {name: _errors_as_text(xml) for name, xml in found.items()})
        if _ODS_SHEETS in names:
            sheets[_ODS_SHEETS] = _ods_closed_up(path, old.read(_ODS_SHEETS))
        if sheets == found:
            return workbook, places
        result = io.BytesIO()
        with zipfile.ZipFile(result, "w") as new:
            for name in names:
                new.writestr(name, sheets.get(name) or old.read(name))
    return result.getvalue(), places


def _errors_as_text(xml: bytes) -> bytes:
    if not _SUSPECT.search(xml):
        return xml
    return _FAILED.sub(rb'\1"str"', _NOT_CALCULATED.sub(rb'\1\2 t="str"><v>#UNCALCULATED!</v>', xml))


def _closed_up(path: Path, sheets: dict[str, bytes]) -> tuple[dict[str, bytes], Places]:
    """The sheets without the rows and columns that are empty in all, if they would be large with them."""
    letters: set[bytes] = set()
    digits: set[bytes] = set()
    cells = 0
    for xml in sheets.values():
        for cell in _FILLED.finditer(xml):
            letters.add(cell[2])
            digits.add(cell[3])
            cells += 1
    rows, columns = sorted({int(row) - 1 for row in digits}), sorted(map(_column, letters))
    if not rows or (rows[-1] + 1) * (columns[-1] + 1) <= max(_SMALL_AREA, *map(len, sheets.values())):
        return sheets, Places()
    _check_not_scattered(path, len(rows) * len(columns), cells)
    new_row = {row + 1: at for at, row in enumerate(rows, 1)}
    new_column = {_letters(column): _letters(at) for at, column in enumerate(columns)}

    def moved(cell: re.Match[bytes]) -> bytes:
        return b"%b%b%d%b" % (cell[1], new_column[cell[2]], new_row[int(cell[3])], cell[4])

    return {name: _FILLED.sub(moved, xml) for name, xml in sheets.items()}, Places(rows, columns)


def _column(letters: bytes) -> int:
    return int(sum((letter - ord("A") + 1) * 26**i for i, letter in enumerate(reversed(letters)))) - 1


def _letters(column: int) -> bytes:
    return (_letters(column // 26 - 1) if column >= 26 else b"") + bytes([ord("A") + column % 26])


def _ods_closed_up(path: Path, xml: bytes) -> bytes:
    """The sheets with their long runs of empty rows cut short."""

    def shortened(row: re.Match[bytes]) -> bytes:
        if _ODS_VALUE in row[2] or _repeats(row[1]) <= _MOST_EMPTY_ROWS:
            return row[0]
        return _ODS_REPEATS.sub(b"%d" % _MOST_EMPTY_ROWS, row[1]) + row[2]

    xml = _ODS_ROW.sub(shortened, xml)
    _check_not_scattered(path, max(map(_ods_area, xml.split(b"</table:table>"))), xml.count(_ODS_VALUE))
    return xml


def _ods_area(sheet: bytes) -> int:
    """The rows times the columns, up to the last value."""
    rows = height = width = 0
    for start, cells in _ODS_ROW.findall(sheet):
        rows += _repeats(start)
        columns = 0
        for cell in _ODS_CELL.findall(cells):
            columns += _repeats(cell)
            if _ODS_VALUE in cell:
                height, width = rows, max(width, columns)
    return height * width


def _repeats(tag: bytes) -> int:
    return int(found[0]) if b"-repeated" in tag and (found := _ODS_REPEATS.search(tag)) else 1


def _check_not_scattered(path: Path, area: int, cells: int) -> None:
    if area > 100 * cells + 5 * _SMALL_AREA:
        raise PrepError(
            f"{path} has its cells scattered over a sheet; copy the table into a new workbook, or save it "
            "as CSV."
        )
