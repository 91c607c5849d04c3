"""A file of a source, wherever it lies, and how to read it."""

import errno
import lzma
import os
import time
import zipfile
import zlib
from functools import lru_cache
from typing import NamedTuple

from prep.errors import PrepError

LOOSE, IN_TAR, IN_ZIP, DANGLING = range(4)

_TRANSIENT = (errno.EIO, errno.ESTALE, errno.EAGAIN, errno.ETIMEDOUT)
_PAUSES = (0.1, 0.5, 2.0)


class Entry(NamedTuple):
    path: str
    """Relative to the source, with `/`. An archive inside the source counts as a folder."""
    kind: int
    file: str
    """The file to open: the entry itself, or its archive."""
    position: int
    """The offset in a tar, or the member's number in a zip."""
    size: int
    stamp: int
    """Changes whenever the content may have."""

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.path)[1].lower()


class DamagedMember(Exception):
    """The archive can be read, but this member's bytes are wrong for good."""


def read_entry(entry: Entry, most: int | None = None) -> bytes:
    """The entry's content, or its first `most` bytes. An I/O error is retried if it may pass, then raised."""
    pauses = iter(_PAUSES)
    while True:
        try:
            return _read(entry, most)
        except OSError as error:
            if error.errno in _TRANSIENT and (pause := next(pauses, None)):
                time.sleep(pause)
                continue
            raise PrepError(
                f"Cannot read {entry.file} ({error.strerror or error}); mend that and run the command "
                "again, or leave the file out with --exclude."
            ) from error


def printable(name: str) -> str:
    """A file name as valid text: bytes that are not UTF-8 become `\\xe9`."""
    return (
        name
        if name.isascii()
        else name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    )


def _read(entry: Entry, most: int | None) -> bytes:
    if entry.kind == IN_ZIP:
        return _read_zip_member(entry, most)
    with open(entry.file, "rb") as file:
        if entry.kind != IN_TAR:
            return file.read(most)
        wanted = entry.size if most is None else min(most, entry.size)
        file.seek(entry.position)
        if len(data := file.read(wanted)) != wanted:
            raise OSError(f"it ends inside {entry.path}")
        return data


def _read_zip_member(entry: Entry, most: int | None) -> bytes:
    status = os.stat(entry.file)
    try:
        archive = _open_zip(entry.file, status.st_size, status.st_ctime_ns)
        member = archive.infolist()[entry.position]
    except (zipfile.BadZipFile, IndexError):
        member = None
    if member is None or (member.CRC, member.file_size) != (entry.stamp, entry.size):
        raise OSError("it has changed since it was listed")
    try:
        with archive.open(member) as file:
            return file.read(-1 if most is None else most)
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError) as error:
        raise DamagedMember(f"damaged inside the zip ({error})") from None


@lru_cache(maxsize=4)
def _open_zip(file: str, *_version: int) -> zipfile.ZipFile:
    """Opening reads the whole directory, so a process does it once."""
    return zipfile.ZipFile(file)
