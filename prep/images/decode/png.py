"""Decode PNG: at once if it is ordinary, and band by band if it is huge, deep or suspect.

We walk the chunks ourselves and give the decoder only the pixel stream, so no broken metadata can cost the
picture. A row is coded against the row above, so a band can be decoded alone if the last row of the band
before is put on top.

Pillow drops the low byte of 16-bit colour. libvips streams too, but gives no palette indices. It took 62 MB
to read 67 million pixels, where the bands take half of that, and ten times libspng's time for 32 x 32.
"""

import re
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from prep.images.decode.exif import exif_orientation
from prep.images.decode.png_chunks import Chunks, Inflater, inflate_metadata, read_chunks
from prep.images.decode.source import Band, Mode, Notes, Source, cut_short, damaged, grey_palette, spans
from prep.images.decode.strict import decoding
from prep.images.gamut import wide_gamut
from prep.images.model import Size, Undecodable

STREAMED_PIXELS = 1 << 24
"""A larger picture is decoded in bands, though that is slower."""

_HEADER = struct.Struct(">IIBB2xB")
_GREY, _LAST_FILTER = 0, 4
_MODES: dict[int, tuple[Mode, tuple[int, ...]]] = {
    0: ("L", (1, 2, 4, 8, 16)),
    2: ("RGB", (8, 16)),
    3: ("P", (1, 2, 4, 8)),
    4: ("LA", (8, 16)),
    6: ("RGBA", (8, 16)),
}
_ADAM7 = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
"""The passes of an interlaced file: where each starts, and its steps across and down."""


@dataclass(frozen=True)
class _Header:
    size: Size
    depth: int
    colour: int
    channels: int
    interlace: int


def open_png(data: bytes, notes: Notes) -> Source:
    """Read the chunks of a PNG file. Of an animation, that gives the default picture."""
    chunks = read_chunks(data, notes)
    width, height, depth, colour, interlace = _HEADER.unpack(chunks.others[b"IHDR"])
    mode, depths = _MODES.get(colour, ("L", ()))
    if depth not in depths or interlace > 1:
        raise damaged("PNG", "its header is not valid")
    # A palette's indices pass for grey, or the decoder would look them up.
    header = _Header((width, height), depth, _GREY if mode == "P" else colour, len(mode), interlace)
    key = chunks.others.get(b"tRNS", b"")
    transparent = None
    if mode in ("L", "RGB") and len(key) == 2 * len(mode):
        transparent = struct.unpack(f">{len(mode)}H", key)
    profile = chunks.others.get(b"iCCP")
    return Source(
        header.size,
        "P" if depth < 8 else mode,
        lambda _: _read(chunks, header, notes),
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


def _read(chunks: Chunks, header: _Header, notes: Notes) -> Iterator[Band]:
    suits_spng = header.depth <= 8 and header.channels != 2
    if suits_spng and chunks.checksums_hold and header.size[0] * header.size[1] <= STREAMED_PIXELS:
        with suppress(Undecodable):  # The bands name the fault, or find that it costs no pixel.
            picture = _decode(imagecodecs.spng_decode, header, b"".join(chunks.pixels))
            return (picture[top:bottom] for top, bottom in spans(header.size))
    return _read_in_bands(chunks, header, notes)


def _read_in_bands(chunks: Chunks, header: _Header, notes: Notes) -> Iterator[Band]:
    stream = Inflater(chunks.pixels)
    yield from _read_passes(stream, header) if header.interlace else _read_rows(stream, header)
    if not chunks.checksums_hold:
        if not stream.ends_soundly():
            raise damaged("PNG", "its pixels fail their checksum")
        notes.append("a PNG chunk has a wrong checksum, though the pixels pass theirs")


def _read_rows(stream: Inflater, header: _Header) -> Iterator[Band]:
    width = header.size[0]
    line = 1 + -(-width * header.channels * header.depth // 8)  # The first byte names the row's filter.
    above = bytes(line - 1)
    for top, bottom in spans(header.size):
        lines = stream.read((bottom - top) * line)
        # libpng would find these faults too, but imagecodecs leaks the band's memory when it does.
        if len(lines) < (bottom - top) * line:
            raise cut_short("PNG")
        if max(lines[::line]) > _LAST_FILTER:
            raise damaged("PNG", "its pixels cannot be unpacked")
        part = replace(header, size=(width, 1 + bottom - top))
        band = _decode(imagecodecs.png_decode, part, zlib.compress(b"\0" + above + lines, 0))
        above = _packed(band[-1], header.depth)
        yield band[1:]


def _read_passes(stream: Inflater, header: _Header) -> Iterator[Band]:
    """Each pass is coded like a small picture of its own."""
    width, height = header.size
    picture = np.empty((height, width, header.channels), np.uint16 if header.depth == 16 else np.uint8)
    for part in (picture[y::down, x::across] for x, y, across, down in _ADAM7 if x < width):
        own = replace(header, size=(part.shape[1], part.shape[0]), interlace=0)
        for (top, bottom), band in zip(spans(own.size), _read_rows(stream, own), strict=True):
            part[top:bottom] = band
    return (picture[top:bottom] for top, bottom in spans(header.size))


def _decode(decoder: Callable[[bytes], Band], header: _Header, stream: bytes) -> Band:
    """The samples in a zlib stream of rows."""
    fields = _HEADER.pack(*header.size, header.depth, header.colour, header.interlace)
    file = [b"\x89PNG\r\n\x1a\n"]
    for name, body in ((b"IHDR", fields), (b"IDAT", stream), (b"IEND", b"")):
        file += [len(body).to_bytes(4), name, body, zlib.crc32(body, zlib.crc32(name)).to_bytes(4)]
    with decoding("PNG"):
        samples: Band = np.atleast_3d(decoder(b"".join(file)))
    return samples >> (8 - header.depth) if header.depth < 8 else samples  # They come stretched to 8 bits.


def _packed(row: Band, depth: int) -> bytes:
    """A decoded row as the file would hold it unfiltered."""
    if depth < 8:
        return np.packbits(np.unpackbits(row, axis=1)[:, -depth:]).tobytes()
    return row.astype(f">u{depth // 8}").tobytes()
