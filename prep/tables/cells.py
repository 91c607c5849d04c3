"""The text that a cell stands for: a typed value as a CSV file would hold it, and escaped text as it was."""

import datetime
import json
import math

import pyarrow as pa
import pyarrow.compute as pc

from prep.tables.arrays import flat
from prep.text import FORMULA

_ESCAPED = FORMULA.replace(")(", ")'+(", 1)


def cell_text(value: object) -> str:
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


def unescaped(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Without the apostrophes that keep a spreadsheet from running text as a formula."""
    return replaced(flat(cells), "'", _ESCAPED, r"\1\2")


def replaced(cells: pa.Array, sign: str, pattern: str, replacement: str) -> pa.Array:
    """Replace a pattern whose every match holds `sign`, which is far quicker to look for."""
    if not pc.any(pc.match_substring(cells, sign)).as_py():
        return cells
    return pc.replace_substring_regex(cells, pattern, replacement)
