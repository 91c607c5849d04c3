"""BMP, PNM and GIF. Pillow reads their headers; uncompressed rows are then unpacked a band at a time."""

import io
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from PIL import BmpImagePlugin, GifImagePlugin, Image, ImageFile, PpmImagePlugin

from prep.images.decode.pillow import as_band, bands_of, decoding, mode_of, palette_of
from prep.images.decode.source import LACKS_END, Band, Mode, Notes, Source, cut_short, spans, spare_rows
from prep.images.model import Size, Undecodable

_Opener = Callable[[io.BytesIO], ImageFile.ImageFile]
_PNM_BITS = {"1": 1, "L": 8, "I": 16, "RGB": 24, "F": 32}


def open_bmp(data: bytes, notes: Notes) -> Source:
    """Read the header of a BMP file."""
    with decoding("BMP"):
        image = BmpImagePlugin.BmpImageFile(io.BytesIO(data))
        palette = palette_of(image)
    codec, _, offset, packing = image.tile[0]

    def read(_: int) -> Iterator[Band]:
        if codec != "raw" or not isinstance(packing, tuple):
            return _read_whole("BMP", BmpImagePlugin.BmpImageFile, data)
        rows = _rows("BMP", memoryview(data)[offset:], image.size, packing[1], notes, upwards=packing[2] < 0)
        return (_unpack("BMP", image, block, count, packing) for block, count in rows)

    return Source(
        image.size, mode_of(image), read, lossless=True, palette=palette, profile=_bmp_profile(data)
    )


def _bmp_profile(data: bytes) -> bytes | None:
    if data[14] != 124 or data[70:74] != b"DEBM":  # Only the fifth version of the header can embed one.
        return None
    start, length = (int.from_bytes(data[at : at + 4], "little") for at in (126, 130))
    return data[14 + start : 14 + start + length]


def open_pnm(data: bytes, notes: Notes) -> Source:
    """Read the header of a PBM, PGM, PPM or grey PFM file."""
    with decoding("PNM"):
        image = PpmImagePlugin.PpmImageFile(io.BytesIO(data))
    codec, _, offset, arguments = image.tile[0]
    packing = arguments if isinstance(arguments, tuple) else (arguments,)
    body = memoryview(data)[offset:]
    full_scale = packing[-1] if codec == "ppm" else {"I": 65535, "F": 1}.get(image.mode, 255)

    def read(_: int) -> Iterator[Band]:
        if codec == "ppm":  # An unusual maximum, which Pillow would rescale one sample at a time in Python.
            sample, channels = np.dtype(">u2" if full_scale > 255 else "u1"), len(image.getbands())
            rows = _rows("PNM", body, image.size, image.width * channels * sample.itemsize, notes)
            return (np.frombuffer(block, sample).reshape(count, -1, channels) for block, count in rows)
        if codec == "raw":
            stride = -(-image.width * _PNM_BITS[image.mode] // 8)
            rows = _rows("PNM", body, image.size, stride, notes, upwards=image.mode == "F")
            return (_unpack("PNM", image, block, count, packing) for block, count in rows)
        return _read_whole("PNM", PpmImagePlugin.PpmImageFile, data)

    return Source(
        image.size,
        mode_of(image),
        read,
        lossless=True,
        palette=palette_of(image),
        full_scale=full_scale,
        unbounded=image.mode == "F",
    )


def _rows(
    kind: str, body: memoryview, size: Size, stride: int, notes: Notes, *, upwards: bool = False
) -> Iterator[tuple[bytes, int]]:
    """The bytes and the row count of each band. The few rows that a cut touched repeat the last whole one."""
    height = size[1]
    whole = min(height, len(body) // stride)
    if height - whole > spare_rows(height):
        raise cut_short(kind)
    if whole < height:
        notes.append(LACKS_END)
    for top, bottom in spans(size):
        first = height - bottom if upwards else top
        block = bytes(body[first * stride : (first + bottom - top) * stride])
        if lacking := (bottom - top) * stride - len(block):
            filler = bytes(body[(whole - 1) * stride : whole * stride]) * -(-lacking // stride)
            block += filler[-lacking:]
        yield block, bottom - top


def _unpack(kind: str, image: Image.Image, block: bytes, rows: int, packing: tuple[object, ...]) -> Band:
    with decoding(kind):
        return as_band(Image.frombytes(image.mode, (image.width, rows), block, "raw", *packing))


def _read_whole(kind: str, opener: _Opener, data: bytes) -> Iterator[Band]:
    with decoding(kind):
        image = opener(io.BytesIO(data))
        image.load()
    return bands_of(image)


def open_gif(data: bytes, notes: Notes, max_pixels: int) -> Source:
    """Read a GIF file as far as its first frame."""
    with decoding("GIF", max_pixels):  # Pillow may allocate a frame while it opens the file.
        image = GifImagePlugin.GifImageFile(io.BytesIO(data))
        palette = palette_of(image)
        _, box, offset, coding = image.tile[0]
    if box is None or not isinstance(coding, tuple) or box[0] == box[2] or box[1] == box[3]:
        raise Undecodable("the GIF file's first frame is empty")
    clear = image.info.get("transparency")
    read = partial(_read_gif, memoryview(data)[offset:], image.size, box, coding[:2], clear or 0, notes)
    mode: Mode = "L" if palette is None else "P"
    return Source(
        image.size,
        mode,
        read,
        lossless=True,
        palette=palette,
        transparent=None if clear is None else (clear,),
    )


def _read_gif(
    body: memoryview,
    size: Size,
    box: tuple[int, int, int, int],
    coding: tuple[int, ...],
    blank: int,
    notes: Notes,
    _: int,
) -> Iterator[Band]:
    position = last = 0
    while position < len(body) and body[position]:
        last, position = position, position + 1 + body[position]
    stream = bytes(body[:position])
    if position > len(body):  # The decoder waits for whole blocks, so shorten the one that was cut.
        stream = stream[:last] + bytes([len(body) - last - 1]) + stream[last + 1 :]
    if b";" not in bytes(body[position:][-256:]):
        notes.append(LACKS_END)

    def decode(fill: int) -> tuple[Image.Image, bool]:
        frame = Image.new("L", (box[2] - box[0], box[3] - box[1]), fill)
        try:
            frame.frombytes(stream, "gif", *coding, -1)
        except ValueError as error:
            if "not enough" not in str(error):
                raise
            return frame, False
        return frame, True

    with decoding("GIF"):
        frame, complete = decode(0)
        if not complete:
            _mend_rows(frame, decode(1)[0])
            notes.append(LACKS_END)
        if frame.size != size:
            canvas = Image.new("L", size, blank)
            canvas.paste(frame, box)
            frame = canvas
    return bands_of(frame)


def _mend_rows(frame: Image.Image, other: Image.Image) -> None:
    """Two decodings onto different backgrounds differ in just the rows that the data did not complete."""
    edge = (frame.width - 1, 0, frame.width, frame.height)
    lost = np.flatnonzero(np.asarray(frame.crop(edge)) != np.asarray(other.crop(edge))).tolist()
    if len(lost) > spare_rows(frame.height):
        raise cut_short("GIF")
    for row in lost:
        frame.paste(frame.crop((0, row - 1, frame.width, row)), (0, row))
