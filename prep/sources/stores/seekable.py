"""An entry as a seekable file, for a library that reads only some of it. Nothing is read before it is due."""

import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import IO, Any

from prep.format import remote
from prep.sources.stores import STORES, patiently
from prep.sources.stores.store import Entry, changed

LEAST_READ, LONG_READ = 64 << 10, 4 << 20
_IN_MEMORY = 32 << 20


def open_stored(entry: Entry, read_ahead: int = LEAST_READ, *, all_of_it: bool = False) -> IO[bytes]:
    """A remote file is fetched `read_ahead` bytes at a time, and only once if the caller wants `all_of_it`.

    A read that fails is retried as in `read_stored`, and raises what that does.
    """
    is_remote = remote.is_url(entry.file)
    is_copied = not STORES[entry.store].seeks or (is_remote and all_of_it)
    return io.BufferedReader(
        _Copied(entry) if is_copied else _InPlace(entry), read_ahead if is_remote else LEAST_READ
    )


class _InPlace(io.RawIOBase):
    """The stretch of `entry.file` that begins at `entry.position`."""

    name = ""  # which libraries ask for

    def __init__(self, entry: Entry) -> None:
        self._entry, self._position, self._resources = entry, 0, ExitStack()
        self._local: IO[bytes] | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._entry.size)[whence])
        return self._position

    def readall(self) -> bytes:
        return self._next(self._entry.size)

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._resources.close()
        super().close()

    def _next(self, most: int) -> bytes:
        if (length := min(most, self._entry.size - self._position)) <= 0:
            return b""
        data = patiently(self._entry, partial(self._read, self._position, length))
        self._position += len(data)
        return data

    def _read(self, offset: int, length: int) -> bytes:
        file, start = self._entry.file, self._entry.position + offset
        if remote.is_url(file):
            return remote.read_range(file, start, length)
        self._local = self._local or self._resources.enter_context(open(file, "rb", buffering=0))  # noqa: SIM115
        if not (data := os.pread(self._local.fileno(), length, start)):
            raise changed(self._entry)
        return data


class _Copied(_InPlace):
    """A temporary copy, which grows as far as the file has been read."""

    def __init__(self, entry: Entry) -> None:
        super().__init__(entry)
        self._copy = self._resources.enter_context(tempfile.SpooledTemporaryFile(_IN_MEMORY))  # noqa: SIM115
        self._coming: Iterator[bytes] | None = None

    def _read(self, offset: int, length: int) -> bytes:
        while (copied := self._copy.seek(0, os.SEEK_END)) < offset + length:
            if STORES[self._entry.store].seeks:
                piece = super()._read(copied, min(LONG_READ, self._entry.size - copied))
            else:
                piece = self._next_piece()
            self._copy.write(piece)
        self._copy.seek(offset)
        return self._copy.read(length)

    def _next_piece(self) -> bytes:
        coming = self._coming or STORES[self._entry.store].pieces(self._entry, self._copy.tell())
        self._coming = None  # one that has raised is spent
        if not (piece := next(coming, b"")):
            raise changed(self._entry)
        self._coming = coming
        return piece
