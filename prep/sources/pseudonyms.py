"""Paths reach the shards and the report, so a folder or file that is named after a patient gets another name.

A pseudonym is a digest of the name alone, and so stays the same as the source grows.
"""

import hashlib
import logging
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from prep.images import IMAGE_SUFFIXES
from prep.sources.containers import STACKS
from prep.sources.stores.packed import runs
from prep.sources.stores.store import Entry
from prep.sources.surveys import Surveys
from prep.spill import pieces, spilled
from prep.wording import counted
from prep.workspace.schema import SOURCE_PATH

_SUFFIXES = IMAGE_SUFFIXES.union(*(stack.suffixes for stack in STACKS.values()))
_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")  # or its digits would pass for an id

log = logging.getLogger(__name__)


def telling_paths(files: Iterable[Entry], found: Surveys) -> set[str]:
    """The paths whose last name tells. A file that is unread or names nobody is taken to be like most."""
    totals = Counter(file.container for file, own in found.items() if own.telling is not None)
    places = Counter((file.container, at) for file, own in found.items() for at in own.telling or ())
    telling = set()
    for run in runs(files if places else ()):
        for file, own in zip(run, found.of(run), strict=True):
            names = file.path.split("/")
            usual = (
                at for at in range(len(names)) if 2 * places[file.container, at] > totals[file.container]
            )
            telling |= {"/".join(names[: at + 1]) for at in (usual if own.telling is None else own.telling)}
    return telling


def patients_of(paths: Iterable[str], found: Surveys) -> dict[str, str]:
    """The group of each of these paths that lies in a folder which is named after a patient."""
    homes = {
        "/".join(file.path.split("/")[: at + 1]): own.group
        for file, own in found.items()
        for at in own.telling or ()
        if own.group
    }
    above = ((path, path[: slash.start()]) for path in paths for slash in re.finditer("/", path))
    return {path: homes[folder] for path, folder in above if folder in homes} if homes else {}


def with_pseudonyms(rows: pa.Table, telling: Collection[str], spool: Path) -> pa.Table:
    """The rows with the real path of each renamed one in `SOURCE_PATH`."""
    if not telling:
        return rows

    @lru_cache(maxsize=1024)
    def renamed(path: str) -> str:
        folder, slash, name = path.rpartition("/")
        return (renamed(folder) if slash else "") + slash + (_pseudonym(name) if path in telling else name)

    def columns(piece: pa.Table) -> pa.Table:
        paths, lots = piece["path"].to_pylist(), pc.struct_field(piece["source"], "lot").to_pylist()
        files = (path.rpartition("#")[0] if lot else path for path, lot in zip(paths, lots, strict=True))
        new = pa.array(
            (renamed(file) + path.removeprefix(file) for file, path in zip(files, paths, strict=True)),
            pa.string(),
        )
        return pa.table({"path": new, "real": pc.if_else(pc.equal(new, piece["path"]), None, piece["path"])})

    log.info(
        "Gave a pseudonym to %s with a patient's id or name; `prep list` has the real paths as %s.",
        *(counted(len(telling), "folder or file", "folders or files"), SOURCE_PATH),
    )
    new, real = spilled(map(columns, pieces(rows)), spool).columns
    return rows.set_column(rows.column_names.index("path"), "path", new).append_column(SOURCE_PATH, real)


def _pseudonym(name: str) -> str:
    digest, suffix = hashlib.sha256(name.encode()).hexdigest()[:16], posixpath.splitext(name)[1]
    return f"patient-{digest.translate(_AS_LETTERS)}{suffix * (suffix.lower() in _SUFFIXES)}"
