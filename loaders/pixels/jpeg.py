"""Cut a JPEG down to the part that a crop needs, without decoding it.

A baseline JPEG codes its blocks in reading order, in one stream of bits. Any such file can be made to end
early, by lowering the height in its header. `prep` also puts a restart marker after every block or two.
Those divide the stream into tiles that start on a byte and depend on no other, so the tiles under a crop
can be joined into a smaller JPEG, with exactly the same pixels:

     0  1  2  3  4
     5 [6  7] 8  9      ->   header, 6, 7, 11, 12, end
    10 [11 12]13 14

The result must be decoded leniently, which overlooks damage too. So check the bytes beforehand.
"""

import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

START, _END = b"\xff\xd8", b"\xff\xd9"
_BASELINE_FRAME, _SCAN, _RESTART_INTERVAL = 0xC0, 0xDA, 0xDD
_RESTARTS = np.arange(0xD0, 0xD8, dtype=np.uint8)  # the markers count up, round and round
_MARGIN = 1  # colour is interpolated from the neighbouring pixels, so those must be decoded too
_LEAST_WIDTH = 8  # in a much narrower picture, libjpeg does not interpolate
_BLOCKS_WORTH_JOINING = 48  # finding and joining tiles takes about as long as decoding this many
_SLACK = bytes(4096)  # libjpeg-turbo falls back on a slower decoder when its input is near the end


class Box(NamedTuple):
    """A rectangle of pixels. The bottom and the right are just outside it."""

    top: int
    left: int
    bottom: int
    right: int

    def of(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return pixels[self.top : self.bottom, self.left : self.right]


class _Frame(NamedTuple):
    size_at: int
    """Where the header has the height and the width."""
    coded_at: int
    height: int
    width: int
    block_height: int
    block_width: int
    interval: int
    """Blocks from one restart marker to the next; 0 without markers."""


def cut_down(data: bytes, box: Box) -> tuple[bytes, Box]:
    """An image that holds `box` and perhaps less of the rest, and where the box lies in it."""
    frame = _read_frame(data) if data.startswith(START) else None
    if frame is None:
        return data, box
    bottom = min(box.bottom + _MARGIN, frame.height)
    if frame.interval and (joined := _join_tiles(data, frame, box, bottom)):
        return joined
    view, at = memoryview(data), frame.size_at
    return b"".join((view[:at], bottom.to_bytes(2), view[at + 2 :], _SLACK)), box


def _read_frame(data: bytes) -> _Frame | None:
    """None unless the three components are stored together, top to bottom, in one scan."""
    at, last, frame_at, interval = len(START), len(data) - 20, 0, 0
    while at <= last and data[at] == 0xFF:
        marker = data[at + 1]
        following = at + 1 if marker == 0xFF else at + 2 + (data[at + 2] << 8 | data[at + 3])
        if marker == _BASELINE_FRAME:
            frame_at = at
        elif marker == _RESTART_INTERVAL:
            interval = data[at + 4] << 8 | data[at + 5]
        elif marker == _SCAN:
            height, width, count, *sampling = struct.unpack_from(">HHBxBxxBxxB", data, frame_at + 5)
            if not frame_at or not count == data[at + 4] == 3:
                return None
            down, across = max([both & 15 for both in sampling]), max(sampling) >> 4
            return _Frame(frame_at + 5, following, height, width, 8 * down, 8 * across, interval)
        at = following
    return None


def _join_tiles(data: bytes, frame: _Frame, box: Box, bottom: int) -> tuple[bytes, Box] | None:
    """None if the tiles form no grid, or too few of them could be left out."""
    size_at, coded_at, height, width, tile_height, block_width, interval = frame
    columns, ragged = divmod(-(-width // block_width), interval)
    rows, tile_width = -(-height // tile_height), interval * block_width
    first_row, stop_row = max(box.top - _MARGIN, 0) // tile_height, -(-bottom // tile_height)
    first = max(min(box.left - _MARGIN, width - _LEAST_WIDTH), 0) // tile_width
    stop = min(-(-(box.right + _MARGIN) // tile_width), columns)
    spared = stop_row * columns - (stop_row - first_row) * (stop - first)
    if ragged or spared * interval < _BLOCKS_WORTH_JOINING:
        return None

    # In coded data 0xFF is followed by 0 unless it starts a marker. Each tile ends with one.
    header, coded = bytearray(data[:coded_at]), np.frombuffer(data, np.uint8, offset=coded_at).copy()
    codes = (coded[:-1] == 0xFF).nonzero()[0] + 1
    codes = codes.compress(coded.take(codes))
    if len(codes) != rows * columns:
        return None
    kept = codes.reshape(rows, columns)[first_row:stop_row, first:stop]
    coded.put(kept, _RESTARTS)  # which repeats them as needed
    edges, view = [0, *(codes + 1).tolist()], coded.data
    row_starts = range(first_row * columns, stop_row * columns, columns)
    runs = [view[edges[start + first] : edges[start + stop]] for start in row_starts]

    top, left = first_row * tile_height, first * tile_width
    struct.pack_into(">HH", header, size_at, bottom - top, min(stop * tile_width, width) - left)
    joined = b"".join([header, *runs[:-1], runs[-1][:-2], _END])
    return joined, Box(box.top - top, box.left - left, box.bottom - top, box.right - left)
