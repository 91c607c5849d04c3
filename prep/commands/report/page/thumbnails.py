"""Stored images as small `data:` URLs, at a bounded cost whatever their size."""

import base64
import logging
from collections.abc import Callable

from prep.commands.report.page.model import Picture, Stored, Tile
from prep.errors import PrepError
from prep.fields import PixelKind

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

    def url(self, tile: Tile, picture: Picture) -> str | None:
        if tile.size is None or tile.size[0] * tile.size[1] > _MOST_PIXELS:
            return None
        if picture.stored not in self._drawn:
            self._drawn[picture.stored] = self._draw(*picture)
        return self._drawn[picture.stored]

    def _draw(self, field: PixelKind, stored: Stored) -> str | None:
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
        return "data:image/jpeg;base64," + base64.b64encode(field.thumbnail(data, SIDE)).decode()
