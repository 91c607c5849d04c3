"""The chunks of a PNG file, with their checksums tested."""

import struct
import zlib
from dataclasses import dataclass

from prep.images.decode.source import LACKS_END, Notes, cut_short, damaged
from prep.images.model import Undecodable

_WANTED = (b"IHDR", b"PLTE", b"tRNS", b"iCCP", b"eXIf", b"cICP")
_EXIF_KEYWORD = b"Raw profile type exif\0"  # Where ImageMagick puts it.
_METADATA_LIMIT = 16 << 20
_STEP = 1 << 16


@dataclass(frozen=True)
class Chunks:
    """What a PNG file holds that bears on its picture."""

    pixels: list[memoryview]
    """The pieces of one zlib stream."""
    others: dict[bytes, bytes]
    exif_text: bytes | None
    checksums_hold: bool


class Inflater:
    """Reads the pixel stream a little at a time."""

    def __init__(self, pieces: list[memoryview]) -> None:
        self._input = (piece[at : at + _STEP] for piece in pieces for at in range(0, len(piece), _STEP))
        self._zlib = zlib.decompressobj()

    def read(self, count: int) -> bytes:
        """The next bytes, fewer than asked only at the end."""
        parts = []
        while count and not self._zlib.eof:
            pending = self._zlib.unconsumed_tail or next(self._input, b"")
            try:
                part = self._zlib.decompress(pending, count)
            except zlib.error as error:
                raise damaged("PNG", str(error).rpartition(": ")[2]) from error
            if not part and not pending:
                break
            parts.append(part)
            count -= len(part)
        return b"".join(parts)

    def ends_soundly(self) -> bool:
        """Whether the stream's own checksum follows, and holds."""
        self.read(_STEP)
        return self._zlib.eof


def read_chunks(data: bytes, notes: Notes) -> Chunks:
    """Walk the file. Broken metadata is left out with a warning."""
    if data[12:16] == b"CgBI":
        raise Undecodable("PNG files rewritten for iOS apps (CgBI) are not read; convert it to standard PNG")
    view, position = memoryview(data), 8
    pixels, others, exif_text, checksums_hold, ended = [], dict[bytes, bytes](), None, True, False
    while position + 8 <= len(data) and not ended:
        length, name = struct.unpack_from(">I4s", data, position)
        if not name.isalpha():
            break
        end = position + 8 + length
        body, whole = view[position + 8 : end], end + 4 <= len(data)
        holds = whole and zlib.crc32(view[position + 4 : end]) == int.from_bytes(view[end : end + 4])
        position = end + 4
        if name == b"IDAT":
            pixels.append(body)
            checksums_hold &= holds or not whole
        elif name == b"IEND":
            ended = whole
        elif holds:
            if name in _WANTED:
                others.setdefault(name, bytes(body))
            elif name in (b"tEXt", b"zTXt") and body[: len(_EXIF_KEYWORD)] == _EXIF_KEYWORD:
                exif_text = bytes(body[len(_EXIF_KEYWORD) :])
        elif whole:
            if name in (b"IHDR", b"PLTE"):
                raise damaged("PNG", f"its {name.decode()} chunk fails its checksum")
            notes.append(f"the PNG's {name.decode()} chunk is damaged and was ignored")
    if not pixels and not ended:
        raise cut_short("PNG")
    if not pixels or len(others.get(b"IHDR", b"")) != 13:
        raise damaged("PNG", "it lacks a header or pixels")
    if not ended:
        notes.append(LACKS_END)
    return Chunks(pixels, others, exif_text, checksums_hold)


def inflate_metadata(packed: bytes, notes: Notes) -> bytes | None:
    """Unpack a colour profile or a text."""
    try:
        return zlib.decompressobj().decompress(packed, _METADATA_LIMIT)
    except zlib.error:
        notes.append("the PNG has metadata that cannot be unpacked, which was ignored")
        return None
