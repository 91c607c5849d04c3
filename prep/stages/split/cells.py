"""When two cells say the same, though one has been through a spreadsheet, pandas or our own escaping."""

import pyarrow as pa
import pyarrow.compute as pc

from prep.stages.split.arrays import as_mask, whole
from prep.text import FORMULA

_ESCAPED = FORMULA.replace(")(", ")'+(", 1)


def unescaped(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Without the apostrophes that keep a spreadsheet from running text as a formula."""
    return _replaced(whole(cells), "'", _ESCAPED, r"\1\2")


def plain_ids(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The form in which ids are compared, or null for a blank. An id in that form stays as it is.

    Taking two ids for one only constrains the split, while taking one for two is a leak. So `P 01` is `p1`,
    and `007` is `7`, as a spreadsheet saves it, and `7.0`, as pandas does.
    """
    plain = pc.utf8_trim_whitespace(pc.utf8_lower(pc.utf8_normalize(unescaped(cells), "NFKD")))
    plain = _replaced(plain, " ", r"(\d ) *(\d)| +", r"\1\2")  # `1 23` is not `12 3`
    plain = _replaced(plain, ".0", r"^(-?\d+)\.0+$", r"\1")
    plain = _replaced(plain, "0", r"^(\D*)0+(\d+)$", r"\1\2")
    return pc.if_else(pc.equal(plain, ""), None, plain)


def _replaced(cells: pa.Array, sign: str, pattern: str, replacement: str) -> pa.Array:
    """Replace a pattern whose every match holds `sign`, which is far quicker to look for."""
    if not as_mask(pc.match_substring(cells, sign)).any():
        return cells
    return pc.replace_substring_regex(cells, pattern, replacement)
