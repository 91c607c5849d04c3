"""Decode PNG, in bands when it is large or suspect.

We walk the chunks ourselves and give Pillow only the pixel stream. Its plugin refuses a whole file over one
bad text chunk, yet checks no checksum of the pixels, drops the low byte of 16-bit colour, and holds the whole
picture.

A row is coded against the row above. So a band can be decoded alone if the last row of the band before is put
on top.
"""

import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from prep.images.decode.pillow import bands_of
from prep.images.decode.png_chunks import Chunks, inflate_metadata, read_chunks
from prep.images.decode.source import (
    STREAMED_PIXELS,
    Band,
    Mode,
    Notes,
    Source,
    cut_short,
    damaged,
    grey_palette,
    spans,
    spare_rows,
)
from prep.images.decode.tags import exif_orientation
from prep.images.gamut import wide_gamut
from prep.images.model import Size

_MODES: dict[int, tuple[Mode, tuple[int, ...]]] = {
    0: ("L", (1, 2, 4, 8, 16)),
    2: ("RGB", (8, 16)),
    3: ("P", (1, 2, 4, 8)),
    4: ("LA", (8, 16)),
    6: ("RGBA", (8, 16)),
}
_ADAM7 = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_UNWRITTEN = 93
"""Any unusual value. Pillow stops without a word at the end of a stream that is too short."""


