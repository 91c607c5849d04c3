"""Which part of a picture is stored, at what size, and which way up.

A `Geometry` is made for the upright picture. Turning a photo is costly, so the geometry is turned instead
(`as_stored`), the picture is resampled as it lies in the file, and only the small result is set upright. A
mask follows the same geometry.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from prep.images.decode.source import Band
from prep.images.model import Fit, Size

Box = tuple[int, int, int, int]
"""Left, top, right, bottom."""

# For each EXIF orientation, what sets the stored picture upright: mirror x, mirror y, then swap the axes.
_TURNS = {
    1: (False, False, False),
    2: (True, False, False),
    3: (True, True, False),
    4: (False, True, False),
    5: (False, False, True),
    6: (False, True, True),
    7: (True, True, True),
    8: (True, False, True),
}


@dataclass(frozen=True)
class Geometry:
    """`box` of a picture of size `original` is resampled to `scaled`, and that is centred on `canvas`."""

    original: Size
    box: Box
    scaled: Size
    canvas: Size
    corner: tuple[int, int] | None = None
    """Where it lies on the canvas instead, as a pair must in order to stay on its image."""

    @property
    def changes_nothing(self) -> bool:
        """Whether the picture is already as it should be."""
        return self.original == self.scaled == self.canvas and self.box == (0, 0, *self.original)

    @property
    def shrinkage(self) -> float:
        """Source pixels to a stored pixel, along the axis that shrinks less."""
        left, top, right, bottom = self.box
        return min((right - left) / self.scaled[0], (bottom - top) / self.scaled[1])

    def as_stored(self, orientation: int) -> "Geometry":
        """The same geometry for the picture as it lies in a file of this orientation."""
        mirror_x, mirror_y, swap = _TURNS[orientation]
        left, top, right, bottom = self.box
        width, height = turned(self.original, orientation)
        if swap:
            left, top, right, bottom = top, left, bottom, right
        if mirror_x:
            left, right = width - right, width - left
        if mirror_y:
            top, bottom = height - bottom, height - top
        scaled, canvas = turned(self.scaled, orientation), turned(self.canvas, orientation)
        return Geometry((width, height), (left, top, right, bottom), scaled, canvas)

    def nearest(self, orientation: int) -> tuple[Band, Band]:
        """The stored columns and rows under the centres of the scaled pixels.

        Ties are broken in the upright picture, so the result does not depend on how the file happens to lie.
        """
        mirror_x, mirror_y, swap = _TURNS[orientation]
        columns, rows = (
            start + (2 * np.arange(count) + 1) * (end - start) // (2 * count)
            for start, end, count in zip(self.box[:2], self.box[2:], self.scaled, strict=True)
        )
        if swap:
            columns, rows = rows, columns
        width, height = turned(self.original, orientation)
        return (width - 1 - columns[::-1] if mirror_x else columns), (
            height - 1 - rows[::-1] if mirror_y else rows
        )


def geometry_of(original: Size, size: int, fit: Fit) -> Geometry:
    """Apply `--size` and `--fit`. Only `crop` and `pad`, which promise a square, ever enlarge."""
    width, height = original
    whole = (0, 0, width, height)
    if size and fit == "crop":
        side = min(original)
        left, top = (width - side) // 2, (height - side) // 2
        return Geometry(original, (left, top, left + side, top + side), (size, size), (size, size))
    length = {"shorter": min(original), "area": math.sqrt(width * height)}.get(fit, max(original))
    if not size or (length <= size and fit != "pad"):
        return Geometry(original, whole, original, original)
    scaled = max(1, round(width * size / length)), max(1, round(height * size / length))
    return Geometry(original, whole, scaled, (size, size) if fit == "pad" else scaled)


def turned(size: Size, orientation: int) -> Size:
    """The upright size of a stored picture, or the reverse."""
    return (size[1], size[0]) if _TURNS[orientation][2] else size


def to_upright(orientation: int) -> NDArray[np.int64]:
    """The 2×3 matrix that undoes an EXIF orientation, for a point (x, y, 1) in fractions of the sides."""
    mirror_x, mirror_y, swap = _TURNS[orientation]
    rows = [(-1, 0, 1) if mirror_x else (1, 0, 0), (0, -1, 1) if mirror_y else (0, 1, 0)]
    return np.array(rows[::-1] if swap else rows)


def set_upright(pixels: Band, orientation: int) -> Band:
    """Undo an EXIF orientation."""
    if orientation == 1:
        return pixels
    mirror_x, mirror_y, swap = _TURNS[orientation]
    # Moving a pixel as one item is several times faster than moving its channels.
    items = np.ascontiguousarray(pixels).view(f"V{pixels.shape[2] * pixels.itemsize}")
    items = items[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1]
    return (items.swapaxes(0, 1) if swap else items).copy().view(pixels.dtype)


def centre(
    pixels: Band, canvas: Size, fill: tuple[int, ...] | int, corner: tuple[int, int] | None = None
) -> Band:
    """Pad to the canvas. Unless a `corner` is given, an odd pixel goes to the right or the bottom."""
    height, width, channels = pixels.shape
    if (width, height) == canvas:
        return pixels
    padded = np.full((canvas[1], canvas[0], channels), fill, pixels.dtype)
    left, top = corner or ((canvas[0] - width) // 2, (canvas[1] - height) // 2)
    padded[top : top + height, left : left + width] = pixels
    return padded
