"""BMP and PNM. Pillow reads their headers; uncompressed rows are then unpacked a band at a time."""

import io
from collections.abc import Iterator

import numpy as np
from PIL import BmpImagePlugin, Image, PpmImagePlugin

from prep.images.decode.pillow import as_band, bands_of, mode_of, palette_of
from prep.images.decode.source import Band, Source, cut_short, spans
from prep.images.decode.strict import decoding
from prep.images.model import Size

_PNM_BITS = {"1": 1, "L": 8, "I": 16, "RGB": 24, "F": 32}
_Packing = tuple[object, ...]
"""The arguments of Pillow's raw decoder."""


def open_bmp(data: bytes) -> Source:
    """Read the header of a BMP file."""
    with decoding("BMP"):
        image = BmpImagePlugin.BmpImageFile(io.BytesIO(data))
        palette = palette_of(image)
    codec, _, offset, packing = image.tile[0]

    def read(_: int) -> Iterator[Band]:
        if codec != "raw" or not isinstance(packing, tuple):
            return _read_runs(data, offset, image.size)
        return _read_rows(
            "BMP", image, memoryview(data)[offset:], packing, packing[1], upwards=packing[2] < 0
        )

    return Source(
        image.size, mode_of(image), read, lossless=True, palette=palette, profile=_bmp_profile(data)
    )


def _read_runs(data: bytes, position: int, size: Size) -> Iterator[Band]:
    """Undo BMP's run-length coding.

    Pillow 11 misreads odd runs of 4-bit pixels. Pillow 13 refuses a picture that ends early or skips a row,
    as the format allows, and shears one whose rows are padded. OpenCV fails on padded rows too.
    """
    width, height = size
    nibbles, pixels = data[28] == 4, np.zeros((height, width, 1), np.uint8)

    def unpack(packed: bytes) -> bytes:
        return bytes(half for byte in packed for half in divmod(byte, 16)) if nibbles else packed

    x = y = 0
    while y < height and position + 2 <= len(data):
        count, code = data[position : position + 2]
        position += 2
        if count == 0 and code <= 2:  # The end of a row, the end of the picture, or a jump.
            right, down = (
                data[position : position + 2].ljust(2, b"\0") if code == 2 else (-x, (1, height)[code])
            )
            x, y, position = x + right, y + down, position + (2 if code == 2 else 0)
            continue
        if count:
            run = (unpack(bytes([code])) * count)[:count]
        else:
            length = (code + 1) // 2 if nibbles else code
            run = unpack(data[position : position + length])[:code]
            position += length + length % 2
        pixels[y, x : x + len(run), 0] = list(run[: max(0, width - x)])
        x += len(run)
    if y + (x >= width) < height:
        raise cut_short("BMP")
    top_down = data[25] & 0x80  # The sign of the height.
    return ((pixels if top_down else pixels[::-1])[top:bottom] for top, bottom in spans(size))


def _bmp_profile(data: bytes) -> bytes | None:
    if data[14] != 124 or data[70:74] != b"DEBM":  # Only the fifth version of the header can embed one.
        return None
    start, length = (int.from_bytes(data[at : at + 4], "little") for at in (126, 130))
    return data[14 + start : 14 + start + length]


def open_pnm(data: bytes) -> Source:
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
            count = image.height * image.width * channels
            if len(body) < count * sample.itemsize:
                raise cut_short("PNM")
            pixels = np.frombuffer(body, sample, count).reshape(image.height, image.width, channels)
            return (pixels[top:bottom] for top, bottom in spans(image.size))
        if codec == "raw":
            stride = -(-image.width * _PNM_BITS[image.mode] // 8)
            return _read_rows("PNM", image, body, packing, stride, upwards=image.mode == "F")
        with decoding("PNM"):
            image.load()
        return bands_of(image)

    return Source(
        image.size,
        mode_of(image),
        read,
        lossless=True,
        palette=palette_of(image),
        full_scale=full_scale,
        unbounded=image.mode == "F",
    )


def _read_rows(
    kind: str, image: Image.Image, body: memoryview, packing: _Packing, stride: int, *, upwards: bool
) -> Iterator[Band]:
    for top, bottom in spans(image.size):
        first, rows = image.height - bottom if upwards else top, bottom - top
        block = body[first * stride : (first + rows) * stride]
        with decoding(kind):
            band = as_band(Image.frombytes(image.mode, (image.width, rows), block, "raw", *packing))
        yield band
