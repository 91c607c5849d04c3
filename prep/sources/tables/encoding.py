"""Turns a text file's bytes into UTF-8 with `\\n` line ends."""

import codecs
import logging
import re
from pathlib import Path

from prep.errors import PrepError
from prep.sources.tables.table import quoted

log = logging.getLogger(__name__)

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # Before UTF-16, whose mark it starts with.
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")
_PADDING = re.compile(rb'(?<![\0\n])\0++(?=[,;|\t"\r\n])')  # As fixed-width exports leave after a cell.
# Almost any bytes decode as Windows-1252. These are the signs that the result would be nonsense.
_NOT_WESTERN = re.compile(
    rb"[\x81\x8d\x8f\x90\x9d]"  # Not assigned.
    rb"|[\x80-\xff]{4}"  # Words of Cyrillic, Greek or East Asian text.
    rb"|[a-z][\x82-\x84\x86-\x8c\x8e]|[A-Za-z][\x95\x98\x9f\xa1-\xa5][a-z]"  # Mac and DOS accents.
    rb"|[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]"  # UTF-8 in the same file.
)


def to_utf8(path: Path, data: bytes) -> bytes:
    if wide := _wide_encoding(data):
        try:
            data = data.decode(wide).encode()
        except UnicodeDecodeError as error:
            raise PrepError(
                f"{path} is damaged {wide.upper()} text ({error.reason}); save it again as UTF-8."
            ) from error
    if b"\0" in data and (_CONTROL.search(data) or b"\0" in (data := _PADDING.sub(b"", data))):
        raise PrepError(
            f"{path} holds binary data, not a table; give CSV, TSV, a spreadsheet, JSON or Parquet."
        )
    # \x1a is the end-of-file mark that DOS tools append.
    data = data.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a")
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        if not data.isascii():
            data.decode()
    except UnicodeDecodeError as error:
        return _from_windows(path, data, error.start)
    return data


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    head = data[:400]
    for zeros, other, encoding in ((1, 0, "utf-16-le"), (0, 1, "utf-16-be")):
        if head[zeros::2].count(0) > len(head) // 4 and not head[other::2].count(0):
            return encoding
    return None


def _from_windows(path: Path, data: bytes, position: int) -> bytes:
    sign = _NOT_WESTERN.search(data)
    number = data.count(b"\n", 0, position) + 1
    line = data[data.rfind(b"\n", 0, position) + 1 : position + 60].partition(b"\n")[0]
    shown = quoted([line.decode("cp1252", "replace")])
    if sign:
        raise PrepError(
            f"{path} line {number} is not UTF-8 ({shown}), and the file's encoding cannot be told "
            "for sure; save it as UTF-8 ('CSV UTF-8' in Excel)."
        )
    log.warning("%s is not UTF-8; read as Windows-1252, line %d is %s.", path, number, shown)
    return data.decode("cp1252").encode()
