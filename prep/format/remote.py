"""Object storage through fsspec, with bounded retries and checked lengths.

Whatever goes wrong in the end is an `OSError` that names the URL, as it would be for a local file.
"""

import errno
import io
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import IO, Any, NamedTuple, TypeVar

from xxhash import xxh3_64_intdigest

from prep.errors import PrepError

_T = TypeVar("_T")

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://[^/]*")
_PAUSES = (0.1, 0.5, 2.0, 5.0)
_LASTING = {FileNotFoundError: errno.ENOENT, NotADirectoryError: errno.ENOENT, PermissionError: errno.EACCES}
_VERSION_FIELDS = ("ETag", "etag", "md5Hash", "generation", "mtime", "LastModified", "last_modified")


class Object(NamedTuple):
    name: str
    """Relative to what was listed; "" if that is the object itself."""
    size: int
    stamp: int
    """Changes whenever the content may have."""


def is_url(location: object) -> bool:
    return isinstance(location, str) and _URL.match(location) is not None


def absolute(location: str | os.PathLike[str]) -> str:
    """A URL or path in the form that means the same in every process."""
    text = os.fspath(location)
    return text.rstrip("/") if is_url(text) else os.path.abspath(text)


def read(url: str) -> bytes:
    return read_range(url, 0, size(url))


def read_range(url: str, offset: int, length: int) -> bytes:
    """Exactly these bytes, in one request."""

    def fetch(fs: Any) -> bytes:
        data: bytes = fs.cat_file(url, start=offset, end=offset + length)
        if len(data) != length:
            raise OSError(f"got {len(data):,} of {length:,} bytes")
        return data

    return _retried(url, fetch) if length else b""  # an empty range would fetch the whole object


def size(url: str) -> int:
    info = _retried(url, lambda fs: fs.info(url))
    if info["type"] == "directory":
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), url)
    return int(info["size"])


def exists(url: str) -> bool:
    try:
        _retried(url, lambda fs: fs.info(url))
    except FileNotFoundError:
        return False
    return True


def children(url: str) -> dict[str, int | None]:
    """The size of each object directly below `url`, and None for each folder."""
    try:
        infos = _retried(url, lambda fs: fs.ls(url, detail=True))
    except FileNotFoundError:
        return {}
    own = _bare(url)
    return {
        info["name"].rstrip("/").rpartition("/")[2]: None
        if info["type"] == "directory"
        else int(info["size"])
        for info in infos
        if info["name"].rstrip("/") != own
    }


def find(url: str) -> Iterator[Object]:
    """Every object at or below `url`."""
    start = len(_bare(url)) + 1
    for name, info in _retried(url, lambda fs: fs.find(url, detail=True)).items():
        if info["type"] != "directory" and not name.endswith("/"):
            # A store that tells no version gets a new one each time, so its files are always read again.
            version = [info[field] for field in _VERSION_FIELDS if field in info][:1] or [time.time_ns()]
            yield Object(name[start:], int(info["size"]), xxh3_64_intdigest(repr(version).encode()) >> 1)


def upload(file: os.PathLike[str], url: str) -> None:
    """Publish a finished local file. Writing through `fs.open` would publish half of one after an error."""
    expected = os.stat(file).st_size

    def put(fs: Any) -> None:
        if "file" in fs.protocol:  # elsewhere, folders need no making
            fs.makedirs(url.rpartition("/")[0], exist_ok=True)
        fs.put_file(os.fspath(file), url)
        if (stored := fs.info(url)["size"]) != expected:
            raise OSError(f"stored {stored:,} of {expected:,} bytes")

    _retried(url, put)


def remove(url: str) -> None:
    with suppress(FileNotFoundError):
        _retried(url, lambda fs: fs.rm_file(url))


def open_object(url: str, read_ahead: int) -> IO[bytes]:
    """An object as a seekable file that fetches at least `read_ahead` bytes at a time."""
    return io.BufferedReader(_RangeReader(url, size(url)), read_ahead)


class _RangeReader(io.RawIOBase):
    def __init__(self, url: str, length: int) -> None:
        self._url, self._length, self._position = url, length, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._length)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL), self._url)
        self._position = position
        return position

    def readall(self) -> bytes:
        return self._next(self._length)

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _next(self, most: int) -> bytes:
        data = read_range(self._url, self._position, max(0, min(most, self._length - self._position)))
        self._position += len(data)
        return data


def _retried(url: str, request: Callable[[Any], _T]) -> _T:
    fs = _filesystem_of(url)
    pauses = iter(_PAUSES)
    while True:
        try:
            return request(fs)
        except Exception as error:  # each backend has exceptions of its own
            code = next((code for kind, code in _LASTING.items() if isinstance(error, kind)), None)
            if code is not None:
                raise OSError(code, os.strerror(code), url) from error
            if "Credentials" in type(error).__name__ or (pause := next(pauses, None)) is None:
                raise OSError(errno.ECONNABORTED, str(error) or type(error).__name__, url) from error
            time.sleep(pause)


def _bare(url: str) -> str:
    """A URL as its file system spells it in listings."""
    return str(_filesystem_of(url)._strip_protocol(url)).rstrip("/")


def _filesystem_of(url: str) -> Any:
    origin = _URL.match(url)
    assert origin is not None
    return _filesystem(origin[0], os.getpid())


@lru_cache(maxsize=32)
def _filesystem(origin: str, _process: int) -> Any:
    """One for each process, as none survives a fork. Listings are not cached, since other tasks write too."""
    import fsspec

    try:
        return fsspec.url_to_fs(origin, use_listings_cache=False)[0]
    except ImportError as error:
        remedy = "pip install 'shardprep[s3]'" if origin.startswith("s3") else str(error)
        raise PrepError(f"A package is missing to reach {origin}: {remedy}") from None
    except ValueError as error:
        raise PrepError(f"{origin} is no URL that fsspec knows ({error}); check its spelling.") from None
