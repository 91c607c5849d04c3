"""Positioned reads from many files, without opening one for each read or running out of descriptors."""

import os
import resource
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

_K = TypeVar("_K", bound=Hashable)


class OpenFiles(Generic[_K]):
    """The first files to be read stay open. None is ever evicted, so threads need no lock."""

    def __init__(self, path_of: Callable[[_K], str], most: int) -> None:
        self._path_of, self._most = path_of, most
        self._descriptors: dict[_K, int] = {}

    def read(self, file: _K, offset: int, length: int) -> bytes:
        if (descriptor := self._descriptors.get(file)) is not None:
            return os.pread(descriptor, length, offset)
        descriptor = os.open(self._path_of(file), os.O_RDONLY)
        try:
            return os.pread(descriptor, length, offset)
        finally:
            # A new descriptor is the lowest free one, so it tells how many the whole process has open.
            is_scarce = 0 < resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 3 * descriptor
            is_full = is_scarce or len(self._descriptors) >= self._most
            if is_full or self._descriptors.setdefault(file, descriptor) != descriptor:
                os.close(descriptor)

    def close(self, close: Callable[[int], None] = os.close) -> None:
        """`close` is bound early, since `os` may be gone when the interpreter exits."""
        while self._descriptors:
            close(self._descriptors.popitem()[1])

    __del__ = close
