"""Object storage and web servers through fsspec, with bounded retries and checked lengths.

Whatever goes wrong in the end is an `OSError` that names the URL, less its secrets, as it would for a file.
"""

import errno
import io
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from xxhash import xxh3_64_intdigest

from prep.errors import NO_ROOM, PrepError
from prep.format.retry import retried
from prep.text import without_secrets

_T = TypeVar("_T")
_Info = dict[str, Any]

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://[^/]*")
_PAUSES = (0.1, 0.5, 2.0, 5.0)
_LASTING = {FileNotFoundError: errno.ENOENT, NotADirectoryError: errno.ENOENT, PermissionError: errno.EACCES}
_LASTING_STATUS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT}
_VERSION_FIELDS = (
    *("ETag", "etag", "md5Hash", "generation", "blob_id", "xet_hash"),
    *("mtime", "LastModified", "last_modified", "Last-Modified", "modify"),
)
# These list a whole tree in one go. Elsewhere fsspec's `find` drops a folder that fails to list.
_FLAT = ("s3://", "s3a://", "gs://", "gcs://")


class Object(NamedTuple):
    name: str
    """Relative to what was listed; "" if that is the object itself."""
    size: int
    stamp: int
    """Changes whenever the content may have."""


def is_url(location: object) -> bool:
    return isinstance(location, str) and _URL.match(location) is not None


def is_web(location: str) -> bool:
    """Whether this is the URL of a web server, which lists no folders and takes no uploads."""
    return location[:8].lower().startswith(("http://", "https://"))


def absolute(location: str | os.PathLike[str]) -> str:
    """A URL or path in the form that means the same in every process."""
    text = os.fspath(location)
    return below(text, "") if is_url(text) else os.path.abspath(text)


def below(url: str, name: str) -> str:
    """The URL of a file in a folder, with the folder's query."""
    folder, mark, query = url.partition("?") if is_web(url) else (url, "", "")
    return f"{folder.rstrip('/')}{'/' if name else ''}{name}{mark}{query}"


def read(url: str) -> bytes:
    if is_web(url):  # which may not tell the size, and whose client checks it if it does
        return _retried(url, lambda fs: bytes(fs.cat_file(url)))
    return read_range(url, 0, size(url))


def read_range(url: str, offset: int, length: int) -> bytes:
    """Exactly these bytes, in one request."""

    def fetch(fs: Any) -> bytes:
        # A synchronous backend opens a file for this, which by default reads megabytes ahead.
        options = {} if fs.async_impl else {"cache_type": "none"}
        data: bytes = fs.cat_file(url, start=offset, end=offset + length, **options)
        if len(data) != length:
            raise OSError(f"got {len(data):,} of {length:,} bytes")
        return data

    return _retried(url, fetch) if length else b""  # an empty range would fetch the whole object


def size(url: str) -> int:
    info = _info(url)
    if info["type"] == "directory":
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), without_secrets(url))
    return len(read(url)) if info["size"] is None else int(info["size"])


def exists(url: str) -> bool:
    try:
        _info(url)
    except FileNotFoundError:
        return False
    return True


def has_changed(url: str, stamp: int) -> bool:
    """Whether an object is known to be another than the one that `find` gave this stamp."""
    return _stamp(url, _info(url)) not in (None, stamp)


def children(url: str) -> dict[str, int | None]:
    """The size of each object directly below `url`, and None for each folder. A web server tells none."""
    try:
        infos = [] if is_web(url) else _list(url)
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
    """Every object at or below `url`. On a web server that is the one at it, of size 0 if none is told."""
    if is_web(url):
        infos: Iterable[_Info] = [{**_info(url), "name": ""}]
    elif url.startswith(_FLAT):
        infos = _retried(url, lambda fs: fs.find(url, detail=True)).values()
    else:
        infos = _walk(url) if (own := _info(url))["type"] == "directory" else [{**own, "name": ""}]
    start = len(_bare(url)) + 1
    for info in infos:
        if info["type"] != "directory" and not info["name"].endswith("/"):
            # A store that tells no version gets a new one each time, so its files are always read again.
            yield Object(info["name"][start:], int(info["size"] or 0), _stamp(url, info) or time.time_ns())


def download(url: str, file: os.PathLike[str]) -> None:
    """Copy an object to a local file, in one request unless that fails."""
    _retried(url, lambda fs: fs.get_file(url, os.fspath(file)))
    if not is_web(url) and (got := os.stat(file).st_size) != (expected := size(url)):
        raise OSError(errno.ECONNABORTED, f"got {got:,} of {expected:,} bytes", without_secrets(url))


def upload(file: os.PathLike[str], url: str) -> None:
    """Publish a finished local file. Writing through `fs.open` would publish half of one after an error."""
    if is_web(url):
        raise OSError(errno.EROFS, "a web server cannot be written to", without_secrets(url))
    expected = os.stat(file).st_size

    def put(fs: Any) -> None:
        _make_folder(fs, url)
        fs.put_file(os.fspath(file), url)
        if (stored := fs.info(url)["size"]) != expected:
            raise OSError(f"stored {stored:,} of {expected:,} bytes")

    _retried(url, put)


