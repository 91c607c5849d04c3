"""Keeping a resize from blowing up a very thin image, of which a crop then takes almost nothing.

To a shorter side of 256, an image of 20000 x 1 takes 4 GB. So its ends are cut off beforehand. Each loses
an even multiple of the shorter side, which leaves the scale and the centre as they were, and with them
the pixels of a central crop. Before a random crop, what is kept lies anywhere.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from loaders.decode import Padded, Pixels
from loaders.geometry import Size
from loaders.hashing import Purpose, root_key
from loaders.jpeg import Box

if TYPE_CHECKING:
    from loaders.samples import Record

LONGEST = 64
"""Times its shorter side, for an image to be left as it is."""


class ResizeAndCrop(NamedTuple):
    """What a transform does, as far as it matters here."""

    shorter_side: int
    crop: int
    is_random: bool

    def window(self, size: Size, seed: Callable[[], int]) -> Box | None:
        """The part of an image that is enough for it, unless that is all."""
        short, long = sorted(size)
        kept = short * max(LONGEST, 2 * self.crop // self.shorter_side)
        margin = (long - kept) // (4 * short) * 2 * short
        if margin <= 0 or short >= self.shorter_side:
            return None
        start = root_key(seed(), Purpose.SAMPLE).item() % (2 * margin + 1) if self.is_random else margin
        stop = start + long - 2 * margin
        return Box(0, start, short, stop) if size.width == long else Box(start, 0, stop, short)


@dataclass(frozen=True)
class Trimmed:
    """A record of which only a window is seen."""

    record: "Record"
    window: Box

    @property
    def size(self) -> Size:
        top, left, bottom, right = self.window
        return Size(bottom - top, right - left)

    def pixels(self, rows: int | None = None) -> Pixels:
        return self.window.of(self.record.pixels())

    def decoder(self, box: Box, padded: bool) -> Callable[[], Padded]:
        decode = self.record.decoder(self.window, padded)
        return lambda: box.of(decode())

    def field(self, name: str) -> Any:
        value = self.record.field(name)
        return value.crop(corners(self.window)) if name == "mask" else value


def corners(box: Box) -> tuple[int, int, int, int]:
    """In Pillow's order."""
    return box.left, box.top, box.right, box.bottom
