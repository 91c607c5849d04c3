"""Files become `Source`s. Only the decoders named here are ever tried."""

from prep.images.decode.jpeg import open_jpeg
from prep.images.decode.source import Notes, Source, damaged
from prep.images.formats import identify
from prep.images.model import Undecodable

MAX_SIDE = 1_000_000
"""A resampler's tables grow with the side, whatever the area."""


def open_source(data: bytes, notes: Notes, max_pixels: int) -> Source:
    """Read a file's header, and refuse it there if it is too large."""
    kind = identify(data)
    source = _open(kind, data, notes, max_pixels)
    width, height = source.size
    if width < 1 or height < 1:
        raise damaged(kind, f"its size is {width}x{height}")
    if width * height > max_pixels:
        raise Undecodable(f"the image is {width}x{height}, more pixels than --max-pixels {max_pixels} allows")
    if max(width, height) > MAX_SIDE:
        raise Undecodable(
            f"the image is {width}x{height}, and a side may have {MAX_SIDE} pixels; cut it into tiles"
        )
    return source


def _open(kind: str, data: bytes, notes: Notes, max_pixels: int) -> Source:
    # The others are imported late, since most datasets are all JPEG and every worker pays for imports.
    match kind:
        case "JPEG":
            return open_jpeg(data, notes)
        case "PNG":
            from prep.images.decode.png import open_png

            return open_png(data, notes)
        case "TIFF":
            from prep.images.decode.tiff import open_tiff

            return open_tiff(data, notes)
        case "BMP" | "PNM":
            from prep.images.decode.bitmaps import open_bmp, open_pnm

            return open_bmp(data) if kind == "BMP" else open_pnm(data)
        case _:
            from prep.images.decode.whole import OPENERS

            return OPENERS[kind](data, notes, max_pixels)
