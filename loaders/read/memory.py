"""Memory that processes share through a file descriptor.

It has no name, so it cannot outlive a crash, and on Linux it is not part of /dev/shm, whose size in a
container is often 64 MB.
"""

import ctypes
import mmap
import os
import sys
import tempfile
import weakref
from multiprocessing import reduction
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

_NAME = "shardprep"  # only a label in /proc
_CLOSE_ON_EXEC = 1


class SharedBytes:
    """A mapped block. Pickling it for another process sends the descriptor, not the contents."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        weakref.finalize(self, os.close, descriptor).atexit = False
        self.map = mmap.mmap(descriptor, 0)

    @classmethod
    def allocate(cls, size: int) -> "SharedBytes":
        descriptor = _nameless_file()
        try:
            os.ftruncate(descriptor, max(size, 1))
            if hasattr(os, "posix_fallocate"):  # a lack of room is then an error here, not a bus error later
                os.posix_fallocate(descriptor, 0, max(size, 1))
        except OSError as error:
            os.close(descriptor)
            raise MemoryError(
                f"Cannot set aside {size / 1e6:,.0f} MB of shared memory ({error.strerror}): lower "
                "num_workers, prefetch_factor or batch_size, or leave preload off."
            ) from error
        return cls(descriptor)

    def array(self) -> Bytes:
        return np.frombuffer(self.map, np.uint8)

    def __reduce__(self) -> tuple[Any, ...]:
        return _attach, (reduction.DupFd(self.descriptor),)


def own_bytes(size: int) -> Bytes:
    """For a process that has nobody to share with."""
    return np.empty(size, np.uint8)


def _nameless_file() -> int:
    """In memory if the system can do that, and otherwise among the temporary files."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create(_NAME)
    if sys.platform == "linux":  # conda's Python is built for an older C library than the one it runs on
        create = getattr(ctypes.CDLL(None), "memfd_create", None)
        if create and (descriptor := create(_NAME.encode(), _CLOSE_ON_EXEC)) >= 0:
            return int(descriptor)
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _attach(handle: Any) -> SharedBytes:
    return SharedBytes(handle.detach())
