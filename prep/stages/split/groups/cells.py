"""When two cells say the same, though one has been through a spreadsheet, pandas or our own escaping."""

import pyarrow as pa
import pyarrow.compute as pc

from prep.tables.cells import replaced, unescaped


def plain_ids(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The form in which ids are compared, or null for a blank. An id in that form stays as it is.

    Taking two ids for one only constrains the split, while taking one for two is a leak. So `P_01` is `p1`,
    and `007` is `7`, as a spreadsheet saves it, and `7.0`, as pandas does.
    """
    plain = pc.utf8_trim_whitespace(pc.utf8_lower(pc.utf8_normalize(unescaped(cells), "NFKD")))
    plain = replaced(plain, "'", "'", "")  # as typed to keep the zeros
    plain = replaced(plain, "_", "_", " ")
    plain = replaced(plain, "-", r"([^- ])[- ]+", r"\1 ")  # a minus sign stays
    plain = replaced(plain, " ", r" +([^\d ]|$)", r"\1")
    plain = replaced(plain, " ", r"(^|[^\d ]) +|(\d ) +", r"\1\2")  # `1 23` is not `12 3`
    plain = replaced(plain, ".0", r"^(-?\d+)\.0+$", r"\1")
    plain = replaced(plain, ",0", r"^(-?\d+),00?$", r"\1")
    plain = replaced(plain, "0", r"(^\D*|[^\d.,])0+(\d)", r"\1\2")
    return pc.if_else(pc.equal(plain, ""), None, plain)
