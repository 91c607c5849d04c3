"""A folder on a file system. Links are followed, unless they lead to a folder that they lie in."""

import os
from collections.abc import Iterator

from prep.errors import PrepError
from prep.format import remote
from prep.sources.stores.store import (
    HIDDEN,
    Entry,
    Tree,
    Visit,
    check_unchanged,
    is_hidden,
    printable,
    stamp_of,
)


class Folder(Tree):
    name = "folder"

    def owns(self, root: str) -> bool:
        return not remote.is_url(root)

    def exists(self, root: str) -> bool:
        return os.path.exists(root)

    def files(self, root: str, visit: Visit, avoid: frozenset[str]) -> Iterator[Entry]:
        if not os.path.isdir(root):
            yield loose_entry("", root, os.stat(root))
            return
        pending: list[tuple[str, str, tuple[str, ...]]] = [(root, "", (os.path.realpath(root),))]
        while pending:
            folder, prefix, ancestors = pending.pop()
            try:
                with os.scandir(folder) as listing:
                    for item in listing:
                        path = prefix + printable(item.name)
                        if is_hidden(item.name):
                            visit.skipped[HIDDEN] += 1
                        elif item.is_symlink() and not os.path.exists(item.path):
                            yield Entry(path, self.name, item.path, dangling=True)
                        elif item.is_file():
                            yield loose_entry(path, item.path, item.stat())
                        elif not item.is_dir():
                            visit.skipped[HIDDEN] += 1  # a pipe, socket or device
                        elif (real := _real_path(item, ancestors[-1])) in avoid:
                            continue
                        elif item.is_symlink() and any(_holds(real, ancestor) for ancestor in ancestors):
                            visit.skipped["looping link"] += 1
                        else:
                            pending.append((item.path, path + "/", (*ancestors, real)))
            except OSError as error:
                raise PrepError(
                    f"Cannot list {error.filename or folder} ({error.strerror}); mend that, or move it out "
                    "of the source."
                ) from error

    def read(self, entry: Entry, most: int | None) -> bytes:
        with open(entry.file, "rb") as file:
            data = file.read(most)
            check_unchanged(entry, file.fileno())
        return data


def loose_entry(path: str, file: str, status: os.stat_result) -> Entry:
    stamp = stamp_of(status)
    return Entry(path, Folder.name, file, 0, status.st_size, stamp, stamp)


def _real_path(item: os.DirEntry[str], real_parent: str) -> str:
    return os.path.realpath(item.path) if item.is_symlink() else os.path.join(real_parent, item.name)


def _holds(outer: str, inner: str) -> bool:
    return os.path.commonpath([outer, inner]) == outer
