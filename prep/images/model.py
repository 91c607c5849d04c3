"""What goes into `prepare` and what comes out."""

from dataclasses import dataclass
from typing import Literal

from prep.images.conventions import Traits

Fit = Literal["shorter", "longer", "area", "crop", "pad"]
Encoding = Literal["jpg", "png", "webp"]
Window = tuple[float, float] | Literal["auto"] | None
Size = tuple[int, int]
"""Width, height."""
FloatBox = tuple[float, float, float, float]
"""Left, top, right, bottom."""

NO_PIXELS = b"shardprep: all zeros"
"""In place of a mask's file, it stands for zeros of the image's size."""

# The reasons that say that the stored pixels do not show the picture.
VANISHED = "nothing shows once the image is laid on the background; try another --background"
NEARLY_BLACK = "the image comes out nearly black; try --window auto or another --window LO:HI"


@dataclass(frozen=True)
class PixelSettings:
    """What the user decides of the stored pixels. docs/pixels.md describes the flags of the same names."""

    size: int = 256
    fit: Fit = "shorter"
    encode: Encoding = "jpg"
    quality: int = 90
    background: tuple[int, int, int] = (255, 255, 255)
    window: Window = None
    ignore_exif: bool = False
    max_pixels: int = 500_000_000


@dataclass(frozen=True)
class Prepared:
    """An image ready to store. All sizes are upright."""

    image: bytes
    followers: dict[str, bytes]
    """The files that were given its geometry, by name."""
    width: int
    height: int
    original_width: int
    original_height: int
    lossless: bool
    """Whether the source's coding was lossless."""
    warning: str | None
    traits: Traits
    orientation: int
    """The EXIF turn that was made."""
    mode: str
    """The source's."""
    measures: bytes
    counts: bytes | None
    """Of the values in its mask."""


class Undecodable(Exception):
    """A file cannot be used, now or on a retry. The message is the reason, without the file's name."""
