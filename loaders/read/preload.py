"""The decoded pixels of a whole dataset, in one block of memory that all workers share."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from loaders.order.hashing import Integers
from loaders.order.ranks import usable_cpus
from loaders.pixels.pictures import Pixels
from loaders.read.memory import SharedBytes

_CHUNK = 256  # images a task: few enough that an error or Ctrl-C ends the work soon
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Preloaded:
    block: SharedBytes
    starts: Integers
    widths: Integers

    def pixels(self, index: int) -> Pixels:
        start, stop, width = self.starts.item(index), self.starts.item(index + 1), self.widths.item(index)
        return np.ndarray(((stop - start) // (3 * width), width, 3), np.uint8, self.block.map, start)


def preload(
    name: str, heights: Integers, widths: Integers, read: Callable[[range], Iterable[Pixels]]
) -> Preloaded:
    """Decode every image, on threads since the decoders release the GIL."""
    starts = np.concatenate([[0], np.cumsum(heights * widths * 3)])
    needed, available = int(starts[-1]), available_memory()
    if needed > available:
        raise MemoryError(
            f"preload=True needs {needed / 1e9:.1f} GB for {name}, and {available / 1e9:.1f} GB of "
            "memory is available: leave preload off, or store smaller images."
        )
    loaded = Preloaded(SharedBytes.allocate(needed), starts, widths)

    def fill(first: int) -> None:
        chunk = range(first, min(first + _CHUNK, len(widths)))
        for index, pixels in zip(chunk, read(chunk), strict=True):
            loaded.pixels(index)[:] = pixels

    with ThreadPoolExecutor(usable_cpus()) as threads:
        list(threads.map(fill, range(0, len(widths), _CHUNK)))
    return loaded


def available_memory() -> int:
    """The smaller of the machine's free memory and the container's limit, of which psutil knows nothing."""
    limits = [int(psutil.virtual_memory().available)]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # "max" means no limit
            limits.append(int(Path(path).read_text()))
    return min(limits)
