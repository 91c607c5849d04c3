"""Names that come back in a table after `prep list` or the report has made them safe to show."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import whole
from prep.errors import PrepError
from prep.tables.cells import matches, quoted, unescaped
from prep.tables.table import TextTable
from prep.text import FORMULA, harmless, without_formulas

Known = Callable[[], Iterable[pa.ChunkedArray]]
"""Gives the real names, which are seldom needed."""

_IS_ALTERED = rf"{FORMULA}|\pC|\p{{Zl}}|\p{{Zp}}|^\pZ|\pZ$"


def names_meant(table: TextTable, column: str, known: Known) -> list[str]:
    """A column's cells as the names that they stand for.

    A name may have an apostrophe before what looks like a formula, its control characters spelt out, or
    spaces at an end, which other cells lose.
    """
    trimmed, written = table.column(column), whole(table.verbatim[table.name(column)])
    if written.equals(trimmed) and not matches(trimmed, r"['\\]").any():
        return list(trimmed.to_pylist())
    meanings = defaultdict[str, set[str]](set)
    for names in known():
        for name in names.filter(matches(names, _IS_ALTERED)).to_pylist():
            meanings[without_formulas(harmless(name))].add(name)
        for name in names.filter(pc.is_in(names, pa.concat_arrays([written, trimmed]))).to_pylist():
            meanings[name].add(name)
    meant = []
    forms = (form.to_pylist() for form in (written, trimmed, unescaped(trimmed)))
    for row, (as_written, as_trimmed, plain) in enumerate(zip(*forms, strict=True)):
        name, *others = sorted(meanings.get(as_written) or meanings.get(as_trimmed) or [plain])
        if others:
            raise PrepError(f"{table.where(row)} could mean {quoted([name, *others])}; rename one of them.")
        meant.append(name)
    return meant
