"""Memory that processes share through a file descriptor.

It has no name, so it cannot outlive a crash, and on Linux it is not part of /dev/shm, whose size in a
container is often 64 MB.
"""

import mmap
import os
import tempfile
import weakref
from multiprocessing import reduction
from typing import Any

import numpy as np
from numpy.typing import NDArray


class SharedBytes:
    """A mapped block. Pickling it for another process sends the descriptor, not the contents."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        weakref.finalize(self, os.close, descriptor).atexit = False
        self.map = mmap.mmap(descriptor, 0)

    @classmethod
    def allocate(cls, size: int) -> "SharedBytes":
        if hasattr(os, "memfd_create"):
            descriptor = os.memfd_create("shardprep")
        else:
            with tempfile.TemporaryFile() as file:
                descriptor = os.dup(file.fileno())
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

    def array(self) -> NDArray[np.uint8]:
        return np.frombuffer(self.map, np.uint8)

    def __reduce__(self) -> tuple[Any, ...]:
        return _attach, (reduction.DupFd(self.descriptor),)


def _attach(handle: Any) -> SharedBytes:
    return SharedBytes(handle.detach())
