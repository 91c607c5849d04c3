"""Keeping a resize from blowing up a very thin image, of which a crop then takes almost nothing.

To a shorter side of 256, an image of 20000 x 1 takes 4 GB. So what the crop will not see is cut out
beforehand. Each half loses an even multiple of the shorter side, which leaves the scale and the centre as
they were, and with them the pixels of a central crop. Before a random crop, what is kept lies anywhere.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from loaders.order.hashing import Integers, Purpose, root_key
from loaders.pixels.pictures import Size

_LONGEST = 64  # times its shorter side, for an image to be left as it is

Place = Literal["centre", "centre and corners", "anywhere"]


class Trim(NamedTuple):
    """The rows or the columns to keep."""

    lines: Integers
    axis: int


class ResizeAndCrop(NamedTuple):
    """What a transform does, as far as it matters here."""

    shorter_side: int
    crop: int
    place: Place = "centre"

    def trim(self, size: Size, seed: Callable[[], int]) -> Trim | None:
        """The part of an image that is enough for it, unless that is all."""
        short, long = sorted(size)
        enough = short * max(_LONGEST, 8 * self.crop // self.shorter_side)
        margin = (long - enough) // (4 * short) * 2 * short
        if margin <= 0 or short >= self.shorter_side:
            return None
        lines = np.arange(long - 2 * margin)
        if self.place == "anywhere":
            lines += root_key(seed(), Purpose.SAMPLE).item() % (2 * margin + 1)
        elif self.place == "centre":
            lines += margin
        else:
            lines += margin * (3 * lines // len(lines))
        return Trim(lines, axis=int(size.width == long))


def is_thin(size: Size) -> bool:
    height, width = size
    return width > _LONGEST * height or height > _LONGEST * width
