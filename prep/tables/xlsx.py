"""What calamine cannot be left to do with an xlsx file.

It reports a failed lookup (`#N/A`) and a formula that was never calculated as blank, which would pass for
"unlabelled". And it holds a sheet as one full rectangle, so a stray cell far away costs gigabytes.
"""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

NOT_CALCULATED = "#UNCALCULATED!"
_SUSPECT = re.compile(rb't="e"|<f[ >/]')
_CELL = re.compile(
    rb'<c(?=[^>]* r="(?P<column>[A-Z]+)(?P<row>\d+)")(?:[^>]* t="(?P<type>\w+)")?[^>]*(?<!/)>\s*'
    rb"(?P<formula><f\b[^>]*(?:/>|>[^<]*</f>))?\s*(?:<v\b[^>/]*>(?P<value>[^<]*)</v>)?"
)
# A cell that only has a format is an empty element.
_FILLED = re.compile(rb'(<(?:\w+:)?c\b[^>]*? r=")([A-Z]{1,3})(\d+)("[^>]*(?<!/)>)')
SMALL_AREA = 1_000_000


@dataclass(frozen=True)
class Closed:
    """The rows and columns (from 0) that remain of a sheet whose empty ones were closed up."""

    rows: list[int]
    columns: list[int]
    cells: int


def sheets_xml(workbook: bytes) -> dict[str, tuple[str, bytes]]:
    """The member and the XML of each sheet, by its name. Other kinds of workbook give none."""
    try:
        with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
            sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            targets = {link.get("Id"): link.get("Target", "") for link in links}
            found = {}
            for sheet in sheets:
                target = targets[{key.rpartition("}")[2]: value for key, value in sheet.items()}["id"]]
                member = target[1:] if target.startswith("/") else f"xl/{target}"
                found[sheet.get("name", "")] = member, archive.read(member)
            return found
    except (zipfile.BadZipFile, zlib.error, ElementTree.ParseError, KeyError):
        return {}


def closed_up(xml: bytes) -> tuple[bytes, Closed] | None:
    """A sheet without its empty rows and columns, if it would be large with them."""
    letters: set[bytes] = set()
    digits: set[bytes] = set()
    for cell in _FILLED.finditer(xml):
        letters.add(cell[2])
        digits.add(cell[3])
    rows, columns = sorted(int(row) - 1 for row in digits), sorted(map(_column, letters))
    if not rows or (rows[-1] + 1) * (columns[-1] + 1) <= max(SMALL_AREA, len(xml)):
        return None
    new_row = {row + 1: at for at, row in enumerate(rows, 1)}
    new_column = {name: _letters(at) for at, name in enumerate(sorted(letters, key=_column))}
    xml, cells = _FILLED.subn(
        lambda cell: b"%b%b%d%b" % (cell[1], new_column[cell[2]], new_row[int(cell[3])], cell[4]), xml
    )
    return xml, Closed(rows, columns, cells)


def with_members(workbook: bytes, replaced: dict[str, bytes]) -> bytes:
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(workbook)) as old, zipfile.ZipFile(result, "w") as new:
        for name in dict.fromkeys(old.namelist()):
            new.writestr(name, replaced.get(name) or old.read(name))
    return result.getvalue()


def broken_cells(xml: bytes) -> Iterator[tuple[int, int, str]]:
    """The row, column (both from 0) and error text of each cell that calamine would take for blank."""
    if not _SUSPECT.search(xml):
        return
    for cell in _CELL.finditer(xml):
        if cell["type"] == b"e" and cell["value"]:
            text = cell["value"].decode()
        elif cell["formula"] and not cell["value"] and cell["type"] not in (b"str", b"inlineStr"):
            text = NOT_CALCULATED
        else:
            continue
        yield int(cell["row"]) - 1, _column(cell["column"]), text


def _column(letters: bytes) -> int:
    return int(sum((letter - ord("A") + 1) * 26**i for i, letter in enumerate(reversed(letters)))) - 1


def _letters(column: int) -> bytes:
    return (_letters(column // 26 - 1) if column >= 26 else b"") + bytes([ord("A") + column % 26])
