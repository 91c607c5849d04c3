"""The layouts that a workspace has published: `WORK/layouts`, a file for each split, seed and shard size.

They are the workspace's rather than the dataset's, so that it gives the same bytes in any OUT. To lose one
costs only the writing of that split afresh.
"""

import io
import logging
import shutil
from dataclasses import fields
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from prep.format.files import file_checksum, fingerprint, sync
from prep.stages.shard.layout import Layout
from prep.workspace import Workspace

_FOLDER, _SUFFIX = "layouts", ".npz"
_ARRAYS = [field.name for field in fields(Layout)]

log = logging.getLogger(__name__)


def layout_name(split: str, seed: int, limit: int | None) -> str:
    return fingerprint([split, seed, limit]) + _SUFFIX


def published_layout(workspace: Workspace, name: str) -> Layout | None:
    if not (path := workspace.root / _FOLDER / name).exists():
        return None
    try:
        with ZipFile(io.BytesIO(path.read_bytes())) as archive:
            # Each is read whole, so that its checksum is tested before NumPy parses it.
            return Layout(*(np.load(io.BytesIO(archive.read(f"{array}.npy"))) for array in _ARRAYS))
    except (BadZipFile, EOFError, KeyError, ValueError, RuntimeError):
        log.warning("%s is damaged, so the samples of its split are dealt into shards afresh.", path)
        return None


def propose_layout(folder: Path, name: str, layout: Layout) -> None:
    np.savez(folder / name, **vars(layout))


def adopt_layouts(workspace: Workspace, folder: Path) -> None:
    """Take those proposed in `folder`, once published. After a kill, the same are proposed again."""
    for proposed in folder.glob(f"*{_SUFFIX}"):
        path = workspace.folder(_FOLDER) / proposed.name
        if not path.exists() or file_checksum(path) != file_checksum(proposed):
            sync(proposed)
            shutil.move(proposed, path)  # the cache may be a link to another disk
