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
from collections import deque
from collections.abc import Callable
from multiprocessing import reduction
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

_NAME = "shardprep"  # only a label in /proc
_CLOSE_ON_EXEC = 1
_CACHE_LINE = 64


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


class OwnBytes:
    """Blocks for a process that has nobody to share with. One is used again once its last view is gone.

    The system would give fresh pages each time, which take longer to touch than the images take to make.
    """

    def __init__(self) -> None:
        self._free: deque[Bytes] = deque(maxlen=2)

    def __call__(self, size: int) -> Bytes:
        block = self._free.pop() if self._free else None
        if block is None or len(block) < size + _CACHE_LINE:
            block = np.empty(size + _CACHE_LINE, np.uint8)
        lent = np.frombuffer(block.data, np.uint8, size, -block.ctypes.data % _CACHE_LINE)
        # Every view keeps this array alive, so its end is the end of the last view.
        weakref.finalize(lent, _give_back, weakref.ref(self._free), block).atexit = False
        return lent

    def __reduce__(self) -> tuple[Any, ...]:
        return OwnBytes, ()


def _give_back(free: Callable[[], deque[Bytes] | None], block: Bytes) -> None:
    if (blocks := free()) is not None:
        blocks.append(block)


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
