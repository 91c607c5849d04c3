"""Opens a table of any format. The content decides which, since extensions often lie."""

import gzip
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

from prep.errors import PrepError
from prep.sources.tables.delimited import read_delimited
from prep.sources.tables.encoding import to_utf8
from prep.sources.tables.grid import table_in
from prep.sources.tables.records import read_json, read_parquet
from prep.sources.tables.sheets import read_sheet
from prep.sources.tables.table import TextTable

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_START = re.compile(rb"\s*(\{\s*[\"'}/]|\[\s*[\[{\"\]/])")


def read_table(path: Path, *, expected: Sequence[str] = (), headed: bool = True) -> TextTable:
    """Read a table with every cell as text.

    `expected` names columns that the user asked for. They help to find the separator, the sheet and
    the header; it is no error here if they are missing. A file that plainly has no header is read
    without one, and `headed=False` says so of a file where it is not plain.
    """
    data = _load(path)
    if data.startswith(b"PAR1"):
        table = read_parquet(path, data)
    elif data.startswith(_WORKBOOK_MARKS):
        table = table_in(path, read_sheet(path, data, expected), expected, headed=headed)
    elif _JSON_START.match(data := to_utf8(path, data)):
        table = read_json(path, data.decode(), expected, headed=headed)
    else:
        table = table_in(path, read_delimited(path, data, expected), expected, headed=headed)
    if not len(table) or not table.names:
        raise PrepError(f"{path} has no rows; give a table with one row for each image.")
    return table


def _load(path: Path) -> bytes:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise PrepError(f"{path} cannot be read ({error.strerror}); check the path.") from error
    try:
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError, zlib.error) as error:
        raise PrepError(f"{path} is a damaged gzip file ({error}); fetch it again.") from error
