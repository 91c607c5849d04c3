"""The structure of a JPEG file.

A JPEG is a run of segments, each led by a marker. Application segments and comments hold the metadata; the
others hold tables, the frame header and scans. A scan is a short header followed by coded data of no declared
length, which ends at the next marker. A sequential file usually has one scan, and a progressive one about
ten.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from prep.images.decode.source import cut_short, damaged
from prep.images.model import Size, Undecodable

START, END = b"\xff\xd8", b"\xff\xd9"
JFIF = b"\xff\xe0\0\x10JFIF\0\x01\x01\0\0\x01\0\x01\0\0"
BASELINE, HUFFMAN_TABLE, SCAN, _EOI = 0xC0, 0xC4, 0xDA, 0xD9
_APP0, _APP1, _APP2, _APP14 = 0xE0, 0xE1, 0xE2, 0xEE
_FRAMES = frozenset(range(0xC0, 0xD0)) - {HUFFMAN_TABLE, 0xC8, 0xCC}
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # Restart markers belong to the coded data around them.
_CODES = frozenset(code for code in range(256) if _MARKER.match(bytes([0xFF, code])))
# 4:4:4, 4:2:2, 4:4:0 and 4:2:0. TurboJPEG, which reads the stored images, refuses many other layouts.
_COMMON_SAMPLINGS = (b"\x11\x11\x11", b"\x21\x11\x11", b"\x12\x11\x11", b"\x22\x11\x11")
_PADDING = 16  # Some writers round a file's size up.
_NEAR, _STRETCH = 1 << 10, 1 << 17

Segment = tuple[int, int, int]
"""Its marker, start and end. For a scan, the coded data follows the end."""


@dataclass(frozen=True)
class Header:
    """What a JPEG says before its first scan."""

    size: Size
    frame: int
    """The frame's marker, which tells the coding process."""
    components: bytes
    """Their ids."""
    sampling: bytes
    """For each component, its blocks across (the high four bits) and down in a unit of coded data."""
    single_scan: bool
    scan_start: int
    exif: bytes | None
    profile: bytes | None
    colour_hint: bytes
    """Segments, free of other metadata, from which a decoder tells YCbCr from RGB and YCCK from CMYK."""

    @property
    def block(self) -> Size:
        """The pixels in a unit of coded data."""
        across, down = zip(*(divmod(both, 16) for both in self.sampling), strict=True)
        return 8 * max(1, *across), 8 * max(1, *down)

    @property
    def progressive(self) -> bool:
        """Whether scans refine the whole picture in turn."""
        return self.frame & 3 == 2

    @property
    def lossless(self) -> bool:
        """Whether this is the predictive process, which cannot decode at a reduced scale."""
        return self.frame & 3 == 3

    @property
    def portable(self) -> bool:
        """Whether every decoder knows its coding process and its layout of chroma."""
        return self.frame <= 0xC2 and self.sampling in _COMMON_SAMPLINGS


def segments(data: bytes) -> Iterator[Segment]:
    """Each whole segment up to and including the end marker, passing over stray bytes as decoders do."""
    position, size = len(START), len(data)
    while position + 2 <= size:
        adjoins = data[position] == 0xFF and data[position + 1] in _CODES
        if (start := position if adjoins else _next_marker(data, position)) is None:
            return
        marker = data[start + 1]
        if marker == _EOI:
            yield marker, start, start + 2
            return
        if start + 4 > size:
            return
        length = data[start + 2] << 8 | data[start + 3]
        position = start + (length + 2 if length > 2 else 4)
        if position > size:
            return
        yield marker, start, position


def _next_marker(data: bytes, position: int) -> int | None:
    """Most markers are near. Coded data is crossed by array operations, ten times faster than the pattern."""
    if found := _MARKER.search(data, position, position + _NEAR):
        return found.start()
    values = np.frombuffer(data, np.uint8)
    for start in range(position, len(data), _STRETCH):
        stretch = values[start : start + _STRETCH + 1]
        suspects = np.flatnonzero((stretch[:-1] == 0xFF) & (stretch[1:] >= 0xC0))
        codes = stretch[suspects + 1]
        if len(markers := suspects[(codes < 0xD0) | ((codes >= _EOI) & (codes < 0xFF))]):
            return start + int(markers[0])
    return None


