"""The folder that a dataset lies in: on a file system, or in object storage."""

import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO

from prep.errors import PrepError
from prep.format import remote
from prep.format.files import Synced, json_bytes, replacing, stream_checksum, sync
from prep.text import without_secrets

_CHUNK = 16 << 20
_STRETCH = 1 << 20  # reading through this much takes about as long as starting another request
CONCURRENT_REQUESTS = 16


@dataclass(frozen=True)
class Store(ABC):
    """Files by their names below `root`, with `/`. Failures are `OSError`s."""

    root: str
    elsewhere: Mapping[str, str] = field(default_factory=dict, hash=False, repr=False)
    """The paths of any files that do not lie under their names, as those of a kept version do not."""

    def __str__(self) -> str:
        return self.root

    def path(self, name: str) -> str:
        return self.elsewhere.get(name) or (f"{self.root}/{name}" if name else self.root)

    def below(self, folder: str) -> "Store":
        return type(self)(self.path(folder))

    def checksum(self, name: str) -> str:
        with self.open(name) as file:
            return stream_checksum(file)

    def write_json(self, name: str, value: object) -> None:
        with self.writing(name) as temporary:
            temporary.write_bytes(json_bytes(value))

    def remove_folder(self, folder: str) -> None:
        children = self.children(folder)
        self.remove(f"{folder}/{name}" for name, size in children.items() if size is not None)
        for name in (name for name, size in children.items() if size is None):
            self.remove_folder(f"{folder}/{name}")

    def sync_names(self) -> None:  # noqa: B027
        """Make the renames and removals so far in `root` itself outlast a power cut, if they might not."""

    @abstractmethod
    def children(self, folder: str = "") -> dict[str, int | None]:
        """The size of each file in a folder, and None for each folder in it. Empty if it does not exist."""

    @abstractmethod
    def size(self, name: str) -> int: ...

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    @abstractmethod
    def read_range(self, name: str, offset: int, length: int) -> bytes: ...

    @abstractmethod
    def read_ranges(self, name: str, offsets: Sequence[int], lengths: Sequence[int]) -> list[bytes]:
        """Many small pieces of one file."""

    @abstractmethod
    def open(self, name: str) -> IO[bytes]:
        """A seekable file, for reading mostly forwards."""

    @abstractmethod
    def writing(self, name: str, synced: Synced = "all") -> AbstractContextManager[Path]:
        """Yield a local path to write to. The file appears under its name, whole, if the block succeeds."""

    @abstractmethod
    def write_many(self, files: Iterable[tuple[str, bytes]]) -> None:
        """Write small files quickly. All are durable on return, but a kill may leave half of one."""

    @abstractmethod
    def copy(self, files: Mapping[str, str]) -> None:
        """Give each of these files a second name, by a link where that can be. All are durable on return."""

    @abstractmethod
    def remove(self, names: Iterable[str]) -> None:
        """Remove these files, if they exist, and the folders that this leaves empty."""


Location = str | os.PathLike[str] | Store


def open_store(location: Location) -> Store:
    if isinstance(location, Store):
        return location
    root = remote.absolute(location)
    return RemoteStore(root) if remote.is_url(root) else LocalStore(root)


def lies_in(inner: str | os.PathLike[str], outer: str | os.PathLike[str]) -> bool:
    """Whether one path or URL is another, or below it."""
    places = (os.fspath(place).removeprefix("file://") for place in (inner, outer))
    one, other = (place if remote.is_url(place) else os.path.realpath(place) for place in places)
    return (one.rstrip("/") + "/").startswith(other.rstrip("/") + "/")


def check_apart(target: str | os.PathLike[str], sources: Iterable[str | os.PathLike[str]]) -> None:
    """Refuse a folder to write that lies in a source, or holds one."""
    for source in sources:
        if (inside := lies_in(target, source)) or lies_in(source, target):
            raise PrepError(
                f"{os.fspath(target)} {'lies inside' if inside else 'holds'} the source {os.fspath(source)}, "
                "which is never written to; choose a folder apart from it."
            )


