"""List a folder tree, on a file system or in object storage."""

import os
from collections import Counter
from collections.abc import Iterator

from prep.errors import PrepError
from prep.format import remote
from prep.sources.entries import DANGLING, LOOSE, Entry, printable, stamp_of

HIDDEN = "hidden or system"

_SYSTEM_NAMES = frozenset(
    {
        "$recycle.bin",
        "@eadir",
        "__index__",
        "__macosx",
        "__pycache__",
        "desktop.ini",
        "ehthumbs.db",
        "lost+found",
        "system volume information",
        "thumbs.db",
    }
)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def loose_entry(path: str, file: str, status: os.stat_result) -> Entry:
    return Entry(path, LOOSE, file, 0, status.st_size, stamp_of(status))


def walk(root: str, skipped: Counter[str], avoid: frozenset[str] = frozenset()) -> Iterator[Entry]:
    """Every file below `root`, in no particular order, but for the folders whose real paths are in `avoid`.

    Links are followed, unless they lead to a folder that they lie in.
    """
    pending: list[tuple[str, str, tuple[str, ...]]] = [(root, "", (os.path.realpath(root),))]
    while pending:
        folder, prefix, ancestors = pending.pop()
        try:
            with os.scandir(folder) as listing:
                for item in listing:
                    path = prefix + printable(item.name)
                    if is_hidden(item.name):
                        skipped[HIDDEN] += 1
                    elif item.is_symlink() and not os.path.exists(item.path):
                        yield Entry(path, DANGLING, item.path, 0, 0, 0)
                    elif item.is_file():
                        yield loose_entry(path, item.path, item.stat())
                    elif not item.is_dir():
                        skipped[HIDDEN] += 1  # a pipe, socket or device
                    elif (real := _real_path(item, ancestors[-1])) in avoid:
                        continue
                    elif item.is_symlink() and any(_holds(real, ancestor) for ancestor in ancestors):
                        skipped["looping link"] += 1
                    else:
                        pending.append((item.path, path + "/", (*ancestors, real)))
        except OSError as error:
            raise PrepError(
                f"Cannot list {error.filename or folder} ({error.strerror}); mend that, or move it out of "
                "the source."
            ) from error


def walk_url(root: str, skipped: Counter[str], avoid: frozenset[str]) -> Iterator[Entry]:
    """Every object below `root` but not below a URL in `avoid`. If `root` is an object, its path is ""."""
    apart = tuple(f"{url}/" for url in avoid if url.startswith(f"{root}/"))
    try:
        objects = list(remote.find(root))
    except OSError as error:
        raise PrepError(f"Cannot list {root} ({error.strerror}); mend that and run again.") from error
    for name, size, stamp in objects:
        url = f"{root}/{name}" if name else root
        if any(map(is_hidden, name.split("/"))):
            skipped[HIDDEN] += 1
        elif not url.startswith(apart):
            yield Entry(printable(name), LOOSE, url, 0, size, stamp)


def _real_path(item: os.DirEntry[str], real_parent: str) -> str:
    return os.path.realpath(item.path) if item.is_symlink() else os.path.join(real_parent, item.name)


def _holds(outer: str, inner: str) -> bool:
    return os.path.commonpath([outer, inner]) == outer
