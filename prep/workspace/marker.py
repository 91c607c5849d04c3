"""`workspace.json`: whether a folder is a workspace, and of which version."""

import os
from contextlib import suppress
from pathlib import Path

from prep.errors import PrepError
from prep.format.files import is_temporary, write_json
from prep.format.storage import Store
from prep.workspace.files import read_json

FORMAT = "shardprep-workspace"
VERSION = 2
MARKER = "workspace.json"

_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}


def is_workspace(path: str | os.PathLike[str]) -> bool:
    """Whether the folder is one, even if its marker is lost or damaged."""
    root = Path(path)
    has_results = (root / "resize.json").is_file() and any(root.glob("tables/resize-rows-*.parquet"))
    return has_results or version_of(root) is not None


def version_of(root: Path) -> int | None:
    with suppress(FileNotFoundError, NotADirectoryError, PrepError):
        match read_json(root / MARKER):
            case {"format": name, "version": int(version)} if name == FORMAT:
                return version
    return None


def mark(root: Path) -> None:
    write_json(root / MARKER, {"format": FORMAT, "version": VERSION})


def foreign_names(store: Store) -> list[str]:
    """What stands in the way of writing to a folder: its names, less litter and our own temporaries."""
    return sorted(name for name in store.children() if name not in _LITTER and not is_temporary(name))
