"""Finds the xlsx cells that calamine reports as blank although they are not.

A failed lookup (`#N/A`) and a formula that was never calculated would otherwise pass for "unlabelled".
"""

import io
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

NOT_CALCULATED = "#UNCALCULATED!"
_SUSPECT = re.compile(rb't="e"|<f[ >/]')
_CELL = re.compile(
    rb'<c(?=[^>]* r="(?P<column>[A-Z]+)(?P<row>\d+)")(?:[^>]* t="(?P<type>\w+)")?[^>]*(?<!/)>\s*'
    rb"(?P<formula><f\b[^>]*(?:/>|>[^<]*</f>))?\s*(?:<v\b[^>/]*>(?P<value>[^<]*)</v>)?"
)


def broken_cells(workbook: bytes, sheet_name: str) -> Iterator[tuple[int, int, str]]:
    """The row, column (both from 0) and error text of each. Other kinds of workbook give none."""
    xml = _sheet_xml(workbook, sheet_name)
    if not _SUSPECT.search(xml):
        return
    for cell in _CELL.finditer(xml):
        if cell["type"] == b"e" and cell["value"]:
            text = cell["value"].decode()
        elif cell["formula"] and not cell["value"] and cell["type"] not in (b"str", b"inlineStr"):
            text = NOT_CALCULATED
        else:
            continue
        column = sum((letter - ord("A") + 1) * 26**i for i, letter in enumerate(reversed(cell["column"])))
        yield int(cell["row"]) - 1, column - 1, text


def _sheet_xml(workbook: bytes, sheet_name: str) -> bytes:
    try:
        with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
            sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            sheet = {sheet.get("name"): sheet for sheet in sheets}[sheet_name]
            link_id = {key.rpartition("}")[2]: value for key, value in sheet.items()}["id"]
            target = {link.get("Id"): link.get("Target", "") for link in links}[link_id]
            return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    except (zipfile.BadZipFile, KeyError):
        return b""
