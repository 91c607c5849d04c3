"""Hugging Face's `metadata.csv`, `.jsonl` or `.parquet`: a table whose `file_name` leads from its folder."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from prep.errors import PrepError
from prep.sources.annotations.draft import Draft, Said
from prep.sources.entries import DamagedMember, Entry, read_entry
from prep.sources.layout import folder_of
from prep.sources.source import prefix_of
from prep.sources.stores.folder import Folder

_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_GLANCE = 1 << 20
_FILE_NAME = re.compile(rb"(?i)(?<![a-z_])file_name")


def find(draft: Draft) -> Iterator[Said]:
    """Add them to the draft's tables, unless the user names others."""
    source, prefix = draft.source, prefix_of(draft.source.split)
    found = [entry for entry in source.listing.others if posixpath.basename(entry.path) in _NAMES]
    if draft.options.labels or not found or not source.wanted:
        return
    if draft.is_settled("metadata", [prefix + image.path for image in source.wanted]):
        return
    from prep.sources.annotations.tables import Located  # late, since most runs have no table

    folders = {folder_of(image.path) for image in source.wanted}
    homes = {folder[: end.start()] for folder in folders for end in re.finditer("^|/|$", folder)}
    for entry in sorted(entry for entry in found if folder_of(entry.path) in homes and not entry.dangling):
        file = as_file(entry, draft.visit.spool / f"table{len(draft.tables) + 1}")
        if _has_file_names(file):
            draft.tables.append(Located(file, (prefix + folder_of(entry.path)).rstrip("/"), is_named=False))
            yield Said(np.arange(0), used=[entry])


def _has_file_names(file: Path) -> bool:
    """Text names its columns at its start, and Parquet at its end."""
    with file.open("rb") as stream:
        start = stream.read(_GLANCE)
        stream.seek(max(0, file.stat().st_size - _GLANCE))
        return _FILE_NAME.search((start + stream.read()).replace(b"\0", b"")) is not None


def as_file(table: Entry, spool: Path) -> Path:
    """A table of a source where it lies, or else a copy that keeps the two names that may tell its split."""
    from prep.tables.table import MAX_BYTES  # late, since most runs have no table

    if table.store == Folder.name:
        return Path(table.file)
    if table.size > MAX_BYTES:
        raise PrepError(
            f"{table.path} holds over {MAX_BYTES / 1e9:g} GB, the limit; cut it into several tables."
        )
    copy = spool.joinpath(*(name.lstrip(".") for name in table.path.split("/")[-2:]))
    copy.parent.mkdir(parents=True, exist_ok=True)
    try:
        copy.write_bytes(read_entry(table))
    except DamagedMember as error:
        raise PrepError(f"{table.path} is {error}; get {table.file} again.") from None
    return copy
