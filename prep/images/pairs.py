"""Give a second image its image's geometry, at its own scale.

An ordinary picture is prepared as the image is. The samples of a 16-bit or float one are measurements, among
which 0 or NaN may stand for "unknown". So they are only ever picked (nearest neighbour), never averaged or
scaled, and are stored as a NumPy array.
"""

import io
import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from prep.images.conventions import Conventions, PairLook, Traits
from prep.images.decode import open_source
from prep.images.decode.arrays import is_array, open_array
from prep.images.decode.source import Band, Encoded, Notes, Source, check_size
from prep.images.encode import check_encodable
from prep.images.frame import Followed, Frame, orientation_of
from prep.images.geometry import Geometry, centre, set_upright, turned
from prep.images.masks import picked
from prep.images.model import Size, Undecodable
from prep.images.pipeline import reduction_for, render

_SHAPE_TOLERANCE = 0.01
_AS_ASKED = Conventions(contrast=False)


def follow_with_pair(name: str, data: Encoded, frame: Frame, notes: Notes) -> Followed:
    settings, image = frame.settings, frame.geometry
    opener = open_array(data) if isinstance(data, bytes) and is_array(data) else data
    pair = open_source(opener, notes, settings.max_pixels)
    turns = _orientations(pair, frame)
    turn = turns[-1 if frame.conventions.masks_drawn == "upright" else 0]
    size = turned(pair.size, turn)
    geometry = _geometry(image, size, scale := _scale(size, image.original))
    check_size("image", geometry.canvas, settings.max_pixels)
    channels = len(pair.mode) if _holds_values(pair) else 0
    if channels:
        with frame.alone_if_huge(pair):
            values = set_upright(picked(pair, turn, geometry), turn)
        stored = _encoded(centre(values, geometry.canvas, 0, geometry.corner))
    else:
        check_encodable(geometry.canvas, settings.encode)
        pair = pair.shown or pair
        reduction = reduction_for(pair, geometry)
        with frame.alone_if_huge(pair, reduction):
            stored, *_ = render(
                pair, turn, geometry, reduction, replace(settings, window=None), _AS_ASKED, notes
            )
    return Followed(stored, Traits(pairs=(PairLook(name, channels, float(scale), len(turns) > 1),)))


def _holds_values(pair: Source) -> bool:
    """The 10 or 12 bits of a lossy photo are only finer shades."""
    is_deep = pair.scale_is_open or (pair.lossless and pair.full_scale > 255)
    return is_deep and pair.mode not in ("P", "CMYK", "LAB")


def _orientations(pair: Source, frame: Frame) -> list[int]:
    """How the pair may be turned: as it says itself, or else as its image was, or not at all."""
    own, wanted = orientation_of(pair, frame.settings), frame.geometry.original
    candidates = [own] if own != 1 or frame.orientation == 1 else [frame.orientation, 1]
    if fitting := [one for one in candidates if _has_shape(turned(pair.size, one), wanted)]:
        return fitting
    width, height = turned(pair.size, own)
    raise Undecodable(
        f"it is {width}x{height}, another shape than its image's {wanted[0]}x{wanted[1]}; crop both alike"
    )


def _has_shape(size: Size, other: Size) -> bool:
    """To within a pixel of the coarser one, or a percent."""
    one, two = size[0] * other[1], size[1] * other[0]
    return abs(one - two) <= max(*size, *other, _SHAPE_TOLERANCE * one)


def _scale(size: Size, image: Size) -> Fraction:
    """The simplest ratio that gives the longer side to within a pixel of the coarser picture."""
    axis = int(image[1] > image[0])
    coarse, fine = sorted((size[axis], image[axis]))
    for denominator in range(1, coarse + 1):
        ratio = Fraction(round(fine * denominator / coarse), denominator)
        if abs(fine / ratio - coarse) < 1:
            break
    return ratio if size[axis] == fine else 1 / ratio


def _geometry(image: Geometry, size: Size, scale: Fraction) -> Geometry:
    """The pair shows what its image does, from edge to edge.

    But at a whole scale, a remainder of less than one of the image's pixels is cut off on the right and
    below, as is the custom in super-resolution. So its pixels stay as they are.
    """

    def times(lengths: Size) -> Size:
        return max(1, round(lengths[0] * scale)), max(1, round(lengths[1] * scale))

    exact = times(image.original)
    is_cut = scale.denominator == 1 and all(0 <= a - b < scale for a, b in zip(size, exact, strict=True))
    across, down = (a / b for a, b in zip(exact if is_cut else size, image.original, strict=True))
    left, top, right, bottom = image.box
    left, top = math.floor(left * across + 0.5), math.floor(top * down + 0.5)
    right, bottom = max(round(right * across), left + 1), max(round(bottom * down), top + 1)
    box = min(left, size[0] - 1), min(top, size[1] - 1), min(right, size[0]), min(bottom, size[1])
    scaled, canvas = times(image.scaled), times(image.canvas)
    x, y = (
        min(round((outer - inner) // 2 * scale), room - side)
        for outer, inner, room, side in zip(image.canvas, image.scaled, canvas, scaled, strict=True)
    )
    return Geometry(size, box, scaled, canvas, (x, y))


def _encoded(values: Band) -> bytes:
    """Rows by columns, and by channels if there are several. The loader gives float32, so no more is kept."""
    with np.errstate(over="ignore"):
        values = values.astype(values.dtype.newbyteorder("<") if values.itemsize <= 2 else "<f4")
    np.save(file := io.BytesIO(), values[..., 0] if values.shape[2] == 1 else values, allow_pickle=False)
    return file.getvalue()
