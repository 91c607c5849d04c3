"""What can be done to a picture, with every random choice already made.

A step is a tuple of numbers, so a list of them goes to the kernel as it is. `prep.kernel.reference` says in a
line or two what each one means.
"""

import struct
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple, get_args

from PIL.Image import Resampling

Colour = tuple[int, int, int]


class Padding(IntEnum):
    """What lies beyond a picture's edge, named as in NumPy and torchvision."""

    CONSTANT = 0
    EDGE = 1
    REFLECT = 2
    SYMMETRIC = 3


class Crop(NamedTuple):
    """It may overhang. If it does not, and comes first, then little else is decoded."""

    top: int
    left: int
    height: int
    width: int
    padding: Padding = Padding.CONSTANT
    red: int = 0
    green: int = 0
    blue: int = 0


class Resize(NamedTuple):
    """A crop right after it spares the work on the rest, and a horizontal flip after that is free."""

    height: int
    width: int
    filter: Resampling


class Flip(NamedTuple):
    is_horizontal: bool


class Affine(NamedTuple):
    """The new pixel at (x, y) shows the old one at (a x + b y + c, d x + e y + f), or else this colour."""

    a: float
    b: float
    c: float
    d: float
    e: float
    f: float
    filter: Resampling = Resampling.NEAREST
    red: int = 0
    green: int = 0
    blue: int = 0


class Blur(NamedTuple):
    """Gaussian, over so many pixels to each side. Both must be fewer than the picture has."""

    down: int
    across: int
    sigma: float


class BoxBlur(NamedTuple):
    """Pillow's stand-in for a Gaussian: three passes of a box, which repeat the picture's edge."""

    sigma: float


class Brightness(NamedTuple):
    factor: float


class Contrast(NamedTuple):
    factor: float


class Saturation(NamedTuple):
    """A factor of 0 makes the picture grey."""

    factor: float


class Sharpness(NamedTuple):
    factor: float


class Hue(NamedTuple):
    turn: float
    """A part of the circle, from -0.5 to 0.5."""
    in_bytes: bool
    """Whether hue and saturation are cut to bytes on the way, as in Pillow. For tensors they are not."""


class Posterise(NamedTuple):
    bits: int


class Solarise(NamedTuple):
    threshold: float
    """Values from here up are inverted, so 0 inverts all."""


class BrightenBelow(NamedTuple):
    threshold: int
    addition: int


class Permute(NamedTuple):
    """The old channels that become these. No two are the same."""

    red: int
    green: int
    blue: int


class Autocontrast(NamedTuple):
    pass


class Equalise(NamedTuple):
    pass


Step = (
    Crop
    | Resize
    | Flip
    | Affine
    | Blur
    | Brightness
    | Contrast
    | Saturation
    | Sharpness
    | Hue
    | Posterise
    | Solarise
    | BrightenBelow
    | Autocontrast
    | Equalise
    | BoxBlur
    | Permute
)
"""In the order of their codes in c/steps.c."""


class _Codes(dict[type, int]):
    def __missing__(self, kind: type) -> int:
        return self[kind.__mro__[1]]  # to the kernel, a subclass is the same step


_CODES = _Codes({kind: code for code, kind in enumerate(get_args(Step))})


def packed(steps: Iterable[Step]) -> bytes:
    numbers: list[float] = []
    for step in steps:
        numbers += (_CODES[type(step)], *step)
    return struct.pack(f"{len(numbers)}d", *numbers)
