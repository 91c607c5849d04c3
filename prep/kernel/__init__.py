"""The pixel kernel: JPEG decoding, resampling and colour, in C for CPUs with AVX2.

    steps       what can be done to a picture
    reference   the same on Pillow, for tests and for wherever the kernel is missing
    c/          the kernel. Start reading at kernel.h

The kernel *declines* whatever is not ordinary, and a library then has the last word on it.
"""

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prep.kernel import reference
from prep.kernel.reference import Pixels
from prep.kernel.steps import Step, packed

_NOT_BUILT = "it was not built: installing it takes an x86-64 CPU, GCC or Clang, and Python's headers"

MISSING: str | None = None
"""Why the kernel does not run here, if it does not."""

try:
    from prep.kernel import _native
except ImportError as error:
    MISSING = str(error) if "AVX2" in str(error) else _NOT_BUILT
if os.environ.get("SHARDPREP_KERNEL") == "0":
    MISSING = "SHARDPREP_KERNEL is 0"


class Scaling(NamedTuple):
    """By channel: a value becomes `value * scale + bias`."""

    scales: tuple[float, ...]
    biases: tuple[float, ...]


class _Memory(threading.local):
    def __init__(self) -> None:
        self.scratch = None if MISSING else _native.new_scratch()


_memory = _Memory()


def fill(
    batch: NDArray[Any],
    sources: Sequence[bytes | Pixels],
    steps: Sequence[Sequence[Step]],
    decode: Callable[[int], Pixels],
    scaling: Scaling | None = None,
) -> None:
    """Write what each source's steps make of it into its row of `batch`, which is (N, 3, H, W) without gaps.

    The batch holds bytes, or float32 with a `scaling`. A source is a file or its pixels. `decode` gives the
    pixels of the source with this number, and is called for the files that the kernel does not decode itself.
    """
    left: Sequence[int] = range(len(sources))
    if not MISSING:
        programs = tuple(map(packed, steps))
        left = _native.run(_memory.scratch, tuple(sources), programs, batch, *scaling or ())
    for row in left:
        source = sources[row]
        pixels = decode(row) if isinstance(source, bytes) else source
        if MISSING or _native.run(
            _memory.scratch, (pixels,), (programs[row],), batch[row : row + 1], *scaling or ()
        ):
            planes = reference.apply(pixels, steps[row]).transpose(2, 0, 1)
            scales, biases = np.array(scaling or ((1,), (0,)), batch.dtype)[..., None, None]
            batch[row] = planes * scales + biases


def shrink(
    jpeg: bytes,
    channels: int,
    reduction: int,
    edges: tuple[float, float, float, float],
    size: tuple[int, int],
) -> Pixels | None:
    """The part of a JPEG within the left, top, right and bottom `edges`, at (width, height) by Lanczos.

    It is decoded at 1/`reduction`. `channels` is 1 for a grey one, and otherwise 4, of which the last is 255.
    None if the kernel is missing or declines.
    """
    if MISSING:
        return None
    pixels = np.empty((size[1], size[0], channels), np.uint8)
    return pixels if _native.shrink(_memory.scratch, jpeg, reduction, edges, pixels) else None
