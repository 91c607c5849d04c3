"""Paths reach the shards and the report, so a folder or file that is named after a patient gets another name.

A pseudonym is a digest of the name alone, and so stays the same as the source grows.
"""

import hashlib
import logging
import posixpath
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from prep.images import IMAGE_SUFFIXES
from prep.sources.containers import STACKS
from prep.sources.rows import entries
from prep.sources.stores.store import Entry
from prep.sources.surveys import Found
from prep.wording import counted
from prep.workspace.schema import SOURCE_PATH

_SUFFIXES = IMAGE_SUFFIXES.union(*(stack.suffixes for stack in STACKS.values()))

log = logging.getLogger(__name__)


def with_pseudonyms(rows: pa.Table, files: Sequence[Entry], found: Mapping[Entry, Found]) -> pa.Table:
    """The rows with the real path of each renamed one in `SOURCE_PATH`. Such a name is no class either."""
    if not (telling := _telling(files, found)):
        return rows
    pseudonym = cache(_pseudonym)
    paths, labels = rows["path"].to_pylist(), rows["label"].to_pylist()
    for row, entry in enumerate(entries(rows["source"])):
        assert entry is not None
        file = paths[row].rpartition("#")[0] if entry.lot else paths[row]
        names = file.split("/")
        for at in [at for at in range(len(names)) if "/".join(names[: at + 1]) in telling]:
            labels[row] = None if labels[row] == names[at] else labels[row]
            names[at] = pseudonym(names[at])
        paths[row] = "/".join(names) + paths[row].removeprefix(file)
    new = {"path": pa.array(paths, pa.string()), "label": pa.array(labels, pa.string())}
    log.info(
        "Paths and labels go without the names of %s, which hold a patient's name or id; `prep list` has "
        "the real paths as %s.",
        *(counted(len(telling), "folder or file", "folders or files"), SOURCE_PATH),
    )
    new[SOURCE_PATH] = pc.if_else(pc.equal(new["path"], rows["path"]), None, rows["path"])
    return pa.table({name: rows[name] for name in rows.column_names} | new)


def _telling(files: Sequence[Entry], found: Mapping[Entry, Found]) -> set[str]:
    """The paths whose last name tells. One that is unread or names nobody is taken to be like most."""
    known = {file: own.telling for file, own in found.items() if own.telling is not None}
    totals = Counter(file.container for file in known)
    places = Counter((file.container, at) for file, own in known.items() for at in own)
    telling = set()
    for file in files if places else ():
        names = file.path.split("/")
        usual = (at for at in range(len(names)) if 2 * places[file.container, at] > totals[file.container])
        telling |= {"/".join(names[: at + 1]) for at in known.get(file, usual)}
    return telling


def _pseudonym(name: str) -> str:
    suffix = posixpath.splitext(name)[1]
    return f"patient-{hashlib.sha256(name.encode()).hexdigest()[:16]}{suffix * (suffix.lower() in _SUFFIXES)}"
