"""Advisory locks between processes. The system drops them when a process dies, so none is ever stale."""

import errno
import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prep.errors import PrepError

_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)

log = logging.getLogger(__name__)


@contextmanager
def file_lock(path: Path, *, shared: bool = False, busy: str | None = None) -> Iterator[int]:
    """Lock the file at `path`. If it is taken, raise the message `busy`, or without one, wait."""
    # A shared lock needs no write access, so a finished workspace may be read-only.
    descriptor = os.open(path, os.O_CREAT | (os.O_RDONLY if shared else os.O_RDWR), 0o666)
    try:
        try:
            fcntl.flock(
                descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (fcntl.LOCK_NB if busy else 0)
            )
        except BlockingIOError:
            raise PrepError(busy or f"{path} is locked.") from None
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            log.warning("The file system of %s has no locks: run one command at a time there.", path.parent)
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def passing_lock(path: Path, *, shared: bool, busy: str) -> Iterator[None]:
    """`file_lock` for a folder that is to hold no trace of it: whoever holds it alone removes the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with file_lock(path, shared=shared, busy=busy) as descriptor:
        if not path.exists() or not os.path.samestat(os.fstat(descriptor), path.stat()):
            raise PrepError(busy)  # its last holder removed it between our opening and our locking
        try:
            yield
        finally:
            if not shared:
                path.unlink(missing_ok=True)
