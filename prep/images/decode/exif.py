"""Read the orientation in an EXIF block, which has the form of a TIFF directory.

Pillow's reader gives up at the first broken entry and reports it through `warnings`. This one touches only
the entry that it needs, which also matters on the JPEG path.
"""

import struct

from prep.images.decode.source import Notes

ORIENTATION = 274
_ORDERS = {b"II": "<", b"MM": ">"}
_INTEGERS = {1: "B", 3: "H", 4: "I", 6: "b", 8: "h", 9: "i"}


def exif_orientation(exif: bytes | None, notes: Notes) -> int:
    """The orientation that an EXIF block gives."""
    while exif and exif.startswith(b"Exif\0"):
        exif = exif[6:]
    try:
        value = _orientation_tag(exif) if exif else 1
    except (KeyError, struct.error):
        value = None
    return valid_orientation(value, notes)


def valid_orientation(value: object, notes: Notes) -> int:
    """Cameras write 0 for "unknown", so that is not worth a warning."""
    if isinstance(value, int) and 0 <= value <= 8:
        return int(value) or 1
    notes.append("the EXIF orientation is unreadable, so the image is kept as stored")
    return 1


def _orientation_tag(exif: bytes) -> int:
    order = _ORDERS[exif[:2]]
    (start,) = struct.unpack_from(order + "I", exif, 4)
    (count,) = struct.unpack_from(order + "H", exif, start)
    for entry in range(start + 2, start + 2 + 12 * count, 12):
        tag, kind = struct.unpack_from(order + "HH", exif, entry)
        if tag == ORIENTATION:
            return int(struct.unpack_from(order + _INTEGERS[kind], exif, entry + 8)[0])
    return 1
