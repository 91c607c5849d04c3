"""A file of a source, wherever it lies, and how to read it."""

import errno
import lzma
import os
import time
import zipfile
import zlib
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from itertools import islice
from typing import IO, NamedTuple

from prep.errors import PrepError
from prep.format import remote

LOOSE, IN_TAR, IN_ZIP, DANGLING = range(4)

_TRANSIENT = (errno.EIO, errno.ESTALE, errno.EAGAIN, errno.ETIMEDOUT)
_PAUSES = (0.1, 0.5, 2.0)
_CONCURRENT_READS = 8
_LARGEST_READ_AHEAD = 32 << 20


class Entry(NamedTuple):
    path: str
    """Relative to the source, with `/`. An archive inside the source counts as a folder."""
    kind: int
    file: str
    """The path or URL to open: the entry itself, or its archive."""
    position: int
    """The offset in a tar, or the member's number in a zip."""
    size: int
    stamp: int
    """Changes whenever the content may have."""
    archive_stamp: int = 0
    """Of the zip that holds it."""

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


class ReadAhead:
    """Reads entries in a known order, fetching remote ones several at a time before they are asked for."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._coming = (
            e for e in entries if e.kind != IN_ZIP and e.size <= _LARGEST_READ_AHEAD and remote.is_url(e.file)
        )
        self._pool = ThreadPoolExecutor(_CONCURRENT_READS)
        self._started: deque[tuple[Entry, Future[bytes]]] = deque()

    def read(self, entry: Entry) -> bytes:
        for coming in islice(self._coming, _CONCURRENT_READS - len(self._started)):
            self._started.append((coming, self._pool.submit(read_entry, coming)))
        if self._started and self._started[0][0] == entry:
            return self._started.popleft()[1].result()
        return read_entry(entry)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def open_file(file: str) -> IO[bytes]:
    """A path or URL as a seekable file."""
    return remote.open_object(file, 1 << 20) if remote.is_url(file) else open(file, "rb")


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
    wanted = entry.size if most is None else min(most, entry.size)
    if remote.is_url(entry.file):
        return remote.read_range(entry.file, entry.position, wanted)
    with open(entry.file, "rb") as file:
        if entry.kind != IN_TAR:
            return file.read(most)
        file.seek(entry.position)
        if len(data := file.read(wanted)) != wanted:
            raise OSError(f"it ends inside {entry.path}")
        return data


def _read_zip_member(entry: Entry, most: int | None) -> bytes:
    try:
        archive = _open_zip(entry.file, entry.archive_stamp)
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
def _open_zip(file: str, _stamp: int) -> zipfile.ZipFile:
    """Opening reads the whole directory, so a process does it once."""
    return zipfile.ZipFile(open_file(file))
