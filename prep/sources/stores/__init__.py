"""Where a source's files lie. A store lists them as entries, and gives an entry's bytes.

A new store is a file here with a `Tree` or an `Archive` (see `store`), and its place in `STORES`.
"""

import errno
import re
from collections.abc import Callable

from prep.format import remote
from prep.format.retry import retried
from prep.sources.stores.folder import Folder
from prep.sources.stores.spool import downloaded
from prep.sources.stores.store import (
    HIDDEN,
    Archive,
    DamagedMember,
    Entry,
    Tree,
    Visit,
    cannot_read,
    check_unchanged,
    is_hidden,
    printable,
)
from prep.sources.stores.tar import Tar
from prep.sources.stores.url import Url
from prep.sources.stores.zip import Zip

STORES = {store.name: store for store in (Folder(), Url(), Zip(), Tar())}
"""The first that owns a source or an archive lists it."""

_ARCHIVES = [store for store in STORES.values() if isinstance(store, Archive)]
ARCHIVE_SUFFIX = re.compile(
    "|".join(f"{re.escape(suffix)}$" for store in _ARCHIVES for suffix in store.suffixes), re.IGNORECASE
)

_TRANSIENT = (errno.EIO, errno.ESTALE, errno.EAGAIN, errno.ETIMEDOUT)
_PAUSES = (0.1, 0.5, 2.0)


def tree_at(root: str) -> Tree:
    return next(store for store in STORES.values() if isinstance(store, Tree) and store.owns(root))


def list_archive(archive: Entry, visit: Visit) -> list[Entry]:
    """The files in an archive, with paths relative to it. Nothing is unpacked, so names are only text."""
    held = downloaded(archive, visit.spool) if remote.is_web(archive.file) else archive
    head = read_stored(held, 512)
    store = next(store for store in _ARCHIVES if store.owns(head))
    found: dict[str, Entry] = {}
    for member in store.members(archive, held, head, visit):
        names = [name for name in member.path.split("/") if name not in ("", ".", "..")]
        if not names or any(map(is_hidden, names)):
            visit.skipped[HIDDEN] += 1
            continue
        path = printable("/".join(names))
        if path in found:  # as unpacking would
            visit.skipped["replaced by a later member of the same name"] += 1
        found[path] = member._replace(path=path)
    check_unchanged(held)
    return list(found.values())


def read_stored(entry: Entry, most: int | None = None) -> bytes:
    """The entry's bytes in its store, or the first `most`. An I/O error is retried if it may pass.

    A file that has changed since it was listed is an error too, as its labels may be another picture's.
    Asking that of a remote archive costs a request, so `ReadAhead` does it once for many members.
    """
    return patiently(entry, lambda: STORES[entry.store].read(entry, most))


def patiently(entry: Entry, read: Callable[[], bytes]) -> bytes:
    """Retry a read of the entry, and word its failure."""
    try:
        return retried(lambda _: read(), _may_pass, _PAUSES)
    except DamagedMember:
        check_unchanged(entry)
        raise
    except OSError as error:
        if error.errno in (None, errno.ECONNABORTED):  # it may have become shorter
            check_unchanged(entry)
        raise cannot_read(entry, error) from error


def _may_pass(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in _TRANSIENT
