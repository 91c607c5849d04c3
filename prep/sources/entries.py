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

from xxhash import xxh3_64_intdigest

from prep.errors import PrepError
from prep.format import remote

LOOSE, IN_TAR, IN_ZIP, DANGLING = range(4)

_TRANSIENT = (errno.EIO, errno.ESTALE, errno.EAGAIN, errno.ETIMEDOUT)
_PAUSES = (0.1, 0.5, 2.0)
_CONCURRENT_READS = 16
_LARGEST_READ_AHEAD = 16 << 20
_ZIP_READ_AHEAD = 1 << 10  # enough for a member's header: the next one that is wanted may lie anywhere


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
    """Of the `file` that holds it; 0 if that needs no watching."""
    checksum: int = 0
    """The XXH3-64 that a dataset's index gives it, less its last bit; 0 if there is none."""

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.path)[1].lower()


class DamagedMember(Exception):
    """The archive can be read, but this member's bytes are wrong for good."""


def read_entry(entry: Entry, most: int | None = None) -> bytes:
    """The entry's content, or its first `most` bytes. An I/O error is retried if it may pass, then raised.

    A file that has changed since it was listed is an error too, as its labels may be another picture's.
    Asking that of a remote archive costs a request, so `ReadAhead` does it once for many members.
    """
    pauses = iter(_PAUSES)
    while True:
        try:
            return _read(entry, most)
        except DamagedMember:
            check_unchanged(entry)
            raise
        except OSError as error:
            if error.errno in _TRANSIENT and (pause := next(pauses, None)):
                time.sleep(pause)
                continue
            if error.errno in (None, errno.ECONNABORTED):  # it may have become shorter
                check_unchanged(entry)
            raise _cannot_read(entry, error) from error


def check_unchanged(entry: Entry, descriptor: int | None = None) -> None:
    """Stop if the entry's file, which may be open already, is no longer the one that was listed."""
    if not (listed := entry.stamp if entry.kind == LOOSE else entry.archive_stamp):
        return
    try:
        if descriptor is None and remote.is_url(entry.file):
            changed = remote.has_changed(entry.file, listed)
        else:
            changed = stamp_of(os.stat(entry.file) if descriptor is None else os.fstat(descriptor)) != listed
    except OSError as error:
        raise _cannot_read(entry, error) from error
    if changed:
        raise _changed(entry)


def stamp_of(status: os.stat_result) -> int:
    # The change time catches a file replaced by one of the same size and date, as `cp -p` does.
    return hash((status.st_mtime_ns, status.st_ctime_ns))


def locate(source: str | os.PathLike[str]) -> str:
    """A source or table as its entries spell it: a URL, or an absolute path if it is a local file's."""
    return remote.absolute(os.fspath(source).removeprefix("file://"))


class ReadAhead:
    """Reads entries in a known order, fetching remote ones several at a time before they are asked for.

    What was read is only to be trusted once `close` has returned.
    """

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._coming = (
            e for e in entries if e.kind != IN_ZIP and e.size <= _LARGEST_READ_AHEAD and remote.is_url(e.file)
        )
        self._pool = ThreadPoolExecutor(_CONCURRENT_READS)
        self._started: deque[tuple[Entry, Future[bytes]]] = deque()
        self._archives: dict[str, Entry] = {}

    def read(self, entry: Entry) -> bytes:
        if entry.archive_stamp:
            self._archives[entry.file] = entry
        for coming in islice(self._coming, _CONCURRENT_READS - len(self._started)):
            self._started.append((coming, self._pool.submit(read_entry, coming)))
        if self._started and self._started[0][0] == entry:
            return self._started.popleft()[1].result()
        return read_entry(entry)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        for entry in self._archives.values():
            check_unchanged(entry)


def open_file(file: str, read_ahead: int = 1 << 20) -> IO[bytes]:
    """A path or URL as a seekable file."""
    return remote.open_object(file, read_ahead) if remote.is_url(file) else open(file, "rb")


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
        data = remote.read_range(entry.file, entry.position, wanted)
        if entry.kind == LOOSE and most is None:
            check_unchanged(entry)
    else:
        with open(entry.file, "rb") as file:
            if entry.kind != IN_TAR:
                data = file.read(most)
                check_unchanged(entry, file.fileno())
                return data
            file.seek(entry.position)
            if len(data := file.read(wanted)) != wanted:
                raise OSError(f"it ends inside {entry.path}")
    if entry.checksum and most is None and xxh3_64_intdigest(data) >> 1 != entry.checksum:
        raise PrepError(
            f"{entry.path} in {entry.file} does not match its checksum: the shard is damaged, or was "
            "replaced while in use; run `prep verify` on its dataset."
        )
    return data


def _read_zip_member(entry: Entry, most: int | None) -> bytes:
    try:
        archive = _open_zip(entry.file, entry.archive_stamp)
        member = archive.infolist()[entry.position]
    except (zipfile.BadZipFile, IndexError):
        member = None
    if member is None or (member.CRC, member.file_size) != (entry.stamp, entry.size):
        raise _changed(entry)
    try:
        with archive.open(member) as file:
            return file.read(-1 if most is None else most)
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeError, OSError) as error:
        if getattr(error, "errno", None):  # the system's complaint: bz2's has no number
            raise
        raise DamagedMember(f"damaged inside the zip ({error})") from None


@lru_cache(maxsize=4)
def _open_zip(file: str, _stamp: int) -> zipfile.ZipFile:
    """Opening reads the whole directory, so a process does it once."""
    return zipfile.ZipFile(open_file(file, _ZIP_READ_AHEAD))


def _changed(entry: Entry) -> PrepError:
    return PrepError(
        f"{entry.file} has changed since it was listed; let whatever writes it finish, and run the command "
        "again."
    )


def _cannot_read(entry: Entry, error: OSError) -> PrepError:
    return PrepError(
        f"Cannot read {entry.file} ({error.strerror or error}); mend that and run the command again, or "
        "leave the file out with --exclude."
    )
