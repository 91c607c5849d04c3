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
    source = open_jpeg(data, notes) if kind == "JPEG" else _open_other(kind, data, notes, max_pixels)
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


def _open_other(kind: str, data: bytes, notes: Notes, max_pixels: int) -> Source:
    # Imported late, since most datasets are all JPEG and every worker pays for imports.
    from prep.images.decode import bitmaps, containers, gif, png, tiff

    plain = {"PNG": png.open_png, "TIFF": tiff.open_tiff, "BMP": bitmaps.open_bmp, "PNM": bitmaps.open_pnm}
    if kind in plain:
        return plain[kind](data, notes)
    allocating = {
        "GIF": gif.open_gif,
        "WebP": containers.open_webp,
        "AVIF": containers.open_avif,
        "HEIF": containers.open_heif,
    }
    return allocating[kind](data, notes, max_pixels)
