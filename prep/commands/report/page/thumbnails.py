"""Stored images as small `<img>` elements, at a bounded cost whatever their size.

The template asks for each and gets a token. They are then drawn all at once, on threads, so that a dataset
at a URL is not read one request after another.
"""

import base64
import logging
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from markupsafe import Markup

from prep.commands.report.page.model import Picture, Tile
from prep.errors import PrepError

SIDE, SMALL_SIDE = 192, 96
"""The page draws the first at about two thirds of that, so that it stays sharp on dense screens."""

# Only `--size 0` on very large originals comes near either limit.
_MOST_PIXELS = 80_000_000
_MOST_BYTES_IN_ALL = 500_000_000
_PIXELS_AT_ONCE = 100_000_000
_TOKEN = re.compile("\0([0-9]+)\0")  # which users' text cannot hold, once it is harmless
_MISSING = "<span>no thumbnail</span>"

log = logging.getLogger(__name__)


class Thumbnails:
    """Draws each stored image once in each size. `read` gives its bytes as the dataset has them."""

    def __init__(self, read: Callable[[Picture], bytes], threads: int) -> None:
        self._read, self._threads = read, threads
        self._wanted: dict[tuple[Picture, int], int] = {}
        self._bytes_left = _MOST_BYTES_IN_ALL
        self.damage: str | None = None
        """The first error, if any image could not be read."""

    def token(self, tile: Tile, picture: Picture, small: bool = False) -> Markup:
        wanted, (width, height) = (picture, SMALL_SIDE if small else SIDE), tile.size or (1, 1)
        if wanted not in self._wanted:
            if width * height > _MOST_PIXELS or picture.stored.length > self._bytes_left:
                return Markup(_MISSING)
            self._bytes_left -= picture.stored.length
            self._threads = min(self._threads, _PIXELS_AT_ONCE // (width * height))
            self._wanted[wanted] = len(self._wanted)
        return Markup(f"\0{self._wanted[wanted]}\0")

    def filled(self, html: str) -> Markup:
        """With an image in the place of each token."""
        with ThreadPoolExecutor(self._threads) as pool:
            drawn = list(pool.map(self._draw, self._wanted))
        if error := next((one for one in drawn if isinstance(one, PrepError)), None):
            self.damage = str(error)
            log.warning("The report lacks some thumbnails: %s", error)
        images = [one if isinstance(one, str) else _MISSING for one in drawn]
        return Markup(_TOKEN.sub(lambda token: images[int(token[1])], html))

    def _draw(self, wanted: tuple[Picture, int]) -> str | PrepError:
        picture, side = wanted
        try:
            data = self._read(picture)
        except PrepError as error:
            return error
        jpeg = base64.b64encode(picture.field.thumbnail(data, side)).decode()
        return f'<img src="data:image/jpeg;base64,{jpeg}" alt="">'
