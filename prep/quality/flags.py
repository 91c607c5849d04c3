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
from prep.quality.measures import FLAT, NEARLY_BLACK, NEARLY_WHITE

Bits = NDArray[np.uint8]
"""A byte of flags for each image, as `prep.flags` orders them."""

_SOFT = 0.9
_DIM, _PALE = 80, 145
"""Nothing in a dim picture is lighter than the first, and nothing in a pale one darker than the second."""
_ODD_SIZE, _ODD_SHAPE = 4, 2
"""Times the usual length of a side, and the usual ratio of the longer side to the shorter."""
_QUARTILES = 4
"""How far from the median an image stands out. In a normal distribution, 0.3% lie so far to one side."""


def flags_of(measures: NDArray[np.void], width: Ints, height: Ints) -> Bits:
    """The flags of distinct images, from their `MEASURES` and the sizes of their originals."""
    blank = measures["contrast"] <= FLAT
    usual = ~blank if not blank.all() else blank
    sharpness, darkest, median, lightest = (
        measures[n] for n in ("sharpness", "darkest", "median", "lightest")
    )
    full_frame = ~measures["on_ground"]

    def far_below(values: NDArray[Any], times: float) -> Mask:
        return _far_below(values, times, usual)

    def far_off(values: NDArray[Any], times: float) -> Mask:
        return far_below(values, times) | far_below(1 / values, times)

    dim = (lightest < _DIM) & far_below(lightest, 2)
    mostly_black = (median <= NEARLY_BLACK) & full_frame & far_below(median, 4)
    pale = (darkest > _PALE) & far_below(255 - darkest, 1.6)
    mostly_white = (median >= NEARLY_WHITE) & full_frame & far_below(255 - median, 4)
    found = {
        "blurry": (sharpness < _SOFT) & ~blank & far_below(sharpness, 1.6),
        "dark": dim | mostly_black,
        "bright": pale | mostly_white,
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
    least = 1 if values.dtype == np.uint8 else 1e-9
    logs = np.log(np.maximum(values, least, dtype=np.float32))
    middle, upper = np.quantile(logs[usual], [0.5, 0.75])
    below: Mask = logs < middle - max(np.log(times), _QUARTILES * (upper - middle))
    return below


def bits_of(names: Iterable[str]) -> int:
    return sum(1 << FLAGS.index(name) for name in set(names))
