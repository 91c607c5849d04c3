"""The one shape in which every decoder hands over a picture.

Opening a file reads only its header and gives a `Source`. Its pixels come later, top to bottom in bands of
whole rows, with the values and the orientation that the file holds. Whoever consumes them never needs the
whole picture.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from prep.images.model import FloatBox, Size, Undecodable

Band = NDArray[Any]
"""Rows x columns x channels. RGB may carry a fourth channel that means nothing."""

Mode = Literal["L", "LA", "La", "P", "RGB", "RGBA", "RGBa", "CMYK", "LAB"]
"""As in Pillow: `P` indexes a palette, and a small `a` is an alpha that the colour is multiplied by."""

Notes = list[str]
"""Warnings about one file, gathered along the way."""

BAND_PIXELS = 1 << 20
MAX_SIDE = 1_000_000
"""A resampler's tables grow with the side, whatever the area."""

LACKS_END = "the file lacks its last bytes"


@dataclass(frozen=True)
class Source:
    """A picture whose header has been read."""

    size: Size
    """As stored, before `orientation` is applied."""
    mode: Mode
    read: Callable[[int], Iterator[Band]]
    """Decodes afresh, with the sides divided (rounding up) by a power of two up to `max_reduction`."""
    lossless: bool
    orientation: int = 1
    """1 to 8, as in EXIF."""
    orientation_is_exif: bool = True
    profile: bytes | None = None
    primaries: int | None = None
    """Those of a wide gamut, if a file without a profile names them; see `prep.images.gamut`."""
    full_scale: float = 255
    """The sample value that stands for white."""
    unbounded: bool = False
    """Whether samples can lie outside 0 to `full_scale`."""
    white_is_zero: bool = False
    shown: "Source | None" = None
    """The picture in the tones that its file asks for, which are used unless the user gives a window."""
    scale_is_arbitrary: bool = False
    """Whether files of its kind are known to differ in scale, so that it may get a window of its own."""
    palette: NDArray[np.uint8] | None = None
    """RGBA entries."""
    transparent: tuple[int, ...] | None = None
    """The one colour, if any, that stands for transparency."""
    max_reduction: int = 1
    reduces_memory: bool = False
    """Whether a reduced read needs no more memory than the pixels that it gives."""
    verbatim: Callable[[int], tuple[bytes, Band] | None] | None = None
    """Of a sound JPEG that all decoders read alike: the file less its metadata, and its reduced greys."""
    shrink: Callable[[int, FloatBox, Size], Band | None] | None = None
    """Decodes at a reduction and resamples a box in one go, as bytes. None leaves the file to `read`."""
    transcode: Callable[[int, FloatBox, Size, bytes], tuple[bytes, Band] | None] | None = None
    """The same, but straight into a JPEG with the given head: that file, and its greys."""

    @property
    def scale_is_open(self) -> bool:
        """Whether the file leaves unsaid which value is white: 16 bits often hold 12, and floats anything."""
        return self.mode != "CMYK" and (self.unbounded or (self.lossless and self.full_scale == 65535))


Encoded = bytes | Callable[[Notes, int], Source]
"""An image file, or a function that opens a picture. That is told `max_pixels`, as it may have to decode."""


def check_size(kind: str, size: Size, max_pixels: int) -> None:
    width, height = size
    if width < 1 or height < 1:
        raise damaged(kind, f"its size is {width}x{height}")
    if width * height > max_pixels:
        raise Undecodable(f"the image is {width}x{height}, more pixels than --max-pixels {max_pixels} allows")
    if max(width, height) > MAX_SIDE:
        raise Undecodable(
            f"the image is {width}x{height}, and a side may have {MAX_SIDE} pixels; cut it into tiles"
        )


def mapped(band: Band, curve: Callable[[Band], Band]) -> Band:
    """`curve(band)` for a curve that takes each sample alone. A table of its values is often far quicker."""
    if band.dtype.kind in "iu" and band.itemsize <= 2:
        low, high = min(0, int(band.min())), max(0, int(band.max()))
        if 2 * (high - low) < band.size:  # A negative sample counts from the table's end.
            return curve(np.concatenate([np.arange(high + 1), np.arange(low, 0)])).take(band, mode="wrap")
    return curve(band)


def band_height(width: int) -> int:
    """The rows in a band."""
    return max(1, BAND_PIXELS // width)


def spans(size: Size) -> Iterator[tuple[int, int]]:
    """The top and bottom of each band."""
    width, height = size
    step = band_height(width)
    return ((top, min(top + step, height)) for top in range(0, height, step))


def grey_palette(levels: int) -> NDArray[np.uint8]:
    """Equal steps from black to white."""
    palette = np.full((levels, 4), 255, np.uint8)
    palette[:, :3] = np.linspace(0, 255, levels).round()[:, None]
    return palette


def cut_short(kind: str) -> Undecodable:
    """The error for a file that lacks part of its picture."""
    return Undecodable(
        f"the {kind} file is truncated and part of the picture is lost; copy or download it again"
    )


def damaged(kind: str, cause: object) -> Undecodable:
    """The error for a file that contradicts its format."""
    return Undecodable(f"the {kind} file is damaged ({cause}); replace it with a sound copy")
