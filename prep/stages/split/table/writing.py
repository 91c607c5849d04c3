"""Write a split label table.

A spreadsheet runs a CSV cell such as `=1+1` as a formula, so an apostrophe goes before it unless the user
asks for exact cells. Parquet needs none.
"""

import csv
import gzip
import io
import logging
import os
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from prep.columns import as_mask
from prep.format.files import replacing
from prep.text import FORMULA, NUMBER, without_formulas
from prep.wording import counted, some

log = logging.getLogger(__name__)


def write_table(table: pa.Table, out: Path, escape_formulas: bool) -> None:
    name = out.name.lower()
    out.parent.mkdir(parents=True, exist_ok=True)
    if name.endswith(".parquet"):
        # Arrow's own file, since one of its threads that holds a Python object can abort the exit.
        with replacing(out) as temporary, pa.OSFile(os.fsencode(temporary), "wb") as sink:
            pq.write_table(table, sink)
        return
    if escape_formulas:
        table = _without_formulas(table, out)
    with replacing(out) as temporary, temporary.open("wb") as file:
        # No name or time in the header, so that the same table gives the same bytes.
        stream = gzip.GzipFile("", "wb", 6, file, mtime=0) if name.endswith(".gz") else file
        with io.TextIOWrapper(stream, "utf-8", newline="") as text:
            separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
            writer = csv.writer(text, delimiter=separator, lineterminator="\n", quoting=_quoting(table))
            writer.writerow(table.column_names)
            for batch in table.to_batches(50_000):
                writer.writerows(zip(*(column.to_pylist() for column in batch.columns), strict=True))


def _quoting(table: pa.Table) -> Literal[0, 1]:
    """The csv module leaves a carriage return unquoted unless it is part of the line end."""
    texts = [column for column in table.columns if pa.types.is_string(column.type)]
    has_return = any(as_mask(pc.match_substring(column, "\r")).any() for column in texts)
    return csv.QUOTE_ALL if has_return else csv.QUOTE_MINIMAL


def _without_formulas(table: pa.Table, out: Path) -> pa.Table:
    columns, changed = [], []
    for name, cells in zip(table.column_names, table.columns, strict=True):
        safe = cells
        if not pa.types.is_integer(cells.type):  # the folds; all else is text
            is_number = pc.match_substring_regex(cells, NUMBER)
            safe = pc.if_else(is_number, cells, pc.replace_substring_regex(cells, FORMULA, r"\1'\2"))
        columns.append(safe)
        if without_formulas(name) != name or not safe.equals(cells):
            changed.append(name)
    if changed:
        log.warning(
            "%s has an apostrophe before the text that a spreadsheet would run as a formula, in %s (%s); for "
            "exact cells, write a .parquet file or give --no-escape-formulas.",
            out,
            counted(len(changed), "column"),
            some(changed),
        )
    return pa.table(columns, list(map(without_formulas, table.column_names)))
