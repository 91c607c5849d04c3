"""Read a TIFF page's samples band by band.

They lie in pieces (strips or tiles) that are compressed one by one. tifffile decodes a piece, whatever its
type of sample. Pillow cuts deep samples to 8 bits, and libvips refused or changed a quarter of 731 layouts,
among them 64-bit floats and tiled planes, and took three times the memory.
"""

import copy
from collections.abc import Iterator
from contextlib import suppress

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, FILLORDER, PHOTOMETRIC, TiffPage

from prep.images.decode.source import Band, band_height, cut_short, damaged, spans
from prep.images.decode.strict import decoding
from prep.images.model import Undecodable

_WHOLE_BYTES = 1 << 26


class Pieces:
    """The grid of a page's pieces. If its channels lie in separate planes, each has such a grid."""

    def __init__(self, data: bytes, page: TiffPage) -> None:
        self.page, self._data = page, data
        self._planes, _, height, width, self._channels = page.shaped
        page.rowsperstrip = page.rowsperstrip or height
        self._width, self._height = page.tilewidth or width, page.tilelength or page.rowsperstrip
        if not 0 < self._width * self._height <= max(1 << 24, 4 * width * height):
            raise damaged("TIFF", "its directory is not valid")
        self._across, self._down = -(-width // self._width), -(-height // self._height)
        self._raw_strips = page.compression == COMPRESSION.NONE and not page.is_tiled
        whole_bytes = page.bitspersample in (8, 16, 32, 64) and page.fillorder == FILLORDER.MSB2LSB
        self._in_place = self._raw_strips and whole_bytes

    def spans(self) -> Iterator[tuple[int, int]]:
        """The top and bottom of each run of whole pieces, or of each part of a large uncompressed strip."""
        height, step = self.page.imagelength, band_height(self.page.imagewidth)
        run = max(1, step // self._height) * self._height
        part = step if self._in_place else run
        for start in range(0, height, run):
            end = min(start + run, height)
            yield from ((top, min(top + part, end)) for top in range(start, end, part))

    def bands(self, channels: int, *, by_bytes: bool) -> Iterator[Band]:
        """The first channels. With `by_bytes`, a band holds as many bytes as it otherwise would pixels."""
        line = self._across * self._row_bytes if by_bytes else self.page.imagewidth
        whole, wanted = self._whole_lzw(), range(min(self._planes, channels))
        for top, bottom in self.spans():
            with decoding("TIFF"):
                planes = [self._rows(n, top, bottom) if whole is None else whole[top:bottom] for n in wanted]
            for first, last in spans((line, bottom - top)):
                yield _joined([plane[first:last, :, :channels] for plane in planes], axis=2)

    @property
    def _row_bytes(self) -> int:
        return -(-self._width * self._channels * self.page.bitspersample // 8)

    def _whole_lzw(self) -> Band | None:
        """libtiff undoes LZW twice as fast as tifffile, so it gets ordinary pictures that are not huge."""
        page = self.page
        plain = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) and self._planes == 1
        fits = page.bitspersample in (8, 16) and page.nbytes <= _WHOLE_BYTES
        if page.compression == COMPRESSION.LZW and plain and fits:
            with suppress(Undecodable), decoding("TIFF"):  # It refuses some quirks that cost no pixel.
                return imagecodecs.tiff_decode(self._data, index=0).reshape(page.shaped[2:])
        return None

    def _rows(self, plane: int, top: int, bottom: int) -> Band:
        lines = []
        for line in range(top // self._height, -(-bottom // self._height)):
            first, y = (plane * self._down + line) * self._across, line * self._height
            rows = min(bottom - y, self._height)
            pieces = [self._piece(first + x, rows)[max(0, top - y) : rows] for x in range(self._across)]
            lines.append(_joined(pieces, axis=1)[:, : self.page.imagewidth])
        return _joined(lines, axis=0)

    def _piece(self, index: int, rows: int) -> Band:
        """At least so many of its first rows."""
        page, start = self.page, self.page.dataoffsets[index]
        if self._raw_strips:  # Writers often get their lengths wrong, as no reader needs them.
            end = start + rows * self._row_bytes
        elif "StripByteCounts" in page.tags or page.is_tiled:
            end = start + page.databytecounts[index]
        else:
            end = (*page.dataoffsets, len(self._data))[index + 1]
        if not 0 < start < end <= len(self._data):
            raise cut_short("TIFF")
        coded = memoryview(self._data)[start:end]
        if self._in_place:
            sample = np.dtype(page.dtype).newbyteorder(page.parent.byteorder)
            return np.frombuffer(coded, sample).reshape(rows, self._width, self._channels)
        try:
            samples, *_ = page.decode(bytes(coded), index, jpegtables=page.jpegtables)
        except RuntimeError:  # Codecs refuse surplus rows, with which some writers fill up the last strip.
            samples, *_ = self._as_one_full_strip().decode(bytes(coded), 0, jpegtables=page.jpegtables)
        return np.squeeze(np.asarray(samples), axis=0)

    def _as_one_full_strip(self) -> TiffPage:
        page = copy.copy(self.page)
        del page.decode, page.hash  # Both are cached, and depend on the shape.
        page.rowsperstrip = min(page.tags.valueof("RowsPerStrip", 1), self._height + band_height(self._width))
        page.shaped = (1, 1, page.rowsperstrip, self._width, self._channels)
        return page


def _joined(parts: list[Band], axis: int) -> Band:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)  # `concatenate` would copy it
