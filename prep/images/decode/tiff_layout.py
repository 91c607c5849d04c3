"""Cut a TIFF file into small TIFF files, each a band of the picture.

A TIFF's pixels lie in pieces (strips or tiles) that are compressed one by one, so any run of them makes a
picture of its own. The small files carry only the tags that decoding needs: no metadata is left to trip
Pillow or libtiff, and no orientation for Pillow to apply unasked.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from prep.images.decode.source import LACKS_END, Notes, band_height, cut_short, damaged
from prep.images.decode.tags import Directory, Entry, write_tiff
from prep.images.model import Size

WIDTH, HEIGHT, BITS, COMPRESSION, PHOTOMETRIC, SAMPLES, PLANAR = 256, 257, 258, 259, 262, 277, 284
PREDICTOR, TILE_WIDTH, EXTRA_SAMPLES, SAMPLE_FORMAT = 317, 322, 338, 339
_STRIP_OFFSETS, _ROWS_PER_STRIP, _STRIP_LENGTHS = 273, 278, 279
_TILE_HEIGHT, _TILE_OFFSETS, _TILE_LENGTHS = 323, 324, 325
_FILL_ORDER, _FAX_OPTIONS, _COLOUR_MAP, _JPEG_TABLES, _YCBCR = 266, (292, 293), 320, 347, (529, 530, 531, 532)
_COPIED = (
    *(COMPRESSION, PHOTOMETRIC, SAMPLES, PLANAR, PREDICTOR, EXTRA_SAMPLES, SAMPLE_FORMAT),
    *(_FILL_ORDER, *_FAX_OPTIONS, _COLOUR_MAP, _JPEG_TABLES, *_YCBCR),
)
LAYOUT_TAGS = frozenset((*_COPIED, WIDTH, HEIGHT, BITS, _STRIP_OFFSETS, _ROWS_PER_STRIP, _STRIP_LENGTHS)) | {
    TILE_WIDTH,
    _TILE_HEIGHT,
    _TILE_OFFSETS,
    _TILE_LENGTHS,
}
YCBCR = 6
_PREDICTED = (5, 8, 32946, 34925, 50000)  # LZW, both Deflates, LZMA and Zstandard
_FEW_BYTES = 64


@dataclass(frozen=True)
class Layout:
    """Where the pieces of a TIFF picture lie."""

    directory: Directory
    size: Size
    bits: tuple[int, ...]
    """Of each sample of a pixel."""
    planes: int
    tiled: bool
    piece: Size
    pieces: Sequence[memoryview]
    """By plane, then by row, then by column."""
    cut: bool
    """Whether the last piece lacks a few bytes."""

    @property
    def across(self) -> int:
        """The pieces side by side."""
        return -(-self.size[0] // self.piece[0])

    @property
    def stride(self) -> int | None:
        """The bytes of a row of a strip, if rows can be told apart without decoding."""
        plain = self.directory.number(COMPRESSION, 1) == 1 and self.directory.number(PHOTOMETRIC, 1) != YCBCR
        return -(-self.size[0] * sum(self.bits) // self.planes // 8) if plain and not self.tiled else None

    def spans(self) -> Iterator[tuple[int, int]]:
        """The top and bottom of each band: whole pieces, or part of one large uncompressed strip."""
        height, rows, step = self.size[1], self.piece[1], band_height(self.size[0])
        group = max(1, step // rows) * rows
        for start in range(0, height, group):
            end = min(start + group, height)
            part = step if self.stride else group
            yield from ((top, min(top + part, end)) for top in range(start, end, part))

    def excerpt(
        self, top: int, bottom: int, planes: Sequence[int], changes: Mapping[int, Sequence[int]]
    ) -> bytes:
        """A TIFF file of these rows and planes, with some tags changed (or dropped, if given no value)."""
        rows, per_plane = self.piece[1], len(self.pieces) // self.planes
        first, last = top // rows * self.across, -(-bottom // rows) * self.across
        pieces = [
            piece
            for plane in planes
            for piece in self.pieces[plane * per_plane + first : plane * per_plane + last]
        ]
        if self.stride and last - first == 1:
            pieces = [piece[top % rows * self.stride :][: (bottom - top) * self.stride] for piece in pieces]
        lengths = [len(piece) for piece in pieces]
        offsets = list(accumulate(lengths[:-1], initial=8))
        entries = self.directory.entries
        tags: dict[int, Entry | Sequence[int]] = {tag: entries[tag] for tag in _COPIED if tag in entries}
        tags = {tag: entry for tag, entry in tags.items() if isinstance(entry, Entry) and entry.payload}
        tags |= {WIDTH: [self.size[0]], HEIGHT: [bottom - top], BITS: self.bits}
        if formats := self.directory.numbers(SAMPLE_FORMAT):
            tags[SAMPLE_FORMAT] = formats[:1] * len(self.bits)
        if self.tiled:
            tags |= {
                TILE_WIDTH: [self.piece[0]],
                _TILE_HEIGHT: [rows],
                _TILE_OFFSETS: offsets,
                _TILE_LENGTHS: lengths,
            }
        else:
            tags |= {
                _ROWS_PER_STRIP: [min(rows, bottom - top)],
                _STRIP_OFFSETS: offsets,
                _STRIP_LENGTHS: lengths,
            }
        return write_tiff(
            self.directory.order, {tag: value for tag, value in {**tags, **changes}.items() if value}, pieces
        )


def read_layout(data: bytes, directory: Directory, notes: Notes) -> Layout:
    """Find the pieces. Many writers put the directory last, where a cut takes part of it."""
    size = directory.number(WIDTH, 0), directory.number(HEIGHT, 0)
    samples = directory.number(SAMPLES, max(1, len(directory.numbers(BITS))))
    tiled = TILE_WIDTH in directory.entries
    piece = size[0], min(size[1], directory.number(_ROWS_PER_STRIP, 0) or size[1])
    if tiled:
        piece = directory.number(TILE_WIDTH, 0), directory.number(_TILE_HEIGHT, 0)
    offsets = list(directory.numbers(_TILE_OFFSETS) or directory.numbers(_STRIP_OFFSETS))
    lengths = list(directory.numbers(_TILE_LENGTHS) or directory.numbers(_STRIP_LENGTHS))
    if not offsets and not directory.whole and directory.number(COMPRESSION, 1) != 1:
        # Just after the header. Decompression fails if it is not so.
        offsets = [16 if b"+" in data[2:4] else 8]
    invalid = damaged("TIFF", "its directory is not valid") if directory.whole else cut_short("TIFF")
    if min(*size, *piece) < 1 or max(*size, *piece) >= 1 << 24 or not 1 <= samples <= 256 or not offsets:
        raise invalid
    if PREDICTOR in directory.lost and directory.number(COMPRESSION, 1) in _PREDICTED:
        raise invalid  # Without it, differences between pixels would be taken for the pixels.
    if piece[0] * piece[1] > max(1 << 24, 4 * size[0] * size[1]):
        raise invalid
    bits = directory.numbers(BITS)[:samples] or (8 if BITS in directory.entries else 1,)
    bits += bits[-1:] * (samples - len(bits))
    if SAMPLE_FORMAT in directory.lost and bits[0] >= 32:
        raise invalid  # Floats would be taken for integers.
    planes = samples if directory.number(PLANAR, 1) == 2 else 1
    count = planes * -(-size[0] // piece[0]) * -(-size[1] // piece[1])

    # Pieces nearly always lie end to end, so either list can make up for the lost end of the other.
    if not directory.whole and all(
        a + n == b for a, n, b in zip(offsets, lengths, offsets[1:], strict=False)
    ):
        offsets += list(accumulate(lengths[:-1], initial=offsets[0]))[len(offsets) :]
    layout = Layout(directory, size, bits, planes, tiled, piece, pieces=(), cut=False)
    if layout.stride and len(offsets) >= count:  # Writers often get these wrong, as no reader needs them.
        lengths = [
            layout.stride * min(piece[1], size[1] - top) for top in range(0, size[1], piece[1])
        ] * planes
    if len(offsets) < count or min(offsets + lengths) < 0 or min(bits) < 1:
        raise invalid
    ends = [offset + length for offset, length in zip(offsets, lengths, strict=False)]
    ends = [*ends, *offsets[len(ends) + 1 :], len(data)][:count]
    lacking = max(ends) - len(data)
    if lacking > _FEW_BYTES and directory.number(COMPRESSION, 1) != 1:
        raise cut_short("TIFF")
    if lacking > 0 or not directory.whole:
        notes.append(LACKS_END)
    view = memoryview(data)
    pieces = [view[offset:end] for offset, end in zip(offsets, ends, strict=False)]
    if sum(map(len, pieces)) > max(len(data), 1 << 28):  # Pieces may share bytes, but excerpts would not.
        raise invalid
    return replace(layout, pieces=pieces, cut=lacking > 0)
