"""Which images are blurry, dark, bright or blank, and which have an odd size or shape.

A flag needs two things: the image is bad by a fixed limit, and it stands out from its own dataset. X-rays
are soft and night shots are dark, but among their like that is no fault. Only `blank` needs no comparison.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prep.columns import Ints, Mask
from prep.flags import FLAGS
from prep.images.measures import FLAT, WHITE

Bits = NDArray[np.uint8]
"""A byte of flags for each image, as `prep.flags` orders them."""

_SOFT = 0.9
_DIM, _PALE = 140, 200
"""The median level and the lightest, added; and the same from white, with the darkest. Usually about 370."""
_ODD_SIZE, _ODD_SHAPE = 4.5, 2.2
"""Times the usual length of a side, and the usual ratio of the longer side to the shorter."""
_QUARTILES = 4
"""How far from the median an image stands out. In a normal distribution, 0.3% lie so far to one side."""


def flags_of(measures: NDArray[np.void], width: Ints, height: Ints) -> Bits:
    """The flags of distinct images, from their `MEASURES` and the sizes of their originals."""
    blank = measures["contrast"] <= FLAT
    usual = ~blank if not blank.all() else blank
    sharpness = measures["sharpness"]
    darkest, median, lightest = (
        measures[name].astype(np.int16) for name in ("darkest", "median", "lightest")
    )

    def far_below(values: NDArray[Any], times: float) -> Mask:
        return _far_below(values, times, usual)

    def far_off(values: NDArray[Any], times: float) -> Mask:
        return far_below(values, times) | far_below(1 / values, times)

    def stands_out(middle: Ints, extreme: Ints) -> Mask:
        """Of distances from black or white. A night shot that lacks the others' lamps is no darker for it."""
        return far_below(middle + extreme, 1.7) & (1.5 * middle < np.median(middle[usual]))

    pale = 510 - median - darkest < _PALE
    burnt = (median >= WHITE) & ~measures["on_white"] & far_below(255 - median, 4)
    found = {
        "blurry": (sharpness < _SOFT) & ~blank & far_below(sharpness, 1.8),
        "dark": (median + lightest < _DIM) & stands_out(median, lightest),
        "bright": (pale & stands_out(255 - median, 255 - darkest)) | burnt,
        "blank": blank,
        "odd-size": far_off(np.sqrt(width * height, dtype=np.float32), _ODD_SIZE),
        "odd-shape": far_off(np.divide(np.maximum(width, height), np.minimum(width, height)), _ODD_SHAPE),
    }
    bits: Bits = np.packbits([found[name] for name in FLAGS], axis=0, bitorder="little")[0]
    return bits


def _far_below(values: NDArray[Any], times: float, usual: Mask) -> Mask:
    """Which values are so many `times` lower than the `usual` ones, and beyond their spread too.

    The spread is that of the upper half, which the bad images cannot widen even if they are many.
    """
    least = 1 if values.dtype.kind == "i" else 1e-9
    logs = np.log(np.maximum(values, least, dtype=np.float32))
    middle, upper = np.quantile(logs[usual], [0.5, 0.75])
    below: Mask = logs < middle - max(np.log(times), _QUARTILES * (upper - middle))
    return below


def bits_of(names: Iterable[str]) -> int:
    return sum(1 << FLAGS.index(name) for name in set(names))
