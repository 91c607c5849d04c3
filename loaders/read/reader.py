"""The reader behind a `ShardDataset`: a `SplitReader` that also suits storage that is far away.

A member comes from the first of these that has it, and is checked whichever it was:

    what was read ahead  ->  the cache  ->  one range of its shard
"""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from multiprocessing.context import get_spawning_popen
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray
from torch.utils.data import get_worker_info

from loaders.read.cache import Cache
from loaders.read.memory import SharedBytes
from prep.format import SplitReader, without_secrets
from prep.format.manifest import StoredFile
from prep.format.reader import LARGEST_READ
from prep.format.storage import LocalStore

log = logging.getLogger(__name__)

Fetched = Mapping[tuple[int, str], bytes]
"""Unchecked members, by their row of the index and their name."""

_SINGLE_READS_BEFORE_WARNING = 200  # looking at a few samples is no mistake
_NETWORK_FILE_SYSTEMS = {"nfs": "NFS", "nfs4": "NFS", "lustre": "Lustre"}
_WORTH_SHARING = 1 << 20  # shared memory costs two descriptors


class Reader(SplitReader):
    """An index that was read lies in shared memory, so spawned workers neither read it again nor copy it."""

    def __init__(self, root: str, split: str, version: str | None = None) -> None:
        self.cache: Cache | None = None
        self._shared: dict[str, tuple[SharedBytes, np.dtype[Any], int]] = {}
        self._single_reads, self._warned = 0, False
        super().__init__(root, split, version)

    @property
    def is_remote(self) -> bool:
        return not isinstance(self.store, LocalStore)

    def member(self, sample: int, member: str, fetched: Fetched) -> bytes:
        """As `read`, but from what is nearer if that is sound."""
        data = fetched.get((sample, member))
        if data is None and self.cache is not None and self.has(sample, member):
            with suppress(OSError):  # `read` tries once more, and names the sample
                data = self.cached_range(*self.place(sample, member))
        if data is not None:
            if self.matches(sample, member, data):
                return data
            if self.cache is not None:
                shard, offset, length = self.place(sample, member)
                self.cache.discard(self.split.shards[shard], offset, length)
        self._single_reads += 1
        if self._single_reads == _SINGLE_READS_BEFORE_WARNING:
            worker = get_worker_info()
            if worker is None or worker.id == 0:
                self.warn_of_single_reads("instead of in blocks")
        return self.read(sample, member)

    def cached_range(self, shard: int, offset: int, length: int) -> bytes:
        if self.cache is None:
            return self.read_range(shard, offset, length)
        return self.cache.read(self.split.shards[shard], offset, length, partial(self.read_range, shard))

    def warn_of_single_reads(self, when: str) -> None:
        if self.is_remote and not self._warned and not (self.cache and self.cache.holds_all):
            self._warned = True
            log.warning(
                "%s is read with a request for each sample %s, which is slow: give the dataset a "
                "cache_dir, with a cache_size of at least %s bytes.",
                without_secrets(self.root),
                when,
                f"{sum(file.size for file in self.manifest.files()):,}",
            )

    def __getstate__(self) -> dict[str, Any]:
        # Shared memory can pass only to a process that is starting. Any other copy fetches the index.
        shared = self._shared if get_spawning_popen() else {}
        own = {"cache": self.cache, "_shared": shared, "_single_reads": 0, "_warned": self._warned}
        return {**super().__getstate__(), **own}

    def _load(self, file: StoredFile, *, check: bool) -> NDArray[Any]:
        if not self.is_remote and not _WORTH_SHARING < file.size <= LARGEST_READ:
            return super()._load(file, check=check)
        if file.name not in self._shared:
            array = super()._load(file, check=check)
            block = SharedBytes.allocate(array.nbytes)
            block.array()[: array.nbytes] = array.view(np.uint8)
            self._shared[file.name] = block, array.dtype, len(array)
        block, dtype, count = self._shared[file.name]
        return np.frombuffer(block.map, dtype, count)


def network_file_system(path: str) -> str | None:
    """NFS or Lustre, if the path lies on one and the system tells."""
    mounts = {}
    with suppress(OSError):
        mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    folder = Path(os.path.realpath(path))
    nearest = next((mounts[place] for place in (folder, *folder.parents) if place in mounts), "")
    return _NETWORK_FILE_SYSTEMS.get(nearest)
