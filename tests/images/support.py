"""Pictures, and files that Pillow cannot write."""

import io
import struct
import zlib
from itertools import accumulate

import numpy as np
import pytest
from PIL import Image

from prep.images import PixelSettings, Undecodable, prepare
from prep.images.decode import source
from prep.images.masks import follow_with_mask

ADAM7 = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))


def photo(width=96, height=64, seed=0, grain=6):
    """Smooth colour with a little grain."""
    rng = np.random.default_rng(seed)
    cells = Image.fromarray(rng.integers(0, 256, (5, 6, 3), np.uint8))
    smooth = np.asarray(cells.resize((width, height), Image.Resampling.BICUBIC))
    noise = rng.integers(-grain, grain + 1, (height, width, 1))
    return Image.fromarray((smooth + noise).clip(0, 255).astype(np.uint8))


def saved(image, kind="PNG", **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    out = io.BytesIO()
    if kind == "HEIF":
        pytest.importorskip("pillow_heif").from_pillow(image).save(out, **options)
    else:
        image.save(out, kind, **options)
    return out.getvalue()


def opened(data):
    return Image.open(io.BytesIO(data))


def exif(orientation):
    block = Image.Exif()
    block[274] = orientation
    return block.tobytes()


def run(data, mask=None, **settings):
    """`prepare`, by default without resizing or loss."""
    followers = [] if mask is None else [("mask", follow_with_mask, mask)]
    return prepare(data, PixelSettings(**{"size": 0, "encode": "png", **settings}), followers=followers)


def pixels(data, **settings):
    return np.asarray(opened(run(data, **settings).image))


def reason(data, **settings):
    with pytest.raises(Undecodable) as caught:
        run(data, **settings)
    return str(caught.value)


def difference(one, other):
    one, other = np.asarray(one, float), np.asarray(other, float)
    assert one.shape == other.shape
    return np.abs(one - other)


def small_bands(patch, count=200):
    """Make small pictures take the path of huge ones."""
    patch.setattr(source, "BAND_PIXELS", count)
    patch.setattr("prep.images.decode.png.STREAMED_PIXELS", count)


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png_of(size, depth, colour, stream, extra=b"", interlaced=False):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", *size, depth, colour, 0, 0, interlaced))
    return b"\x89PNG\r\n\x1a\n" + header + extra + chunk(b"IDAT", stream) + chunk(b"IEND", b"")


def png(samples, depth, extra=b"", interlaced=False):
    """A grey or colour PNG of rows x columns x channels, each row coded against the one above."""
    height, width, channels = samples.shape
    lines = b""
    for x, y, across, down in ADAM7 if interlaced else [(0, 0, 1, 1)]:
        part = samples[y::down, x::across]
        if part.size:
            if depth < 8:
                bits = np.unpackbits(part.astype(np.uint8), axis=2)[..., -depth:]
                rows = np.packbits(bits.reshape(len(part), -1), axis=1)
            else:
                rows = part.astype(f">u{depth // 8}", order="C").reshape(len(part), -1).view(np.uint8)
            lines += b"".join(b"\2" + row.tobytes() for row in np.diff(rows, axis=0, prepend=np.uint8(0)))
    colour = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    return png_of((width, height), depth, colour, zlib.compress(lines), extra, interlaced)


def tiff(tags, *strips):
    """A TIFF whose directory comes last. Each tag is a list of integers, and an empty one is left out."""
    lengths = [len(strip) for strip in strips]
    tags = {273: list(accumulate(lengths[:-1], initial=8)), 279: lengths} | tags
    body, table = b"".join(strips), []
    for tag, values in sorted(tags.items()):
        if len(values) == 1:
            table.append(struct.pack("<HHII", tag, 4, 1, *values))
        elif values:
            table.append(struct.pack("<HHII", tag, 4, len(values), 8 + len(body)))
            body += struct.pack(f"<{len(values)}I", *values)
    directory = struct.pack("<H", len(table)) + b"".join(table) + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(body)) + body + directory


def grey_jpeg(*sampling):
    """A mid-grey JPEG of one unit of coded data, with these sampling factors. A block is two zero bits."""

    def segment(marker, body):
        return struct.pack(">BBH", 255, marker, len(body) + 2) + body

    factors = [divmod(both, 16) for both in sampling]
    width, height = (8 * max(side) for side in zip(*factors, strict=True))
    components = b"".join(bytes([number, both, 0]) for number, both in enumerate(sampling, 1))
    bits = 2 * sum(across * down for across, down in factors)
    parts = [
        segment(0xDB, bytes([0] + [1] * 64)),
        segment(0xC0, struct.pack(">BHHB", 8, height, width, 3) + components),
        *(segment(0xC4, bytes([kind, 1]) + bytes(16)) for kind in (0, 16)),
        segment(0xDA, bytes([3, 1, 0, 2, 0, 3, 0, 0, 63, 0])),
        ((1 << -bits % 8) - 1).to_bytes(-(-bits // 8)),
    ]
    return b"".join([b"\xff\xd8", *parts, b"\xff\xd9"])


def profile(primaries, gamma):
    """An ICC profile of three XYZ primaries and a power curve, or with no primaries, a grey one."""

    def xyz(values):
        return b"XYZ \0\0\0\0" + struct.pack(">3i", *(round(value * 65536) for value in values))

    white = xyz((0.9642, 1, 0.8249))
    curve = b"curv\0\0\0\0" + struct.pack(">IH2x", 1, round(gamma * 256))
    tags = {b"wtpt": white} | ({} if primaries else {b"kTRC": curve})
    for letter, primary in zip((b"r", b"g", b"b"), primaries, strict=False):
        tags |= {letter + b"XYZ": xyz(primary), letter + b"TRC": curve}
    return profile_of(b"mntr" + (b"RGB " if primaries else b"GRAY") + b"XYZ ", tags)


def profile_of(kind, tags):
    table, body = struct.pack(">I", len(tags)), b""
    for name, value in tags.items():
        table += name + struct.pack(">II", 132 + 12 * len(tags) + len(body), len(value))
        body += value
    header = struct.pack(">I4xI", 128 + len(table + body), 0x02100000) + kind + bytes(12) + b"acsp"
    return (
        (header.ljust(68, b"\0") + struct.pack(">3i", 63190, 65536, 54061)).ljust(128, b"\0") + table + body
    )


RED, GREEN, BLUE = (0.4361, 0.2225, 0.0139), (0.3851, 0.7169, 0.0971), (0.1431, 0.0606, 0.7141)
SWAPPED = profile((GREEN, RED, BLUE), 2.2)
"""Says that the first channel is green and the second red."""
