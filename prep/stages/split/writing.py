"""Write a split label table.

Programs read it back and join it by its cells, so those stay as they were, even where a spreadsheet would
take one for a formula. That earns a warning, and `--escape-formulas` writes the copy to open in one.
"""

import csv
import gzip
import io
import logging
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from prep.format.files import replacing
from prep.stages.split.arrays import as_mask
from prep.text import FORMULA, NUMBER, without_formulas
from prep.wording import counted, some

log = logging.getLogger(__name__)


def write_table(table: pa.Table, out: Path, escape_formulas: bool) -> None:
    name = out.name.lower()
    if not name.endswith(".parquet"):
        escaped = _without_formulas(table)
        if escape_formulas:
            table = escaped
        else:
            _warn_of_formulas(table, escaped, out)
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as temporary, temporary.open("wb") as file:
        if name.endswith(".parquet"):
            pq.write_table(table, file)
            return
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


def _without_formulas(table: pa.Table) -> pa.Table:
    def escaped(cells: pa.ChunkedArray) -> pa.ChunkedArray:
        if pa.types.is_integer(cells.type):  # the folds; all else is text
            return cells
        is_number = pc.match_substring_regex(cells, NUMBER)
        return pc.if_else(is_number, cells, pc.replace_substring_regex(cells, FORMULA, r"\1'\2"))

    return pa.table(list(map(escaped, table.columns)), list(map(without_formulas, table.column_names)))


def _warn_of_formulas(table: pa.Table, escaped: pa.Table, out: Path) -> None:
    examples = [name for name in table.column_names if without_formulas(name) != name]
    count = len(examples)
    for before, after in zip(table.columns, escaped.columns, strict=True):
        if not before.equals(after):
            cells = before.filter(pc.not_equal(before, after))
            count += len(cells)
            examples += [cell[:40] for cell in cells[:4].to_pylist()]
    if count:
        log.warning(
            "%s has %s that a spreadsheet would run as a formula (%s); to open it in one, write it with "
            "--escape-formulas.",
            out,
            counted(count, "cell"),
            some(examples),
        )
