"""One stored sample, wherever it lies. Nothing is read until it is asked for."""

from typing import Protocol

from PIL import Image

from loaders.pixels.pictures import Picture
from prep.format import ShardError


class Record(Protocol):
    def picture(self) -> Picture:
        """The sample's image."""

    def opened(self, name: str) -> Image.Image:
        """A member that is a picture of values, in the mode that it was stored in."""

    def member(self, name: str, default: bytes) -> bytes:
        """The bytes of a member, which the sample may lack."""

    def number(self, name: str) -> int:
        """A column of the index."""

    def path(self) -> str: ...

    def error(self, what: str) -> ShardError:
        """Names the sample, given what is wrong with it."""
