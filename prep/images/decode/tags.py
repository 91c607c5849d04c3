"""Read and write a TIFF directory, which is also the form of EXIF.

Pillow's reader gives up at the first broken entry and reports it through `warnings`. This one keeps whatever
is there, and touches only the entries that are asked for, which matters on the JPEG path.
"""

import struct
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from prep.images.decode.source import Notes

ORIENTATION = 274
_LONG = 4
_INTEGERS = {1: "B", 3: "H", 4: "I", 6: "b", 8: "h", 9: "i", 13: "I", 16: "Q", 17: "q", 18: "Q"}
_WIDTHS = {2: 1, 5: 8, 7: 1, 10: 8, 11: 4, 12: 8} | {
    kind: struct.calcsize(code) for kind, code in _INTEGERS.items()
}


@dataclass(frozen=True)
class Entry:
    """One tag's values, undecoded. Those that lay past the end of the file are absent."""

    kind: int
    payload: bytes


@dataclass(frozen=True)
class Directory:
    """The first directory of a file."""

    order: str
    """The byte order, as `struct` writes it."""
    entries: Mapping[int, Entry]
    whole: bool
    """Whether the directory and the wanted values all lay inside the file."""
    has_next: bool
    lost: range
    """The tags that a cut may have taken from the table of entries."""

    def numbers(self, tag: int) -> tuple[int, ...]:
        """A tag's values, if it is there and they are integers."""
        entry = self.entries.get(tag)
        if entry is None or entry.kind not in _INTEGERS:
            return ()
        count = len(entry.payload) // _WIDTHS[entry.kind]
        return struct.unpack_from(f"{self.order}{count}{_INTEGERS[entry.kind]}", entry.payload)

    def number(self, tag: int, default: int) -> int:
        """A tag's first value."""
        return next(iter(self.numbers(tag)), default)


def read_directory(data: bytes, wanted: Container[int]) -> Directory | None:
    """The wanted entries of a TIFF or BigTIFF file, or None if it has no directory."""
    order = {b"II": "<", b"MM": ">"}.get(data[:2])
    if order is None:
        return None
    big = b"+" in data[2:4]
    pointer, counter, row = (
        struct.Struct(order + code) for code in (("Q", "Q", "HHQ8s") if big else ("I", "H", "HHI4s"))
    )
    try:
        (start,) = pointer.unpack_from(data, pointer.size)
        (count,) = counter.unpack_from(data, start)
    except (struct.error, OverflowError):
        return None
    start += counter.size
    end = start + count * row.size
    whole = end + pointer.size <= len(data)
    table = data[start:end]
    rows = list(row.iter_unpack(table + bytes(-len(table) % row.size)))
    cut_tag = None
    if len(table) % row.size and not any(rows[-1][3]):  # The cut took this entry's value.
        cut_tag = rows.pop()[0]
    lost = range(0)
    if len(rows) + 1 == count and cut_tag and len(table) % row.size >= 2:
        lost = range(cut_tag, cut_tag + 1)
    elif len(rows) < count:  # Tags ascend.
        lost = range(rows[-1][0] + 1 if rows else 0, 1 << 16)
    entries = {}
    for tag, kind, length, inline in rows:
        if tag in wanted and kind in _WIDTHS and tag not in entries:
            length *= _WIDTHS[kind]
            (offset,) = pointer.unpack(inline)
            payload = inline[:length] if length <= pointer.size else data[offset : offset + length]
            whole &= len(payload) == length
            entries[tag] = Entry(kind, payload[: len(payload) - len(payload) % _WIDTHS[kind]])
    return Directory(order, entries, whole, any(data[end : end + pointer.size]), lost)


def write_tiff(order: str, tags: Mapping[int, Entry | Sequence[int]], pieces: Sequence[memoryview]) -> bytes:
    """A TIFF file in which the pieces lie end to end from byte 8, followed by the directory."""
    body = sum(map(len, pieces))
    start = 8 + body + body % 2
    table, overflow = struct.pack(order + "H", len(tags)), b""
    for tag, value in sorted(tags.items()):
        entry = (
            value if isinstance(value, Entry) else Entry(_LONG, struct.pack(f"{order}{len(value)}I", *value))
        )
        inline = entry.payload
        if len(inline) > 4:
            inline = struct.pack(order + "I", start + 6 + 12 * len(tags) + len(overflow))
            overflow += entry.payload + bytes(len(entry.payload) % 2)
        table += struct.pack(
            order + "HHI4s", tag, entry.kind, len(entry.payload) // _WIDTHS[entry.kind], inline
        )
    header = (b"II" if order == "<" else b"MM") + struct.pack(order + "HI", 42, start)
    return b"".join([header, *pieces, bytes(body % 2), table, bytes(4), overflow])


def orientation_in(directory: Directory | None, notes: Notes) -> int:
    """The orientation tag. Cameras write 0 for "unknown", so that is not worth a warning."""
    if directory is not None:
        value = directory.number(ORIENTATION, 0)
        if 1 <= value <= 8:
            return value
        if value == 0 and directory.whole:
            return 1
    notes.append("the EXIF orientation is unreadable, so the image is kept as stored")
    return 1


def exif_orientation(exif: bytes | None, notes: Notes) -> int:
    """The orientation that an EXIF block gives."""
    while exif and exif.startswith(b"Exif\0"):
        exif = exif[6:]
    return orientation_in(read_directory(exif, (ORIENTATION,)), notes) if exif else 1