@dataclass(frozen=True)
class _Layout:
    size: Size
    mode: Mode
    depth: int
    interlaced: bool

    def line(self, width: int) -> int:
        """The bytes of a row, with the one that names its filter."""
        return 1 + -(-width * len(self.mode) * self.depth // 8)


def open_png(data: bytes, notes: Notes) -> Source:
    """Read the chunks of a PNG file. Of an animation, that gives the default picture."""
    chunks = read_chunks(data, notes)
    width, height, depth, colour, interlace = struct.unpack(">IIBB2xB", chunks.header)
    mode, depths = _MODES.get(colour, ("L", ()))
    if depth not in depths or interlace > 1:
        raise damaged("PNG", "its header is not valid")
    layout = _Layout((width, height), "P" if depth < 8 else mode, depth, bool(interlace))
    key = chunks.others.get(b"tRNS", b"")
    transparent = None
    if mode in ("L", "RGB") and len(key) == 2 * len(mode):
        transparent = struct.unpack(f">{len(mode)}H", key)
    profile = chunks.others.get(b"iCCP")
    return Source(
        layout.size,
        layout.mode,
        lambda _: _read(chunks, layout, notes),
        lossless=True,
        orientation=exif_orientation(_exif(chunks, notes), notes),
        profile=inflate_metadata(profile.partition(b"\0")[2][1:], notes) if profile else None,
        primaries=None if profile else wide_gamut(chunks.others.get(b"cICP", b"")),
        full_scale=65535 if depth == 16 else 255,
        palette=_palette(chunks) if mode == "P" else grey_palette(1 << depth) if depth < 8 else None,
        transparent=transparent,
    )


def _palette(chunks: Chunks) -> NDArray[np.uint8]:
    colours = chunks.others.get(b"PLTE", b"")[:768]
    if len(colours) < 3:
        raise damaged("PNG", "it has no palette")
    palette = np.full((len(colours) // 3, 4), 255, np.uint8)
    palette[:, :3] = np.frombuffer(colours, np.uint8, 3 * len(palette)).reshape(-1, 3)
    alphas = chunks.others.get(b"tRNS", b"")[: len(palette)]
    palette[: len(alphas), 3] = list(alphas)
    return palette


def _exif(chunks: Chunks, notes: Notes) -> bytes | None:
    if b"eXIf" in chunks.others or chunks.exif_text is None:
        return chunks.others.get(b"eXIf")
    text = (
        inflate_metadata(chunks.exif_text[1:], notes) if chunks.exif_text[:1] == b"\0" else chunks.exif_text
    )
    digits = re.sub(rb"[^0-9a-fA-F]", b"", (text or b"").split(b"\n", 3)[-1])  # After a name and a length.
    return bytes.fromhex(digits[: len(digits) // 2 * 2].decode())


def _read(chunks: Chunks, layout: _Layout, notes: Notes) -> Iterator[Band]:
    if layout.interlaced:
        return _read_interlaced(chunks, layout, notes)
    if chunks.sound and layout.size[0] * layout.size[1] <= STREAMED_PIXELS:
        bands = list(_unfilter(b"".join(chunks.pixels), layout, layout.size[1]))
        if bands[-1][-1, -1, 0] not in (_UNWRITTEN, _UNWRITTEN * 257):
            return iter(bands)
    return _read_in_bands(chunks, layout, notes)


def _unfilter(stream: bytes, layout: _Layout, rows: int) -> Iterator[Band]:
    """Decode a zlib stream of rows. Those that it lacks are left `_UNWRITTEN`."""

    def decode(mode: str, packing: str) -> Iterator[Band]:
        image = Image.new(
            mode, (layout.size[0], rows), _UNWRITTEN if mode == "P" else (_UNWRITTEN,) * len(mode)
        )
        try:
            image.frombytes(stream, "zip", packing, layout.interlaced)
        except ValueError as error:
            if "not enough" not in str(error):
                raise damaged("PNG", "its pixels cannot be unpacked") from error
        return bands_of(image)

    if layout.depth <= 8:
        return decode(layout.mode, layout.mode if layout.depth == 8 else f"P;{layout.depth}")
    if layout.mode in ("L", "LA"):  # Bytes pass unchanged through an 8-bit mode with twice the channels.
        carrier = "LA" if layout.mode == "L" else "RGBA"
        return (band.view(">u2").astype(np.uint16) for band in decode(carrier, carrier))
    # Pillow keeps the high byte, and told that the order is the other one, the low byte.
    halves = zip(
        decode(layout.mode, f"{layout.mode};16B"), decode(layout.mode, f"{layout.mode};16L"), strict=True
    )
    return (high.astype(np.uint16) << 8 | low for high, low in halves)


def _packed(row: Band, layout: _Layout) -> bytes:
    """A decoded row as the file would hold it unfiltered."""
    if layout.depth < 8:
        return np.packbits(np.unpackbits(row, axis=1)[:, -layout.depth :]).tobytes()
    return row[:, : len(layout.mode)].astype(f">u{layout.depth // 8}").tobytes()


def _read_in_bands(chunks: Chunks, layout: _Layout, notes: Notes) -> Iterator[Band]:
    width, height = layout.size
    line = layout.line(width)
    stream = chunks.inflater(notes)
    above, lost = bytes(line - 1), 0
    for top, bottom in spans(layout.size):
        lines = stream.read((bottom - top) * line)
        lacking = bottom - top - len(lines) // line
        lost += lacking
        if lost > spare_rows(height):
            raise cut_short("PNG")
        same_as_above = b"\x02" + bytes(line - 1)
        lines = b"".join([b"\0", above, lines[: len(lines) // line * line], same_as_above * lacking])
        band = np.concatenate(list(_unfilter(zlib.compress(lines, 0), layout, 1 + bottom - top)))
        above = _packed(band[-1], layout)
        yield band[1:]
    stream.finish(short=lost > 0)


def _read_interlaced(chunks: Chunks, layout: _Layout, notes: Notes) -> Iterator[Band]:
    width, height = layout.size
    passes = ((len(range(x, width, across)), len(range(y, height, down))) for x, y, across, down in _ADAM7)
    lacking = sum(layout.line(columns) * rows for columns, rows in passes if columns)
    stream = chunks.inflater(notes)
    while lacking and (lines := stream.read(min(lacking, STREAMED_PIXELS))):
        lacking -= len(lines)
    lost = -(-lacking // layout.line(width))
    if lost > spare_rows(height):
        raise cut_short("PNG")
    stream.finish(short=lost > 0)
    # The last pass holds the odd rows, so each lost row has a whole one above it.
    first_lost = height // 2 * 2 + 1 - 2 * lost if lost else height
    top, above = 0, None
    for band in _unfilter(b"".join(chunks.pixels), layout, height):
        rows = (
            [row for row in range(len(band)) if top + row >= first_lost and (top + row) % 2] if lost else []
        )
        mended = band.copy() if rows else band
        for row in rows:
            mended[row] = band[row - 1] if row else above
        top, above = top + len(band), band[-1]
        yield mended
