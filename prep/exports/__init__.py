"""The formats that are only written: `loaders` is not meant for them, but `prep verify` covers them.

An export is one file here whose `FORMAT` is a `prep.format.writing.Format`, and its name in `--format`.
"""

from importlib import import_module

from prep.format import Manifest
from prep.format.writing import Format

_OWN = {"wds": "prep.format.tar", "lmdb": "prep.format.lmdb"}


def format_named(name: str) -> Format:
    """One of the choices of `--format`. Only its own libraries are loaded."""
    found: Format = import_module(_OWN.get(name, f"{__name__}.{name}")).FORMAT
    return found


def tree_folders(manifest: Manifest) -> list[str]:
    """The top folders in which a dataset's samples have files of their own, if they do."""
    if not manifest.is_tree:
        return []
    return format_named(manifest.container).folders(manifest.schema, manifest.splits)
