"""Files become `Source`s. Only the decoders named here are ever tried."""

from prep.images.decode.jpeg import open_jpeg
from prep.images.decode.source import Encoded, Notes, Source, check_size
from prep.images.formats import identify


def open_source(data: Encoded, notes: Notes, max_pixels: int) -> Source:
    """Read a file's header, and refuse it there if it is too large."""
    if isinstance(data, bytes):
        source = _open(kind := identify(data), data, notes, max_pixels)
    else:
        source, kind = data(notes, max_pixels), "image"
    check_size(kind, source.size, max_pixels)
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
