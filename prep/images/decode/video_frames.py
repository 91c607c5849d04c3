"""A decoded frame of a video as a player shows it, and whether its file is whole."""

import struct
from fractions import Fraction
from functools import cache
from typing import IO, Any

import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

from prep.images.decode.source import Source, check_size

_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_WIDE = (ColorPrimaries.BT2020, ColorPrimaries.SMPTE432)
# EXIF's orientation, by the signs of the part of a display matrix that turns and mirrors.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}
_MATROSKA, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_MOST_BOXES = 64


def source_of(frame: VideoFrame, pixel_shape: Fraction | None, max_pixels: int) -> Source:
    """In RGB with square pixels. FFmpeg brings HDR down to the ordinary range."""
    size = max(1, round(frame.width * (pixel_shape or 1))), frame.height
    check_size("video", size, max_pixels)
    is_hdr = frame.color_trc in _HDR
    colours = {"dst_color_trc": ColorTrc.BT709, "dst_color_primaries": ColorPrimaries.BT709} if is_hdr else {}
    plane: Any = (
        _reformatter(frame.color_trc if is_hdr else None)
        .reformat(frame, *size, "rgb0", threads=1, **colours)
        .planes[0]
    )
    rows = np.frombuffer(plane, np.uint8).reshape(frame.height, -1)
    pixels = rows[:, : 4 * size[0]].reshape(frame.height, size[0], 4)
    return Source(
        size,
        "RGB",
        lambda _: iter([pixels]),
        lossless=False,
        orientation=_orientation(frame),
        orientation_is_exif=False,
        primaries=frame.color_primaries if frame.color_primaries in _WIDE and not is_hdr else None,
    )


@cache
def _reformatter(_curve: int | None) -> VideoReformatter:
    """Each keeps its tables for as long as its frames are alike. Those for HDR take seconds to make."""
    return VideoReformatter()


def _orientation(frame: VideoFrame) -> int:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return 1
    turn = np.frombuffer(matrix, np.int32)[[0, 1, 3, 4]]
    a, b, c, d = np.rint(turn / max(1, np.abs(turn).max())).astype(int).tolist()
    return _ORIENTATIONS.get((a, b, c, d), 1)


def is_cut(file: IO[bytes]) -> bool:
    """Whether an MP4, AVI or Matroska file is shorter than it says. FFmpeg takes that for its end."""
    size, position = file.seek(0, 2), 0
    for _ in range(_MOST_BOXES):
        file.seek(position)
        if len(head := file.read(16)) < 16:
            return False
        if head[:4] in (_MATROSKA, _SEGMENT):
            width = 9 - head[4].bit_length()
            length = int.from_bytes(head[4 : 4 + width]) & (unknown := 2 ** (7 * width) - 1)
            is_vital, length = length != unknown, 4 + width + length
        elif head[:4] == b"RIFF":
            length = 8 + int.from_bytes(head[4:8], "little")
            is_vital = length < 2**32  # a writer that cannot seek leaves all bits set
        else:
            length, name, long_length = struct.unpack(">I4sQ", head)
            is_vital, length = name in (b"mdat", b"moov", b"moof"), long_length if length == 1 else length
        if length < 8 or (position := position + length) > size:
            return is_vital and position > size
    return False
