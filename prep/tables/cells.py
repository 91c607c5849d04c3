"""Cells as text: how a typed value is spelt, and the usual steps on a column of text."""

import datetime
import json
import math
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask, as_mask, whole
from prep.decoding import spelt
from prep.text import FORMULA
from prep.wording import some

# Spaces of every width, and the invisible marks that come along when text is pasted.
BLANKS = "\0 \t\r\n\v\f\xa0\u2002\u2003\u2007\u2009\u200b\u200e\u200f\u202f\u2060\u3000\ufeff"
_ESCAPED = FORMULA.replace(")(", ")'+(", 1)


def cell_text(value: object) -> str:
    """A value as a CSV file would hold it."""
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case float() if math.isnan(value):
            return ""
        # Sheets and pandas keep whole numbers as floats. From 10^15 on, digits may have been lost,
        # so the exponent is left to show it.
        case float() if value.is_integer():
            return str(int(value)) if abs(value) < 1e15 else f"{value:.14E}"
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat()
        case list() | dict():
            return json.dumps(value, ensure_ascii=False, default=str)
        case _:
            return str(value)


def unchunked(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """As `whole`, which would copy even a single chunk."""
    return (
        column.chunk(0) if isinstance(column, pa.ChunkedArray) and column.num_chunks == 1 else whole(column)
    )


def unescaped(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Without the apostrophes that keep a spreadsheet from running text as a formula."""
    return replaced(unchunked(cells), "'", _ESCAPED, r"\1\2")


def replaced(cells: pa.Array, sign: str, pattern: str, replacement: str) -> pa.Array:
    """Replace a pattern whose every match holds `sign`, which is far quicker to look for."""
    if not pc.any(pc.match_substring(cells, sign)).as_py():
        return cells
    return pc.replace_substring_regex(cells, pattern, replacement)


def filled(column: pa.Array | pa.ChunkedArray) -> Mask:
    return as_mask(pc.not_equal(column, ""))


def matches(column: pa.Array | pa.ChunkedArray, pattern: str) -> Mask:
    return as_mask(pc.match_substring_regex(column, pattern))


def trim(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    cells = unchunked(column)
    trimmed = pc.utf8_trim(cells, BLANKS)
    return cells if trimmed.equals(cells) else trimmed  # A clean column is held once.


def quoted(cells: Iterable[object], most: int = 3) -> str:
    """The first few cells for a message, in quotes since they may hold commas, and cut if long."""
    texts = map(spelt, map(str, cells))
    return some((f"'{t}'" if len(t) <= 120 else f"'{t[:60]}...{t[-50:]}'" for t in texts), most)
