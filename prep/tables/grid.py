"""Every cell of a CSV file or a sheet, before anything is known of headers or titles."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa

from prep.errors import PrepError
from prep.tables.arrays import Ints, flat
from prep.tables.table import MAX_COLUMNS, trim

HEAD_ROWS = 100
"""How far down the header is looked for, not counting empty rows."""
_BATCH_ROWS = 500  # Few enough to be gone before the garbage collector walks them.


@dataclass(frozen=True)
class Grid:
    """Columns of one length, short rows having been filled up with ""."""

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

    def where(self, path: Path, index: int | np.integer) -> str:
        return f"{path} {self.unit} {self.lines[index]}"


def grid_of_rows(path: Path, rows: Iterable[tuple[int, list[str]]], unit: str) -> Grid:
    """Turn numbered rows of any lengths into columns, holding one batch as Python objects."""
    rows = iter(rows)
    batches: list[list[pa.Array]] = []
    lines: list[int] = []
    widths: list[int] = []
    widest = total = 0
    while batch := list(islice(rows, _BATCH_ROWS)):
        lines += [line for line, _ in batch]
        widths += [len(cells) for _, cells in batch]
        columns = zip_longest(*(cells for _, cells in batch), fillvalue="")
        # Filling up to one runaway line would take rows times its cells, however small the file.
        widest, total = max(widest, *widths[-len(batch) :]), total + sum(widths[-len(batch) :])
        if widest > MAX_COLUMNS or widest * len(widths) > 20 * total + 1_000_000:
            raise PrepError(
                f"{path} {unit} {lines[widths.index(widest)]} has {widest:,} cells, far more than the other "
                f"rows or the limit of {MAX_COLUMNS:,}; give a table with one row for each image."
            )
        batches.append([pa.array(column, pa.string()) for column in columns])

    def whole(i: int) -> pa.Array:
        parts = [part[i] if i < len(part) else pa.repeat("", len(part[0])) for part in batches]
        return flat(pa.chunked_array(parts))

    verbatim = [whole(i) for i in range(widest)]
    return Grid(verbatim, np.array(lines, np.int64), unit, np.array(widths, np.int64))
