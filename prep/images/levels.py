"""Measure the values of a deep image as its bands go by."""

import numpy as np

from prep.images.conventions import Levels, Span
from prep.images.decode.source import Band, Source

_MOST_PICKED, _MOST_SORTED = 1 << 17, 1 << 14
_AUTO_PERCENTILES = (0.1, 99.9)
_STRAY_SHARE, _FEWEST_STRAYS = 1 / 5000, 3  # Dead or hot pixels, at each end of the range.
_NEARLY_BLACK = 1 / 8  # Where 13 bits in 16 end.


def colours_of(source: Source) -> int:
    """The channels that are not alpha."""
    return {"L": 1, "LA": 1, "La": 1, "P": 1, "CMYK": 4}.get(source.mode, 3)


class Meter:
    """Keeps the extremes of the finite values, and an even selection of them."""

    def __init__(self, source: Source) -> None:
        self._source, self._colours = source, colours_of(source)
        self._step = _step(source.size[0] * source.size[1] * self._colours, _MOST_PICKED)
        self._picked: list[Band] = []
        self.low, self.high = np.inf, -np.inf

    def add(self, band: Band) -> None:
        values = band[..., : self._colours].ravel()
        values = values[np.isfinite(values)] if values.dtype.kind == "f" else values
        if len(values):
            self.low, self.high = min(self.low, float(values.min())), max(self.high, float(values.max()))
            self._picked.append(values[:: self._step].copy())

    def picked(self) -> Band:
        return np.concatenate([[], *self._picked], dtype=np.float64)

    def levels(self) -> Levels | None:
        """None if no value is finite."""
        if self.low > self.high:
            return None
        values = np.concatenate(self._picked)
        values = np.sort(
            values[:: _step(len(values), _MOST_SORTED)].astype(np.promote_types(values.dtype, "f"))
        )
        # However common, an extreme may be a marker, such as -9999 for the sea in a height map.
        between = values[(values > self.low) & (values < self.high)]
        strays = max(_FEWEST_STRAYS, int(len(values) * _STRAY_SHARE))
        inner = self.low, self.high
        if len(between) > 2 * strays:
            low, high = between[[strays, -1 - strays]].tolist()
            inner = (low, high) if low < high else inner
        return Levels(self._source.full_scale, self.low, self.high, *inner, self._source.scale_is_arbitrary)

    def is_nearly_black(self, window: Span) -> bool:
        black, white = window[::-1] if self._source.white_is_zero else window
        lit = (self.picked() - black) / (white - black) > _NEARLY_BLACK
        return bool(lit.sum() <= len(lit) / 200)


def _step(count: int, most: int) -> int:
    """Prime to the width's usual factors and to the channels, or it would pick some columns alone."""
    return 1 + count // most // 6 * 6


def own_window(source: Source) -> Span:
    """What `--window auto` gives this image, which takes a pass of its own."""
    meter = Meter(source)
    for band in source.read(1):
        meter.add(band)
    if meter.low >= meter.high:
        return min(0, meter.low), max(source.full_scale, meter.high)
    low, high = np.percentile(meter.picked(), _AUTO_PERCENTILES, method="nearest").tolist()
    return (low, high) if low < high else (meter.low, meter.high)
