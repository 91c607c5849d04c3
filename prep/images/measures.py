"""The few numbers from which an image's quality flags follow. Resize takes them while it has the pixels."""

import math
import struct
from collections.abc import Callable

import numpy as np
from PIL import Image

from prep import kernel
from prep.images.bars import plain_run
from prep.kernel.reference import Pixels

MEASURES = np.dtype(
    [
        ("sharpness", "<f2"),  # in the smoothest direction: 0 for a gradient, 2 for hard edges, 3 for noise
        ("darkest", "u1"),  # grey levels, leaving out a few stray pixels
        ("median", "u1"),
        ("lightest", "u1"),
        ("contrast", "<u2"),  # between those, or if that is faint, between small patches in colour
        ("on_white", "?"),  # whether it lies on a plain white ground, as a product or a page does
    ]
)
_PACKING = struct.Struct("<eBBBH?")

FLAT = 8
"""The contrast that noise and compression leave in a picture of one colour."""
WHITE = 248

_MOST_SIDE = 200  # A picture is judged at no more pixels than this squared, so `--size` changes few flags.
_SHARP = 1.4
_RINGING = 4  # pixels beside a bar, into which compression spreads its edge
_FAINT, _PATCH = 20, 5
_MOST_OF_THE_RIM = 0.8


def halvings_for(size: tuple[int, ...]) -> int:
    """How often a picture is halved before it is judged."""
    needed = (math.isqrt(size[0] * size[1]) // (_MOST_SIDE + 1)).bit_length()
    return min(needed, min(size).bit_length() - 1, kernel.MOST_HALVINGS)


def measure(pixels: Pixels, in_colour: Callable[[], Pixels] | None = None) -> bytes:
    """The `MEASURES` of sRGB pixels with an unused fourth channel, or of their greys alone.

    For greys, `in_colour` gives the former.
    """
    grey = kernel.reduced_to_grey(pixels, halvings := halvings_for(pixels.shape[:2]))
    rows, columns = _between_bars(grey), _between_bars(grey.T)
    picture = grey[rows, columns]
    darkest, median, lightest, changes = kernel.survey(picture)
    contrast = lightest - darkest
    if contrast <= _FAINT:  # It may be only noise; or a word on a page, or two colours of one grey.
        contrast = _between_patches(in_colour() if in_colour else pixels, 1 << halvings, rows, columns)
    sharpness = _sharpness(changes) if min(picture.shape) >= 4 else 2
    on_white = median >= WHITE and _is_on_white(picture)
    return _PACKING.pack(sharpness, darkest, median, lightest, contrast, on_white)


def _between_bars(rows: Pixels) -> slice:
    """Padding is no part of the picture: it would lend a dark one light, and a blurry one sharp edges."""
    bar = (before := plain_run(rows)) and min(before, plain_run(rows[::-1]))
    cut = bar + _RINGING
    if not bar or len(rows) - 2 * cut < _RINGING:
        return slice(None)
    # A bar ends in a straight edge. The margin round an object, or a clear sky, does not.
    steps = np.abs(rows[[bar + 1, -bar - 2]].astype(np.int16) - rows[0])
    return slice(cut, -cut) if 2 * np.count_nonzero(steps > FLAT) > steps.size else slice(None)


def _between_patches(pixels: Pixels, scale: int, *inside: slice) -> int:
    """The most that small patches differ in one channel, `inside` the picture as reduced by `scale`."""
    shape = (side // scale for side in pixels.shape[:2])
    (top, bottom, _), (left, right, _) = map(slice.indices, inside, shape)
    size = -((left - right) // _PATCH), -((top - bottom) // _PATCH)
    image = Image.frombuffer("RGBX", pixels.shape[1::-1], np.ascontiguousarray(pixels), "raw", "RGBX", 0, 1)
    patches = image.resize(
        size, Image.Resampling.BOX, (scale * left, scale * top, scale * right, scale * bottom)
    )
    return int(np.ptp(np.asarray(patches)[..., :3], (0, 1)).max())


def _sharpness(changes: list[tuple[float, float]]) -> float:
    """Across a blurred edge, two steps change a pixel twice as much as one; across a sharp one, no more.

    The ratio ignores contrast and plain areas, so a faint picture or a small subject still counts as sharp.
    A shaken camera blurs in one direction only, and a slanting shake softens rows or columns too.
    """
    across, down, *slanting = (max(4 - (two + 0.01) / (one + 0.01), -4) for one, two in changes)
    return min(across, down) if min(across, down) > _SHARP else min(across, down, *slanting)


def _is_on_white(grey: Pixels) -> bool:
    rim = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    return bool(np.count_nonzero(rim >= WHITE) >= _MOST_OF_THE_RIM * len(rim))