class LocalStore(Store):
    def children(self, folder: str = "") -> dict[str, int | None]:
        found: dict[str, int | None] = {}
        try:
            with os.scandir(self.path(folder)) as items:
                for item in items:
                    with suppress(FileNotFoundError):  # another task's temporary file, or a dangling link
                        found[item.name] = None if item.is_dir() else item.stat().st_size
        except NotADirectoryError:
            raise PrepError(f"{self.path(folder)} is a file; give a folder.") from None
        except FileNotFoundError:
            pass
        return found

    def size(self, name: str) -> int:
        return os.stat(self.path(name)).st_size

    def read(self, name: str) -> bytes:
        return Path(self.path(name)).read_bytes()

    def read_range(self, name: str, offset: int, length: int) -> bytes:
        with self.open(name) as file:
            file.seek(offset)
            return file.read(length)

    def read_ranges(self, name: str, offsets: Sequence[int], lengths: Sequence[int]) -> list[bytes]:
        with self.open(name) as file:
            return list(map(partial(os.pread, file.fileno()), lengths, offsets))

    def open(self, name: str) -> IO[bytes]:
        return open(self.path(name), "rb")

    def writing(self, name: str, synced: Synced = "all") -> AbstractContextManager[Path]:
        return replacing(self._with_parent(name), synced)

    def write_many(self, files: Iterable[tuple[str, bytes]]) -> None:
        for name, data in files:
            try:
                self._with_parent(name).write_bytes(data)
            except OSError as error:
                raise OSError(error.errno, error.strerror, self.path(name)) from error
        os.sync()  # once, rather than waiting for the disk after each file

    def copy(self, files: Mapping[str, str]) -> None:
        parents = {Path(self.root)}
        for first, name in files.items():
            source, target = self.path(first), self._with_parent(name)
            target.unlink(missing_ok=True)
            try:
                os.link(source, target)
            except OSError:  # exFAT and many network mounts have no links
                with replacing(target, "content") as temporary:
                    shutil.copyfile(source, temporary)
            parents.update((target.parent, target.parent.parent) if "/" in name else ())
        for parent in parents:
            sync(parent)

    def remove(self, names: Iterable[str]) -> None:
        folders: set[Path] = set()
        for name in names:
            Path(self.path(name)).unlink(missing_ok=True)
            folders.update(Path(name).parents[:-1])
        for folder in sorted(folders, reverse=True):
            with suppress(OSError):
                os.rmdir(self.root / folder)

    def remove_folder(self, folder: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.path(folder))

    def sync_names(self) -> None:
        sync(Path(self.root))

    def _with_parent(self, name: str) -> Path:
        path = Path(self.path(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


class RemoteStore(Store):
    def __str__(self) -> str:
        return without_secrets(self.root)

    def path(self, name: str) -> str:
        return self.elsewhere.get(name) or remote.below(self.root, name)

    def children(self, folder: str = "") -> dict[str, int | None]:
        return remote.children(self.path(folder))

    def size(self, name: str) -> int:
        return remote.size(self.path(name))

    def read(self, name: str) -> bytes:
        return remote.read(self.path(name))

    def read_range(self, name: str, offset: int, length: int) -> bytes:
        return remote.read_range(self.path(name), offset, length)

    def read_ranges(self, name: str, offsets: Sequence[int], lengths: Sequence[int]) -> list[bytes]:
        """One request serves all the pieces that begin in the same stretch of the file."""
        stretches = defaultdict(list)
        for piece, offset in enumerate(offsets):
            stretches[offset // _STRETCH].append(piece)
        found = [b""] * len(offsets)

        def fetch(pieces: list[int]) -> None:
            start = min(offsets[piece] for piece in pieces)
            stop = max(offsets[piece] + lengths[piece] for piece in pieces)
            data = self.read_range(name, start, stop - start)
            for piece in pieces:
                found[piece] = data[offsets[piece] - start : offsets[piece] - start + lengths[piece]]

        with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
            list(pool.map(fetch, stretches.values()))
        return found

    def open(self, name: str) -> IO[bytes]:
        return remote.open_object(self.path(name), _CHUNK)

    @contextmanager
    def writing(self, name: str, synced: Synced = "all") -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="shardprep-") as folder:
            path = Path(folder, "upload")
            yield path
            remote.upload(path, self.path(name))

    def write_many(self, files: Iterable[tuple[str, bytes]]) -> None:
        def write(name: str, data: bytes) -> None:
            with self.writing(name) as temporary:
                temporary.write_bytes(data)

        with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
            list(pool.map(lambda file: write(*file), files))

    def copy(self, files: Mapping[str, str]) -> None:
        with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
            list(pool.map(remote.copy, map(self.path, files), map(self.path, files.values())))

    def remove(self, names: Iterable[str]) -> None:
        with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
            list(pool.map(remote.remove, map(self.path, names)))
