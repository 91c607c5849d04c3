"""Every cell of a CSV file or a sheet, before anything is known of headers or titles."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, as_ints, whole
from prep.errors import PrepError
from prep.tables.cells import quoted, trim
from prep.tables.table import MAX_COLUMNS
from prep.wording import counted

HEAD_ROWS = 100
"""How far down the header is looked for, not counting empty rows."""
_BATCH_ROWS = 500  # Few enough to be gone before the garbage collector walks them.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Grid:
    """Columns of one length, short rows having been filled up with ""."""

    path: Path
    verbatim: list[pa.Array]
    lines: Ints
    unit: str
    widths: Ints | None = None
    """How many cells each line really had, where lines can differ."""

    @cached_property
    def columns(self) -> list[pa.Array]:
        return [trim(column) for column in self.verbatim]

    def row(self, index: int | np.integer) -> list[str]:
        return [column[index].as_py() for column in self.columns]

    def where(self, index: int | np.integer) -> str:
        return f"{self.path} {self.unit} {self.lines[index]}"

    def log_skipped(self, level: int, rows: Ints, what: str) -> None:
        if len(rows):
            shown = quoted(" ".join(filter(None, self.row(index))) for index in rows[:4])
            log.log(level, "%s: skipped %s %s: %s.", self.path, counted(len(rows), "row"), what, shown)


def grid_of_rows(path: Path, rows: Iterable[list[str]], lines: Ints, unit: str) -> Grid:
    """Turn rows of any lengths into columns, holding one batch as Python objects."""
    rows, kind = iter(rows), pa.large_list(pa.string())
    batches = iter(lambda: list(islice(rows, _BATCH_ROWS)), [])
    lists = whole(pa.chunked_array([pa.array(batch, kind) for batch in batches], kind))
    widths = as_ints(pc.list_value_length(lists))
    check_compact(path, widths, lines, unit)
    starts = lists.offsets.to_numpy()[:-1]
    places = (pa.array(starts + at, mask=widths <= at) for at in range(widths.max(initial=0)))
    return Grid(path, [lists.values.take(own).fill_null("") for own in places], lines, unit, widths)


def check_compact(path: Path, widths: Ints, lines: Ints, unit: str) -> None:
    """Filling up all rows to one runaway line would take rows times its cells, however small the file."""
    widest = int(widths.max(initial=0))
    if widest > MAX_COLUMNS or widest * len(widths) > 20 * widths.sum() + 1_000_000:
        raise PrepError(
            f"{path} {unit} {lines[widths.argmax()]} has {widest:,} cells, far more than the other rows or "
            f"the limit of {MAX_COLUMNS:,}; give a table with one row for each image."
        )
