"""Stored images as small `data:` URLs, at a bounded cost whatever their size."""

import base64
import io
import logging
from collections.abc import Callable

import numpy as np
from PIL import Image

from prep.commands.report.page.model import Stored, Tile
from prep.errors import PrepError

SIDE = 192
"""The page draws them at about two thirds of this, so that they stay sharp on dense screens."""

# Only `--size 0` on very large originals comes near either limit.
_MOST_PIXELS = 80_000_000
_MOST_BYTES_IN_ALL = 500_000_000

log = logging.getLogger(__name__)


class Thumbnails:
    """Draws each stored image once. `read` takes the fields of `Stored`."""

    def __init__(self, read: Callable[[str, int, int, int], bytes]) -> None:
        self._read = read
        self._drawn: dict[Stored, str | None] = {}
        self._bytes_left = _MOST_BYTES_IN_ALL
        self.damage: str | None = None
        """The first error, if any image could not be read."""

    def url(self, tile: Tile) -> str | None:
        return self._url(tile, tile.stored, _shrunk)

    def mask_url(self, tile: Tile) -> str | None:
        return self._url(tile, tile.mask, _coloured)

    def _url(self, tile: Tile, stored: Stored | None, to_jpeg: Callable[[bytes], bytes]) -> str | None:
        if stored is None or tile.size is None or tile.size[0] * tile.size[1] > _MOST_PIXELS:
            return None
        if stored not in self._drawn:
            self._drawn[stored] = self._draw(stored, to_jpeg)
        return self._drawn[stored]

    def _draw(self, stored: Stored, to_jpeg: Callable[[bytes], bytes]) -> str | None:
        if stored.length > self._bytes_left:
            return None
        self._bytes_left -= stored.length
        try:
            data = self._read(*stored)
        except PrepError as error:
            if self.damage is None:
                self.damage = str(error)
                log.warning("The report lacks some thumbnails: %s", error)
            return None
        return "data:image/jpeg;base64," + base64.b64encode(to_jpeg(data)).decode()


def _shrunk(data: bytes) -> bytes:
    with Image.open(io.BytesIO(data), formats=["JPEG", "PNG", "WEBP"]) as image:
        # The browser enlarges a tiny image, and with it every flaw of its coding.
        tiny = max(image.size) <= SIDE // 2
        image.thumbnail((SIDE, SIDE), Image.Resampling.BILINEAR)
        buffer = io.BytesIO()
        image.convert("RGB").save(buffer, "JPEG", quality=92 if tiny else 65, subsampling=0 if tiny else 2)
    return buffer.getvalue()


def _coloured(mask: bytes) -> bytes:
    """Ids 1 and 2 are both black as greys, so each id gets a colour, the same in every mask."""
    with Image.open(io.BytesIO(mask), formats=["PNG"]) as image:
        image.thumbnail((SIDE, SIDE), Image.Resampling.NEAREST, reducing_gap=None)
        channels = np.atleast_3d(np.asarray(image)).astype(np.int64)
    ids = channels @ 257 ** np.arange(channels.shape[2])
    colours = ids[..., None] * (97, 167, 211) % (251, 241, 239)
    buffer = io.BytesIO()
    Image.fromarray(colours.astype(np.uint8)).save(buffer, "JPEG", quality=80, subsampling=0)
    return buffer.getvalue()
