"""Opens a table of any format. The content decides which, since extensions often lie."""

import gzip
import re
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from prep.decoding import UNREAD, codec, decode
from prep.errors import PrepError
from prep.tables.delimited import read_delimited
from prep.tables.grid import Grid
from prep.tables.header import table_in
from prep.tables.json_rows import read_json
from prep.tables.parquet import read_parquet
from prep.tables.table import MAX_BYTES, TextTable
from prep.tables.workbooks import read_workbook

_BLOCK = 1 << 24
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_START = re.compile(rb"\s*(\{\s*[\"'}/]|\[\s*[\[{\"\]/])")
_LEADING_COMMENTS = re.compile(rb"(?:\s*+(?://|#)[^\n]*+\n)*+")
_MARKUP = re.compile(rb"\s*<(\?xml|!doctype|html|table)\b", re.IGNORECASE)
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")
_PADDING = re.compile(rb'(?<![\0\n])\0++(?=[,;|\t"\r\n])')  # As fixed-width exports leave after a cell.
_FENCE = re.compile(rb"\s*```\w*(?=\n)")


def read_table(
    path: Path,
    *,
    expected: Sequence[str] = (),
    headed: bool = True,
    encoding: str | None = None,
    all_used: bool = True,
    may_be_empty: bool = False,
) -> TextTable:
    """Read a table with every cell as text.

    `expected` names columns that the user asked for. They help to find the separator, the sheet and
    the header; it is no error here if they are missing. A file that plainly has no header is read
    without one, and `headed=False` says so of a file where it is not plain.

    Text that is not in `encoding` is an error: at once if the columns are `all_used`, and otherwise
    when `TextTable.column` is asked for one that holds some. So is a header with no rows, unless the
    table `may_be_empty`.
    """
    codec(encoding)
    data = _load(path)
    has_unread = False
    found: TextTable | Grid
    if data.startswith(b"PAR1"):
        found = read_parquet(path, data)
    elif data.startswith(_WORKBOOK_MARKS):
        found = read_workbook(path, data, expected)
    else:
        data = _unfenced(_plain_lines(path, decode(data, encoding).encode()))
        found, has_unread = _read_text(path, data, expected), UNREAD.encode() in data
    del data
    table = table_in(found, expected, headed=headed) if isinstance(found, Grid) else found
    table = replace(table, has_unread=has_unread)
    if not (len(table) or may_be_empty) or not table.names:
        raise PrepError(f"{path} has no rows; give a table with one row for each image.")
    for name in table.names if all_used and has_unread else ():
        table.column(name)
    return table


def _plain_lines(path: Path, data: bytes) -> bytes:
    """UTF-8 with `\\n` line ends, less padding and the end-of-file mark of DOS tools."""
    if b"\0" in data and (_CONTROL.search(data) or b"\0" in (data := _PADDING.sub(b"", data))):
        raise PrepError(
            f"{path} holds binary data, not a table; give CSV, TSV, a spreadsheet, JSON or Parquet, or "
            "--encoding utf-16 if it is such text."
        )
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data.removesuffix(b"\x1a")


def _read_text(path: Path, data: bytes, expected: Sequence[str]) -> TextTable | Grid:
    if _MARKUP.match(data):  # Web tools often call such a file .xls.
        raise PrepError(
            f"{path} is HTML or XML, which is not read; open it in a spreadsheet and save it as CSV."
        )
    start = comments.end() if (comments := _LEADING_COMMENTS.match(data)) else 0
    if not _JSON_START.match(data, start):
        return read_delimited(path, data, expected)
    text = "\n" * data.count(b"\n", 0, start) + data[start:].decode()
    try:
        return read_json(path, text)
    except UnicodeEncodeError as error:
        raise PrepError(
            f"{path} holds {error.object[:80]!a}, in which a \\u escape is half a character; mend that text."
        ) from error


def _unfenced(data: bytes) -> bytes:
    """Text without the Markdown fence that it was copied in, its lines keeping their numbers."""
    fence = _FENCE.match(data)
    return fence[0].partition(b"`")[0] + data[fence.end() :].rstrip().removesuffix(b"```") if fence else data


def _load(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            blocks: list[bytes] = []
            size = path.stat().st_size
            while size <= MAX_BYTES and (block := stream.read(_BLOCK)):
                blocks.append(block)
                size = max(size, sum(map(len, blocks)))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise PrepError(f"{path} is a damaged gzip file ({error}); fetch it again.") from error
    except OSError as error:
        raise PrepError(f"{path} cannot be read ({error.strerror}); check the path.") from error
    if size > MAX_BYTES:
        raise PrepError(f"{path} holds over {MAX_BYTES / 1e9:g} GB, the limit; cut it into several tables.")
    return b"".join(blocks)
