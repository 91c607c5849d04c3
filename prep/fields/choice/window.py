"""The one window of a dataset's deep images: a round one, so that more of the same data fits it too."""

import math
from collections.abc import Sequence
from dataclasses import replace

from prep.images import Conventions
from prep.images.conventions import FLOAT_SCALE, INTEGER_SCALE, Levels, Span

_DIM = 1 / 8
"""Data that takes no more of a window than this deserves a narrower one."""
_FEWEST_BITS = 8


def choose_window(deep: Sequence[Levels], earlier: Span | None, in_minority: bool) -> Conventions:
    """`in_minority`: most images have 8 bits, so these are probably pictures like them, at full scale."""
    if not deep:
        return Conventions()
    floats = [levels for levels in deep if levels.full_scale == FLOAT_SCALE]
    unit_floats = 0 < len(floats) < len(deep) and _holds((0, FLOAT_SCALE), _needed(floats))
    sharing = [levels for levels in deep if not (unit_floats and levels.full_scale == FLOAT_SCALE)]
    needed = _needed(sharing)
    full = (0, max(levels.full_scale for levels in sharing))
    fresh = Conventions(_rounded(needed, full, in_minority), unit_floats)
    if earlier is None or not _holds(earlier, needed):
        return fresh
    return min(
        (replace(fresh, window=earlier), fresh),
        key=lambda conventions: sum(map(conventions.loses, sharing)),
    )


def spelled(window: Span) -> str:
    """As `--window` takes it."""
    return ":".join(f"{value:.10g}" for value in window)


def _needed(deep: Sequence[Levels]) -> Span:
    """The range of all values, or without the strays if they would leave little room for the rest."""
    low, high = min(levels.low for levels in deep), max(levels.high for levels in deep)
    if not (varied := [levels for levels in deep if levels.low < levels.high]):
        return low, high
    inner = min(levels.inner_low for levels in varied), max(levels.inner_high for levels in varied)
    return inner if inner[1] - inner[0] <= _DIM * (high - low) else (low, high)


def _holds(window: Span, values: Span) -> bool:
    return window[0] <= values[0] and values[1] <= window[1]


def _rounded(needed: Span, full: Span, in_minority: bool) -> Span:
    """The full scale of the type, a whole number of bits, or round numbers, whichever first suits."""
    low, high = needed
    if _holds(full, needed):
        used = high / full[1]
        # Sensors give up to 14 bits, so whatever is brighter was meant for all 16.
        if low == high or (in_minority and used > _DIM) or (used > 1 / 4 and high - low > _DIM * full[1]):
            return full
    bits = math.ceil(high).bit_length()
    if low >= 0 and bits >= _FEWEST_BITS and high - low > _DIM * 2**bits:
        return 0, INTEGER_SCALE if bits == 15 else 2**bits - 1
    if low == high:
        return min(low, 0), max(high, 0)
    digits = -math.floor(math.log10((high - low) / 2))
    step = 10.0**-digits
    return round(math.floor(low / step) * step, digits), round(math.ceil(high / step) * step, digits)
