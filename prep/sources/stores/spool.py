"""Copies, in the workspace, of what cannot be read where it lies: compressed tars, and files on the web."""

import bz2
import gzip
import logging
import lzma
import posixpath
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from prep.errors import PrepError
from prep.format import remote, without_secrets
from prep.format.files import fingerprint, replacing
from prep.sources.stores.folder import Folder
from prep.sources.stores.store import Entry, check_unchanged, damaged, locate, open_file

Decompress = Callable[[IO[bytes]], Any]

DECOMPRESSORS: dict[bytes, Decompress] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ\0": lzma.open}

log = logging.getLogger(__name__)


def downloaded(archive: Entry, spool: Path) -> Entry:
    """An archive from a web server, which may serve no ranges, or whose URL may expire during a run."""
    copy = spool / f"{_name(archive)}.download"
    if not copy.exists():
        log.info("Downloading %s into %s, until its images are read.", without_secrets(archive.file), spool)
        spool.mkdir(parents=True, exist_ok=True)
        with replacing(copy) as temporary:
            _fetch(archive.file, temporary)
            check_unchanged(archive)
    return _entry(copy)


def decompressed(archive: Entry, packed: Entry, decompress: Decompress, spool: Path) -> Entry:
    """A compressed tar, which allows no seeking, as a plain one. `packed` is it, or its download."""
    plain = spool / f"{_name(archive)}.tar"
    if not plain.exists():
        log.info("Decompressing %s into %s, until its images are read.", without_secrets(archive.file), spool)
        spool.mkdir(parents=True, exist_ok=True)
        with open_file(packed.file) as source, replacing(plain) as temporary, temporary.open("wb") as target:
            try:
                shutil.copyfileobj(decompress(source), target, 1 << 20)
            except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
                if getattr(error, "errno", None):  # the system's complaint, not the decompressor's
                    raise
                raise damaged(archive, error) from None
            check_unchanged(packed)
    return _entry(plain)


def local_table(table: str, folder: Path) -> Path:
    """The table's own path, or a copy in `folder` that keeps the two names that may tell its split."""
    if not remote.is_url(url := locate(table)):
        return Path(table.removeprefix("file://"))
    names = (
        posixpath.basename(unquote(name)).lstrip(".") for name in without_secrets(url).split("/")[3:][-2:]
    )
    copy = folder.joinpath(*(list(filter(None, names)) or ["table"]))
    copy.parent.mkdir(parents=True, exist_ok=True)
    _fetch(url, copy)
    log.info("Fetched %s as %s.", without_secrets(url), copy)  # by which name the join's messages know it
    return copy


def _fetch(url: str, file: Path) -> None:
    try:
        remote.download(url, file)
    except OSError as error:
        raise PrepError(f"Cannot fetch {url} ({error.strerror}); mend that and run again.") from error


def _name(archive: Entry) -> str:
    return fingerprint([archive.file, archive.size, archive.stamp])


def _entry(copy: Path) -> Entry:
    return Entry("", Folder.name, str(copy), size=copy.stat().st_size)
