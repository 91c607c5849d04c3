"""What a store is, and the entry by which it finds a file's bytes again."""

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING, ClassVar, NamedTuple

from prep.errors import PrepError
from prep.format import remote

if TYPE_CHECKING:
    from prep.sources.names import LegacyNames

HIDDEN = "hidden or system"
DANGLING_LINK = "a link whose target is missing"

_SYSTEM_NAMES = frozenset(
    {
        *("$recycle.bin", "@eadir", "__index__", "__macosx", "__pycache__", "desktop.ini", "ehthumbs.db"),
        *("lost+found", "system volume information", "thumbs.db"),
    }
)


class Entry(NamedTuple):
    """A file of a source. It holds only plain values, as it travels to workers and through a frozen plan."""

    path: str
    """Relative to the source, with `/`. An archive inside the source counts as a folder."""
    store: str
    file: str
    """The path or URL to open: the entry itself, or its archive."""
    position: int = 0
    """Where its store finds it in `file`: the offset in a tar, or the member's number in a zip."""
    size: int = 0
    """For a picture inside a file, its share of that file."""
    stamp: int = 0
    """Changes whenever the content may have."""
    file_stamp: int = 0
    """The stamp of `file` when it was listed; 0 if that needs no watching."""
    container: str | None = None
    """The container that reads it, if its store alone cannot."""
    dangling: bool = False
    """Whether it is a link whose target is missing."""
    inside: str | None = None
    """For a picture inside a file: where its container finds it, `@`, and any digest of that file."""
    whole: int = 0
    """The size of that file."""
    lot: int = 0
    """Unless 0, neighbours with the same are for one worker, as reading one means reading those before it."""

    @property
    def holder(self) -> "Entry":
        """The file that this picture is inside."""
        path = self.path.rpartition("#")[0]
        return self._replace(path=path, size=self.whole, inside=None, whole=0, lot=0)

    @property
    def stem(self) -> str:
        """With its folders."""
        return os.path.splitext(self.path)[0]

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.path)[1].lower()


class DamagedMember(Exception):
    """The archive can be read, but this member's bytes are wrong for good."""


@dataclass(frozen=True)
class Visit:
    """What all the listings of one scan share."""

    spool: Path
    """A folder for copies of what cannot be read where it lies."""
    names: "LegacyNames"
    skipped: Counter[str] = field(default_factory=Counter)
    """The files that are not input images, by kind."""
    unopened: frozenset[str] = frozenset()
    """The containers that the workspace is older than, and so does not read."""
    surveys: Path | None = None
    """A file in which to remember what containers hold."""


class EntryStore(ABC):
    """A place that holds files: either a `Tree`, which a path or URL names, or an `Archive`."""

    name: ClassVar[str]
    noun: ClassVar[str]
    """What the dry run calls its entries."""
    reads_at_once: ClassVar[bool] = True
    """Whether several threads gain by reading its remote entries at the same time."""
    seeks: ClassVar[bool] = True
    """Whether an entry is the bytes of its `file` from its `position` on. If not, it comes in `pieces`."""

    @abstractmethod
    def read(self, entry: Entry, most: int | None) -> bytes:
        """The entry's content, or its first `most` bytes. The caller retries and words an `OSError`."""

    def pieces(self, entry: Entry, start: int) -> Iterator[bytes]:
        """The entry's content from `start` on."""
        yield self.read(entry, None)[start:]

    def can_open(self, archive: Entry) -> bool:
        """Whether this archive among its entries can be read where it lies."""
        return True


class Tree(EntryStore):
    noun = "loose files"

    @abstractmethod
    def owns(self, root: str) -> bool: ...

    @abstractmethod
    def exists(self, root: str) -> bool: ...

    @abstractmethod
    def files(self, root: str, visit: Visit, avoid: frozenset[str]) -> Iterator[Entry]:
        """Every file below `root` and outside the folders in `avoid`. If `root` is a file, its path is ""."""


class Archive(EntryStore):
    suffixes: ClassVar[tuple[str, ...]]

    @abstractmethod
    def owns(self, head: bytes) -> bool:
        """By a file's first 512 bytes, as its name may lie."""

    @abstractmethod
    def members(self, archive: Entry, held: Entry, head: bytes, visit: Visit) -> Iterator[Entry]:
        """The files in it. Its bytes are to be read from `held`, which is the archive or its download."""


def check_unchanged(entry: Entry, descriptor: int | None = None) -> None:
    """Stop if the entry's file, which may be open already, is no longer the one that was listed."""
    if not (listed := entry.file_stamp):
        return
    try:
        if descriptor is None and remote.is_url(entry.file):
            differs = remote.has_changed(entry.file, listed)
        else:
            differs = stamp_of(os.stat(entry.file if descriptor is None else descriptor)) != listed
    except OSError as error:
        raise cannot_read(entry, error) from error
    if differs:
        raise changed(entry)


def stamp_of(status: os.stat_result) -> int:
    # The change time catches a file replaced by one of the same size and date, as `cp -p` does.
    return hash((status.st_mtime_ns, status.st_ctime_ns))


def locate(source: str | os.PathLike[str]) -> str:
    """A source or table as its entries spell it: a URL, or an absolute path if it is a local file's."""
    return remote.absolute(os.fspath(source).removeprefix("file://"))


def open_file(file: str, read_ahead: int = 1 << 20) -> IO[bytes]:
    """A path or URL as a seekable file."""
    return remote.open_object(file, read_ahead) if remote.is_url(file) else open(file, "rb")


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def printable(name: str) -> str:
    """A file name as valid text: bytes that are not UTF-8 become `\\xe9`."""
    if name.isascii():
        return name
    return name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def changed(entry: Entry) -> PrepError:
    return PrepError(
        f"{entry.file} has changed since it was listed; let whatever writes it finish, and run the command "
        "again."
    )


def cannot_read(entry: Entry, error: OSError) -> PrepError:
    return PrepError(
        f"Cannot read {entry.file} ({error.strerror or error}); mend that and run the command again, or "
        "leave the file out with --exclude."
    )


def damaged(archive: Entry, cause: object) -> PrepError:
    name = f"{archive.path} in {archive.file}" if archive.position else archive.file
    remedy = (
        "a web server's folders cannot be listed, so give the URL of a whole archive"
        if remote.is_web(archive.file)
        else "give a folder of images or a whole archive"
    )
    return PrepError(f"{name} is cut short, damaged, or neither a zip nor a tar ({cause}); {remedy}.")
