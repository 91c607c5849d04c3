"""What an image and the files that follow it, such as its mask, have in common while they are prepared."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from prep.images.conventions import Conventions, Traits
from prep.images.decode.source import Encoded, Notes, Source
from prep.images.geometry import Geometry
from prep.images.model import PixelSettings

HUGE_PIXELS = 64_000_000

Exclusive = Callable[[], AbstractContextManager[object]]


class Frame(NamedTuple):
    geometry: Geometry
    orientation: int
    """Of the image."""
    settings: PixelSettings
    conventions: Conventions
    exclusive: Exclusive

    def alone_if_huge(self, source: Source, reduction: int = 1) -> AbstractContextManager[object]:
        held = source.size[0] * source.size[1] // (reduction**2 if source.reduces_memory else 1)
        return self.exclusive() if held > HUGE_PIXELS else nullcontext()


class Followed(NamedTuple):
    stored: bytes
    traits: Traits
    counts: bytes | None = None
    """The `COUNTS` of a mask, unless they are too many to keep."""


Follower = Callable[[Encoded, Frame, Notes], Followed]
"""Gives a file its image's geometry."""


def orientation_of(source: Source, settings: PixelSettings) -> int:
    return 1 if settings.ignore_exif and source.orientation_is_exif else source.orientation
