"""The workspace: stage records, tables and parts. Start reading at `prep.workspace.store`.

Resize's record has these `details`: `classes` (names in id order), `multi_label`, `text_kind` (`caption`,
`boxes` or None) and `kept_columns`. Its `settings` hold the fields of `PixelSettings`.
"""

from prep.workspace.parts import PartReader
from prep.workspace.rows import joined_rows
from prep.workspace.store import Record, Workspace

__all__ = ["PartReader", "Record", "Workspace", "joined_rows"]
