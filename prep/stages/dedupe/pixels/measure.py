"""Measure one image for its quality flags, in the small grey picture that its signature is made from."""

import cv2
import numpy as np

from prep.quality.measures import FLAT, WHITE
from prep.stages.dedupe.pixels.decode import Pixels, decode_colour, decode_grey, plain_run, rescale

SIDE = 128
"""About the shorter side at which a picture is judged, so that `--size` changes few flags."""

_SAMPLED_SIDE = 48  # at most, for the levels
_STRAY = 500  # one pixel in so many is left out at either end
_SHARP = 1.4
_RINGING = 4  # pixels beside a bar, into which compression spreads its edge
_FAINT, _PATCH = 20, 5
_MOST_OF_THE_RIM = 0.8


def _apart(down: int, right: int) -> tuple[tuple[slice, slice], ...]:
    """Two parts of a picture, whose pixels lie this far from each other."""
    return tuple(
        (slice(max(y, 0), min(y, 0) or None), slice(max(x, 0), min(x, 0) or None))
        for y, x in ((down, right), (-down, -right))
    )


_STEPS = [(*_apart(y, x), *_apart(2 * y, 2 * x)) for y, x in ((0, 1), (1, 0), (1, 1), (1, -1))]


def measures(data: bytes, grey: Pixels | None = None) -> tuple[float, int, int, int, int, bool]:
    """The `MEASURES` of a stored image. `grey` is its `decode_grey` at `SIDE`, if the caller has that."""
    grey = decode_grey(data, SIDE) if grey is None else grey
    while min(grey.shape) > 1.5 * SIDE:
        height, width = (side // 2 for side in grey.shape)
        grey = rescale(grey[: 2 * height, : 2 * width], width, height)
    inside = _between_bars(grey), _between_bars(grey.T)
    picture = grey[inside]
    every = 1 + min(picture.shape) // _SAMPLED_SIDE
    levels = picture[::every, ::every].flatten()
    levels.sort(kind="stable")  # a radix sort
    stray = len(levels) // _STRAY
    darkest, median, lightest = levels.item(stray), levels.item(len(levels) // 2), levels.item(-1 - stray)
    contrast = lightest - darkest
    if contrast <= _FAINT:  # It may be only noise; or a word on a page, or two colours of one grey.
        colour = rescale(decode_colour(data), *grey.shape[::-1])[inside]
        patches = rescale(colour, *(-(-side // _PATCH) for side in picture.shape[::-1]))
        contrast = int(np.ptp(patches, axis=(0, 1)).max())
    return _sharpness(picture), darkest, median, lightest, contrast, median >= WHITE and _is_on_white(picture)


def _between_bars(rows: Pixels) -> slice:
    """Padding is no part of the picture: it would lend a dark one light, and a blurry one sharp edges."""
    bar = (before := plain_run(rows)) and min(before, plain_run(rows[::-1]))
    cut = bar + _RINGING
    if not bar or len(rows) - 2 * cut < _RINGING:
        return slice(None)
    # A bar ends in a straight edge. The margin round an object, or a clear sky, does not.
    steps = np.abs(rows[[bar + 1, -bar - 2]].astype(np.int16) - rows[0])
    return slice(cut, -cut) if np.mean(steps > FLAT) > 0.5 else slice(None)


def _sharpness(grey: Pixels) -> float:
    """Across a blurred edge, two steps change a pixel twice as much as one; across a sharp one, no more.

    The ratio ignores contrast and plain areas, so a faint picture or a small subject still counts as sharp.
    A shaken camera blurs in one direction only.
    """
    if min(grey.shape) < 4:
        return 2
    least = 4.0
    for number, (a, b, c, d) in enumerate(_STEPS):
        if number == 2 and least > _SHARP:  # A slanting shake would have softened rows or columns too.
            break
        least = min(least, 4 - _change(grey[c], grey[d]) / _change(grey[a], grey[b]))
    return least


def _change(first: Pixels, second: Pixels) -> float:
    """The mean squared difference, which is never quite zero."""
    return cv2.norm(first, second, cv2.NORM_L2SQR) / first.size + 0.01


def _is_on_white(grey: Pixels) -> bool:
    rim = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    return bool(np.mean(rim >= WHITE) >= _MOST_OF_THE_RIM)
