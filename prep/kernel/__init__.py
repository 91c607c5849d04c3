"""The pixel kernel: JPEG coding, resampling and colour, in C for CPUs with AVX2.

    steps       what can be done to a picture
    reference   the same on Pillow, for tests and for wherever the kernel is missing
    c/          the kernel. Start reading at kernel.h

The kernel *declines* whatever is not ordinary, and a library then has the last word on it.
"""

import os
import threading
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prep.kernel import reference
from prep.kernel.reference import Pixels, Survey
from prep.kernel.steps import Step, packed

_NOT_BUILT = "it was not built: installing it takes an x86-64 CPU, GCC or Clang, and Python's headers"

LIGHT_STEPS = 1 << 14
MOST_HALVINGS = 8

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


class Job(NamedTuple):
    source: bytes | Pixels
    """A file, or its pixels. Jobs in a row that have the same object share its decoding."""
    steps: Sequence[Step]
    out: NDArray[Any]
    """(3, H, W) without gaps, such as a row of a batch: bytes, or float32 with a `scaling`."""
    scaling: Scaling | None = None


def run(jobs: Sequence[Job], decode: Callable[[int], Pixels]) -> None:
    """Write what each job's steps make of its source.

    `decode` gives the pixels for the job with this number. It is called for files that the kernel declines.
    """
    for _, same in groupby(_declined(jobs), lambda number: id(jobs[number].source)):
        numbers = list(same)
        source = jobs[numbers[0]].source
        pixels = decode(numbers[0]) if isinstance(source, bytes) else source
        again = [jobs[number]._replace(source=pixels) for number in numbers]
        for _, steps, out, scaling in map(again.__getitem__, _declined(again)):
            scales, biases = np.array(scaling or ((1,), (0,)), out.dtype)[..., None, None]
            out[:] = reference.apply(pixels, steps).transpose(2, 0, 1) * scales + biases


def _declined(jobs: Sequence[Job]) -> Sequence[int]:
    if MISSING:
        return range(len(jobs))
    plain = [(source, packed(steps), out, *(scaling or ())) for source, steps, out, scaling in jobs]
    return _native.run(_memory.scratch, tuple(plain))


def attempt(job: Job) -> bool:
    """Run a job, unless the kernel is missing or declines."""
    return not _declined([job])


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


def encode(head: bytes, pixels: Pixels) -> bytes | None:
    """A JPEG of 4:2:0 that begins with `head`, which is all that comes before its coded data.

    The pixels have the size that it states, and four channels. None if the kernel is missing or declines.
    """
    return None if MISSING else _native.encode(_memory.scratch, head, np.ascontiguousarray(pixels))


def transcode(
    jpeg: bytes, reduction: int, edges: tuple[float, float, float, float], size: tuple[int, int], head: bytes
) -> tuple[bytes, Pixels] | None:
    """`shrink` and `encode` in one, for a colour JPEG: the new file, and its greys as one channel.

    Luma and chroma never become RGB, so chroma is decoded and resized at half the size that luma is.
    """
    if MISSING:
        return None
    luma = np.empty(size[::-1], np.uint8)
    file = _native.transcode(_memory.scratch, jpeg, reduction, edges, head, luma)
    return (file, luma[..., None]) if file else None


def mix_lights(lights: NDArray[np.float32], coding: NDArray[np.uint8], pixels: Pixels) -> Pixels:
    """`coding[lights[0, R] + lights[1, G] + lights[2, B]]`, rounded and clipped, for pixels of four channels.

    `lights` is (3, 256, 4), and `coding` has `LIGHT_STEPS` values. The last channel becomes 255.
    """
    mixed = np.empty(pixels.shape, np.uint8)
    _native.mix_lights(lights, coding, np.ascontiguousarray(pixels), mixed)
    return mixed


def reduced_to_grey(pixels: Pixels, halvings: int) -> Pixels:
    """The mean grey of each whole square of 2 ** `halvings` pixels a side. They have one channel or four."""
    height, width = len(pixels) >> halvings, pixels.shape[1] >> halvings
    if pixels.shape[2] == 1 and not halvings:
        return pixels[..., 0]
    if MISSING:
        return reference.reduced_to_grey(pixels, halvings)[:height, :width]
    grey = np.empty((height, width), np.uint8)
    _native.reduce_to_grey(np.ascontiguousarray(pixels), pixels.shape[1], pixels.shape[2], halvings, grey)
    return grey


def survey(grey: Pixels) -> Survey:
    return reference.survey(grey) if MISSING else Survey(*_native.survey(np.ascontiguousarray(grey)))


def occurring(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The distinct values of a mask in order, and how often each occurs."""
    if MISSING or values.dtype != np.uint8:
        return reference.occurring(values)
    counts = np.frombuffer(_native.histogram(np.ascontiguousarray(values)), np.int64)
    (held,) = counts.nonzero()
    return held, counts[held]