def read_header(data: bytes) -> Header:
    """Read as far as the first scan."""
    frame, exif, jfif, adobe = None, None, b"", b""
    profile_parts = []
    for marker, start, end in segments(data):
        if marker == SCAN:
            break
        body = start + 4
        if marker in _FRAMES:
            frame = marker, data[body:end]
        elif marker == _APP1 and exif is None and data.startswith(b"Exif\0", body):
            exif = data[body:end]
        elif marker == _APP2 and data.startswith(b"ICC_PROFILE\0", body):
            profile_parts.append(data[body + 12 : end])
        elif marker == _APP0 and data.startswith(b"JFIF\0", body):
            jfif = JFIF
        elif (
            marker == _APP14 and data.startswith(b"Adobe", body) and end - body >= 12 and data[body + 11] <= 2
        ):
            adobe = b"\xff\xee\0\x0e" + data[body : body + 12]
    else:
        raise cut_short("JPEG")
    if frame is None or len(frame[1]) < 9 or len(frame[1]) != 6 + 3 * frame[1][5]:
        raise damaged("JPEG", "it has no valid frame header")
    process, fields = frame
    bits, height, width, count = struct.unpack_from(">BHHB", fields)
    if bits != 8 or count not in (1, 3, 4):
        raise Undecodable(
            f"JPEG files with {count} channels of {bits} bits are not read; convert it to PNG or TIFF"
        )
    sampling = fields[7::3] if count > 1 else b"\x11"
    single_scan = process & 3 != 2 and data[start + 4 : start + 5] == bytes([count])
    profile = b"".join(part[2:] for part in sorted(profile_parts)) or None  # Each part leads with its number.
    return Header(
        (width, height), process, fields[6::3], sampling, single_scan, start, exif, profile, jfif + adobe
    )


@dataclass(frozen=True)
class Body:
    """The segments that decide the pixels, in order. Each scan is joined to its coded data."""

    parts: list[bytes]
    ended: bool
    """Whether the file has its end marker."""

    def has_every_scan(self, header: Header) -> bool:
        """Whether a scan was at least begun for the last bit of every coefficient of every component."""
        lacking = {(component, term) for component in header.components for term in range(64)}
        for part in self.parts:
            if part[1] == SCAN and len(part) > 4 and len(part) >= (length := 8 + 2 * part[4]):
                first, last, bits = part[length - 3 : length] if header.progressive else (0, 63, 0)
                if bits & 15 == 0:
                    lacking -= {
                        (c, term) for c in part[5 : length - 3 : 2] for term in range(first, last + 1)
                    }
        return not lacking

    def zeros_can_be_picture(self) -> bool:
        """Whether a run of zero bits can stand for flat blocks, as under tables fitted to a flat picture.

        The code of all zeros belongs to a table's first symbol. Unless that symbol ends a block, a run of
        them spells out the same 63 terms in block after block, which no encoder does.
        """
        first_symbols = []
        for tables in (part[4:] for part in self.parts if part[1] == HUFFMAN_TABLE):
            while len(tables) > 17:
                if tables[0] >> 4:  # For AC terms.
                    first_symbols.append(tables[17])
                tables = tables[17 + sum(tables[1:17]) :]
        return not any(first_symbols)


def read_body(data: bytes, header: Header) -> Body:
    """Leave out the metadata, stray bytes between segments, and whatever follows the end marker."""
    found = list(segments(data))
    parts = []
    for (marker, start, end), following in zip(
        found, [*(start for _, start, _ in found[1:]), len(data)], strict=True
    ):
        if marker == SCAN:
            scan = data[start:end]
            if not header.progressive and not header.lossless:
                scan = scan[:-3] + b"\0\x3f\0"  # These have one legal value, yet some phones write zeros.
            parts.append(scan + data[end:following].rstrip(b"\xff"))
        elif marker < _APP0 and marker != _EOI:
            parts.append(data[start:end])
    return Body(parts, found[-1][0] == _EOI)


def is_portable(stored: bytes) -> bool:
    """Whether every reader decodes this stored image, which only a JPEG can fail."""
    return not stored.startswith(START) or read_header(stored).portable


def picture_bytes(data: bytes) -> int:
    """The size of a file, less its metadata and trailing bytes if it is a JPEG."""
    if not data.startswith(START):
        return len(data)
    last = data.rfind(END, -_PADDING)
    metadata, may_trail = 0, last < 0
    for marker, start, end in segments(data):
        if marker >= _APP0:
            metadata += end - start
            may_trail |= data.startswith(b"MPF\0", start + 4)  # Further pictures follow this one.
        elif marker == _EOI:
            return end - metadata
        elif marker == SCAN and not may_trail:
            return last + len(END) - metadata  # An ordinary file is spared a pass over its coded data.
    return len(data) - metadata
