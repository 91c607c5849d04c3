"""What calamine cannot be left to do with an ods file: it fills in the empty area before a stray cell."""

import io
import re
import zipfile
import zlib
from typing import NamedTuple

MEMBER = "content.xml"

_ROW = re.compile(rb"(<table:table-row\b[^>]*(?<!/)>)(.*?)(?=</table:table-row>|\Z)", re.DOTALL)
_CELL = re.compile(rb"<table:(?:covered-)?table-cell\b[^>]*>")
_ROWS_REPEATED = re.compile(rb'(?<=number-rows-repeated=")\d{1,10}')
_COLUMNS_REPEATED = re.compile(rb'(?<=number-columns-repeated=")\d{1,10}')
_VALUE = b"office:value-type="
_MOST_EMPTY_ROWS = 100


class Content(NamedTuple):
    xml: bytes
    area: int
    """The rows times the columns of the largest sheet, up to its last value."""
    cells: int
    """The values that are written out."""


def closed_up(workbook: bytes) -> Content | None:
    """The content with its long runs of empty rows cut short. Other kinds of workbook give none."""
    try:
        with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
            xml = archive.read(MEMBER)
    except (zipfile.BadZipFile, zlib.error, KeyError):
        return None
    xml = _ROW.sub(_shortened, xml)
    return Content(xml, max(map(_area, xml.split(b"</table:table>"))), xml.count(_VALUE))


def _shortened(row: re.Match[bytes]) -> bytes:
    if _VALUE in row[2]:
        return row[0]
    return _ROWS_REPEATED.sub(lambda count: b"%d" % min(int(count[0]), _MOST_EMPTY_ROWS), row[1]) + row[2]


def _area(sheet: bytes) -> int:
    rows = height = width = 0
    for start, cells in _ROW.findall(sheet):
        rows += _repeats(_ROWS_REPEATED, start)
        columns = 0
        for cell in _CELL.findall(cells):
            columns += _repeats(_COLUMNS_REPEATED, cell)
            if _VALUE in cell:
                height, width = rows, max(width, columns)
    return height * width


def _repeats(attribute: re.Pattern[bytes], tag: bytes) -> int:
    return int(found[0]) if (found := attribute.search(tag)) else 1
