"""The rows of resize's table, by number. Their text stays on disk, since it would outweigh all else."""

import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prep.columns import Ints, Mask, as_mask, whole
from prep.workspace import Workspace


@dataclass(frozen=True)
class Rows:
    workspace: Workspace

    def __len__(self) -> int:
        return self.workspace.shape(self.workspace.resized())[0]

    @property
    def names(self) -> Sequence[str]:
        return self.workspace.shape(self.workspace.resized())[1].names  # type: ignore[no-any-return]

    def pieces(self, columns: Sequence[str]) -> Iterator[tuple[slice, pa.Table]]:
        """A few rows at a time, with their numbers."""
        start = 0
        for piece in self.workspace.batches(self.workspace.resized(), columns):
            yield slice(start, start := start + len(piece)), piece

    def computed(self, columns: Sequence[str], value: Callable[[pa.Table], NDArray[Any]]) -> NDArray[Any]:
        """A value for each row."""
        return np.concatenate([value(piece) for _, piece in self.pieces(columns)])

    def equal(self, column: str, value: str) -> Mask:
        return self.computed([column], lambda piece: as_mask(pc.equal(piece[0], value)))

    def where(self, columns: Sequence[str], chosen: Mask) -> pa.Table:
        return pa.concat_tables(piece.filter(chosen[rows]) for rows, piece in self.pieces(columns))

    def take(self, columns: Sequence[str], rows: Ints) -> pa.Table:
        """For rows in rising order."""
        chosen = np.zeros(len(self), bool)
        chosen[rows] = True
        return self.where(columns, chosen)


@dataclass(frozen=True)
class Texts:
    """One column of the rows of some workspaces, laid end to end, to be looked up in any order."""

    tables: Sequence[Rows]
    column: str

    def take(self, rows: Ints) -> pa.Array:
        """Null for -1."""
        if not (rows >= 0).any():
            return pa.nulls(len(rows), pa.string())
        offsets, content = self._spilled
        # Mapped anew each time, so that the pages that were read do not add up.
        buffers = (pa.py_buffer(offsets), pa.py_buffer(np.memmap(content, np.uint8, "r")))
        texts = pa.LargeStringArray.from_buffers(len(offsets) - 1, *buffers)
        return texts.take(pa.array(rows, mask=rows < 0)).cast(pa.string())

    @cached_property
    def _spilled(self) -> tuple[Ints, Any]:
        pieces = (piece[0] for table in self.tables for _, piece in table.pieces([self.column]))
        offsets, content = _spill(pieces, self.tables[0].workspace.folder("cache"))
        weakref.finalize(self, content.close)
        return offsets, content


def sortable(column: pa.ChunkedArray) -> NDArray[np.bytes_]:
    """Digests or keys, as an array that NumPy can sort. Nulls are empty."""
    if not pa.types.is_fixed_size_binary(column.type):
        width = pc.max(pc.binary_length(column)).as_py() or 1
        column = pc.ascii_rpad(column, width, "\0").cast(pa.binary(width))
    width = column.type.byte_width
    values = whole(column.fill_null(bytes(width)))
    return np.frombuffer(values.buffers()[1] or b"", f"S{width}", len(values), values.offset * width)


def _spill(pieces: Iterable[pa.ChunkedArray], folder: Path) -> tuple[Ints, Any]:
    """Write the texts back to back into a file that has no name, and so cannot be left behind."""
    content, ends = tempfile.TemporaryFile(dir=folder), [np.zeros(1, np.int64)]  # noqa: SIM115
    for piece in filter(len, pieces):
        texts = whole(piece.cast(pa.large_string()))
        offsets = np.frombuffer(texts.buffers()[1], np.int64)[texts.offset : texts.offset + len(texts) + 1]
        ends.append(offsets[1:] - offsets[0] + content.tell())
        content.write(texts.buffers()[2][offsets[0] : offsets[-1]])
    content.flush()
    return np.concatenate(ends), content
