"""What can be done to a picture, with every random choice already made.

A step is a tuple of numbers, so a list of them goes to the kernel as it is. `prep.kernel.reference` says in a
line or two what each one means.
"""

import struct
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple, get_args

from PIL.Image import Resampling


class Padding(IntEnum):
    """What lies beyond a picture's edge, named as in NumPy and torchvision."""

    CONSTANT = 0
    EDGE = 1
    REFLECT = 2
    SYMMETRIC = 3


class Crop(NamedTuple):
    """It may overhang. As the first step, it is all that is decoded."""

    top: int
    left: int
    height: int
    width: int
    padding: Padding = Padding.CONSTANT
    red: int = 0
    green: int = 0
    blue: int = 0


class Resize(NamedTuple):
    """Of what lies between four edges, which may cut through pixels. The filter also sees what is around it."""

    height: int
    width: int
    filter: Resampling
    top: float
    left: float
    bottom: float
    right: float
    mirror: bool = False
    """Swap left and right too, which is free."""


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
    shift: int
    """From 0 to 255, in 256ths of the circle."""


class Posterise(NamedTuple):
    bits: int


class Solarise(NamedTuple):
    threshold: float
    """Values from here up are inverted, so 0 inverts all."""


class BrightenBelow(NamedTuple):
    threshold: int
    addition: int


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
)
"""In the order of their codes in c/steps.c."""

_CODES = {kind: code for code, kind in enumerate(get_args(Step))}


def packed(steps: Iterable[Step]) -> bytes:
    numbers: list[float] = []
    for step in steps:
        numbers += (_CODES[type(step)], *step)
    return struct.pack(f"{len(numbers)}d", *numbers)
