"""COCO's run lengths. pycocotools trusts them, and would read or write past a mask that they do not fill."""

from collections.abc import Sequence

import numpy as np
from pycocotools import mask as run_lengths

from prep.columns import Ints
from prep.sources.annotations.found import Malformed


def checked(counts: str | Sequence[int], width: int, height: int) -> str:
    """The compressed form of either."""
    lengths = _lengths(counts) if isinstance(counts, str) else np.array(counts, np.float64)
    if not 0 < lengths.sum() == width * height < 2**32 or min(width, height, lengths.min()) < 0:
        raise Malformed(f"has run lengths that do not fill {width}×{height} pixels")
    if isinstance(counts, str):
        return counts
    packed: bytes = run_lengths.frPyObjects({"size": [height, width], "counts": counts}, height, width)[
        "counts"
    ]
    return packed.decode()


def box_of(counts: str, width: int, height: int) -> list[float]:
    """x, y, width and height."""
    box: list[float] = run_lengths.toBbox({"size": [height, width], "counts": counts}).tolist()
    return box


def of_pixels(mask: np.ndarray) -> str:
    packed: bytes = run_lengths.encode(np.asfortranarray(mask))["counts"]
    return packed.decode()


def _lengths(counts: str) -> Ints:
    """A number has five bits in each character, and a sixth that says more follow. From the fourth on, it is
    the difference from the last but one."""
    codes = np.frombuffer(counts.encode(), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(codes & 32 == 0)
    if not len(ends) or codes[-1] & 32 or (codes >> 6).any() or np.diff(ends, prepend=-1).max() > 7:
        return np.zeros(1, np.int64)
    starts = np.append(0, ends[:-1] + 1)
    shifts = 5 * (np.arange(len(codes)) - np.repeat(starts, ends - starts + 1))
    lengths: Ints = np.add.reduceat((codes & 31) << shifts, starts) - (
        (codes[ends] & 16) << 1 << shifts[ends]
    )
    lengths[1::2], lengths[2::2] = np.cumsum(lengths[1::2]), np.cumsum(lengths[2::2])
    return lengths
