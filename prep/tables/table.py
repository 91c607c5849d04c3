"""A table as text: the one form that every file format is read into.

No cell is ever given a type, so `007`, `1e3` and `NA` stay what they are. Each row remembers where
it stood in the file, so that a message can point at it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints
from prep.decoding import UNREAD, unreadable
from prep.errors import PrepError
from prep.tables.cells import quoted, trim, unescaped
from prep.vocabulary import fold

MAX_BYTES = 2_000_000_000  # Arrow's string columns count their bytes in 32 bits.
MAX_COLUMNS = 20_000


@dataclass(frozen=True)
class TextTable:
    """The rows of one file."""

    path: Path
    verbatim: pa.Table
    """String columns with distinct names, as the file has them: "" when blank, never null."""
    lines: Ints
    """For each row, its line, sheet row or record number, from 1."""
    unit: str = "line"
    """What `lines` counts."""
    has_unread: bool = False
    """Whether some bytes of the file could not be decoded."""
    row_names: pa.ChunkedArray | None = None
    """What messages call the rows, if these come from no one file."""

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def cells(self) -> pa.Table:
        """The same without the spaces around cells."""
        return pa.table(self.unchecked)

    @cached_property
    def unchecked(self) -> dict[str, pa.Array]:
        """The columns of `cells` by name, which may hold unread bytes: for guessing, not for use."""
        return dict(zip(self.names, map(trim, self.verbatim.columns), strict=True))

    @cached_property
    def names(self) -> list[str]:
        return list(self.verbatim.column_names)

    def find(self, spelling: str) -> str | None:
        """The real name of the column that a user spelt so, whatever the case and stray spaces."""
        if spelling in self.unchecked:
            return spelling
        found = [name for name in self.names if fold(name) == fold(spelling)]
        if len(found) > 1:
            raise PrepError(
                f"{self.path}: '{spelling}' could mean the columns {quoted(found)}; spell it exactly."
            )
        return found[0] if found else None

    def name(self, spelling: str) -> str:
        """As `find`, but a miss is an error that lists the real columns."""
        found = self.find(spelling)
        if found is None:
            if unread := next((name for name in self.names if UNREAD in name), None):
                raise unreadable(f"{self.path} has no column '{spelling}', and its header", unread)
            raise PrepError(f"{self.path} has no column '{spelling}'; choose from {quoted(self.names, 60)}.")
        return found

    def column(self, spelling: str) -> pa.Array:
        name = self.name(spelling)
        if error := self.unread_in(name):
            raise error
        return self.unchecked[name]

    def unread_in(self, name: str) -> PrepError | None:
        """The error that using this column would be, if its name or a cell could not be decoded."""
        if not self.has_unread:
            return None
        if UNREAD in name:
            return unreadable(f"The header of {self.path}", name)
        cells = self.unchecked[name]
        row = pc.index(pc.match_substring(cells, UNREAD), True).as_py()
        return unreadable(self.where(row), cells[row].as_py()) if row >= 0 else None

    def unescaped(self) -> "TextTable":
        """The table as it was before `prep split`, or another tool, made it safe for spreadsheets."""
        names = unescaped(pa.array(self.names, pa.string())).to_pylist()
        columns = list(map(unescaped, self.verbatim.columns))
        return replace(
            self, verbatim=pa.table(columns, names if len(set(names)) == len(names) else self.names)
        )

    def where(self, row: int | np.integer) -> str:
        """Such as `train.csv line 12`."""
        if self.row_names is not None:
            return str(self.row_names[row])
        return f"{self.path} {self.unit} {self.lines[row]}"
