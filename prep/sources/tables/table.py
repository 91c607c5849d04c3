"""A table as text: the one form that every file format is read into.

No cell is ever given a type, so `007`, `1e3` and `NA` stay what they are. Each row remembers where
it stood in the file, so that a message can point at it.
"""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from prep.errors import PrepError
from prep.sources.tables.arrays import Ints, flat, some
from prep.sources.tables.vocabulary import fold

# Spaces of every width, and the invisible marks that come along when text is pasted.
BLANKS = " \t\r\n\v\f\xa0\u2002\u2003\u2007\u2009\u200b\u200e\u200f\u202f\u2060\u3000\ufeff"


@dataclass(frozen=True)
class TextTable:
    """The rows of one file."""

    path: Path
    cells: pa.Table
    """String columns with distinct names. Cells are trimmed, and "" when blank, never null."""
    lines: Ints
    """For each row, its line, sheet row or record number, from 1."""
    unit: str = "line"
    """What `lines` counts."""

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def names(self) -> list[str]:
        return list(self.cells.column_names)

    def find(self, spelling: str) -> str | None:
        """The real name of the column that a user spelt so, whatever the case and stray spaces."""
        if spelling in self.names:
            return spelling
        found = [name for name in self.names if fold(name) == fold(spelling)]
        if len(found) > 1:
            raise PrepError(
                f"{self.path}: '{spelling}' could mean the columns {some(found)}; spell it exactly."
            )
        return found[0] if found else None

    def name(self, spelling: str) -> str:
        """As `find`, but a miss is an error that lists the real columns."""
        found = self.find(spelling)
        if found is None:
            raise PrepError(f"{self.path} has no column '{spelling}'; choose from {some(self.names, 60)}.")
        return found

    def column(self, spelling: str) -> pa.Array:
        return flat(self.cells[self.name(spelling)])

    def where(self, row: int) -> str:
        """Such as `train.csv line 12`."""
        return f"{self.path} {self.unit} {self.lines[row]}"


def trim(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return flat(pc.utf8_trim(pc.fill_null(column, ""), BLANKS))
