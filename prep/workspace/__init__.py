"""The workspace: stage records, tables and parts. Start reading at `prep.workspace.store`.

The `details` of resize's record are the schema and the other `Facts` of the scan. Its `settings`
hold the fields of `PixelSettings`.

A table that may be too long to hold is read and written in pieces: see `prep.workspace.pieces`.
"""

from prep.workspace.parts import PartReader
from prep.workspace.rows import joined_batches, joined_rows
from prep.workspace.store import Record, Workspace

__all__ = ["PartReader", "Record", "Workspace", "joined_batches", "joined_rows"]