def copy(source: str, url: str) -> None:
    """Copy an object within its store, and where the store can do that, without fetching it."""

    def within(fs: Any) -> bool:
        _make_folder(fs, url)
        try:
            fs.cp_file(source, url)
        except NotImplementedError:
            return False
        return True

    if not _retried(url, within):
        with tempfile.TemporaryDirectory(prefix="shardprep-") as folder:
            download(source, file := Path(folder, "copy"))
            upload(file, url)


def _make_folder(fs: Any, url: str) -> None:
    if "file" in fs.protocol:  # elsewhere, folders need no making
        fs.makedirs(url.rpartition("/")[0], exist_ok=True)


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
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL), without_secrets(self._url))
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


def _uncached(url: str) -> dict[str, bool]:
    """The options for a fresh answer. The Hugging Face client caches whatever it is told."""
    return {"refresh": True} if url.startswith("hf://") else {}


def _info(url: str) -> _Info:
    return _retried(url, lambda fs: dict(fs.info(url, **_uncached(url))))


def _list(url: str, folder: str | None = None) -> list[_Info]:
    """What lies in the folder at `url`, or in one that a listing of the same store has named."""
    return _retried(url, lambda fs: list(fs.ls(folder or url, detail=True, **_uncached(url))))


def _walk(url: str) -> Iterator[_Info]:
    folders = [_bare(url)]
    while folders:
        folder = folders.pop()
        for info in _list(url, folder):
            if info["type"] != "directory":
                yield info
            elif (name := info["name"].rstrip("/")) != folder:
                folders.append(name)


def _stamp(url: str, info: _Info) -> int | None:
    version = [info[field] for field in _VERSION_FIELDS if info.get(field) is not None][:1]
    if version and is_web(url):  # whose dates are whole seconds
        version.append(info["size"])
    return xxh3_64_intdigest(repr(version).encode()) >> 1 if version else None


def _retried(url: str, request: Callable[[Any], _T]) -> _T:
    def attempt(failures: int) -> _T:
        if failures > 1 and not (fs := _filesystem_of(url)).async_impl:
            fs.clear_instance_cache()  # such an instance is one connection, which may be dead
        return request(_filesystem_of(url))

    try:
        return retried(attempt, lambda error: not (isinstance(error, PrepError) or _lasting(error)), _PAUSES)
    except PrepError:
        raise
    except Exception as error:  # each backend has exceptions of its own
        code = _lasting(error)
        # Not chained, since the backend's error may spell the secrets.
        raise OSError(code or errno.ECONNABORTED, _cause(error, code), without_secrets(url)) from None


def _lasting(error: Exception) -> int | None:
    """The error number of a failure that another attempt would only repeat."""
    if (status := _status(error)) is not None:
        return _LASTING_STATUS.get(
            status, errno.EINVAL if status < 500 and status not in (408, 429) else None
        )
    if isinstance(error, OSError) and error.errno in (errno.ESPIPE, *NO_ROOM):
        return error.errno
    if str(error).startswith("Forbidden:"):  # gcsfs has no other way to say 403
        return errno.EACCES
    if "Credentials" in type(error).__name__:
        return errno.ECONNABORTED
    return next((code for kind, code in _LASTING.items() if isinstance(error, kind)), None)


def _status(error: Exception) -> int | None:
    """The HTTP status in an error of aiohttp or of the Hugging Face client."""
    status = getattr(error, "status", None) or getattr(getattr(error, "response", None), "status_code", None)
    return status if isinstance(status, int) and status >= 400 else None


def _cause(error: Exception, code: int | None) -> str:
    if code in (errno.ENOENT, errno.EACCES):
        return os.strerror(code)
    if status := _status(error):
        return f"the server answers {status}"
    return without_secrets(getattr(error, "strerror", None) or str(error) or type(error).__name__)


def _bare(url: str) -> str:
    """A URL as its file system spells it in listings."""
    return str(_filesystem_of(url)._strip_protocol(url)).rstrip("/")


def _filesystem_of(url: str) -> Any:
    """fsspec keeps one for each process, and for each thread where threads cannot share it.

    Listings are not cached, since other tasks write too.
    """
    import fsspec

    if is_web(url):
        from prep.format.web import WebFileSystem  # late, since aiohttp is slow to import

        return WebFileSystem()
    match = _URL.match(url)
    assert match is not None
    origin = match[0]
    try:
        return fsspec.url_to_fs(origin, use_listings_cache=False)[0]
    except ImportError as error:
        remedy = "pip install 'shardprep[s3]'" if origin.startswith("s3") else str(error)
        raise PrepError(f"A package is missing to reach {origin}: {remedy}") from None
    except ValueError as error:
        raise PrepError(f"{origin} is no URL that fsspec knows ({error}); check its spelling.") from None
