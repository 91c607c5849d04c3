"""WebP, AVIF and HEIF: video codecs in containers that declare their length. Each is decoded whole.

Their libraries refuse a file that is shorter than it says, even if all that is missing is metadata. So we
fill the gap in two different ways and decode both: whatever comes out the same did not depend on the missing
bytes.
"""

import io
import random
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from itertools import islice

from PIL import Image, ImageFile

from prep.images.decode.pillow import bands_of, decoding, diverted_stderr, mode_of, overridden, require
from prep.images.decode.source import (
    LACKS_END,
    Band,
    Notes,
    Source,
    cut_short,
    spare_pixels,
)
from prep.images.decode.tags import exif_orientation
from prep.images.gamut import wide_gamut
from prep.images.model import Undecodable

_WEBP_PICTURES = (b"VP8 ", b"VP8L", b"ANMF")
_GAP_LIMIT = 1 << 16
_FILLERS = (0x00, 0x55, 0x80, 0xAA, 0xFF, 0x01)
_FEW_BYTES = 16
"""So few, if they are also under a hundredth of the file, never cost the picture."""
_PIXELS_TO_TRY = 200_000_000
_WEBP_SLACK = 1024
"""Filler may take more bytes to finish the picture than the lost data did."""


@dataclass(frozen=True)
class _Codec:
    kind: str
    open: Callable[[io.BytesIO], ImageFile.ImageFile]
    one_thread: Callable[[], AbstractContextManager[object]] = nullcontext
    """Every core already has a worker."""


def open_webp(data: bytes, notes: Notes, max_pixels: int) -> Source:
    """Read the header of a WebP file."""
    from PIL import WebPImagePlugin

    require("webp", "WebP")
    declared = 8 + int.from_bytes(data[4:8], "little")
    position, picture, gap = 12, None, 0
    while position + 8 <= min(declared, len(data)):
        name, length = struct.unpack_from("<4sI", data, position)
        end = position + 8 + length + length % 2
        if end > len(data) and picture is not None:
            break
        if picture is None and name in _WEBP_PICTURES:
            picture, gap = position, max(0, end - len(data))
        position = end
    if picture is None:
        raise cut_short("WebP")
    # In an animation the coding is named inside the frame.
    lossless = b"VP8L" in (data[picture : picture + 4], data[picture + 24 : picture + 28])
    if declared > len(data):
        notes.append(LACKS_END)
        if gap > _GAP_LIMIT:
            raise cut_short("WebP")
        mended = bytearray(data[:position])
        if gap and not data.startswith(b"ANMF", picture):
            gap += _WEBP_SLACK
            struct.pack_into("<I", mended, picture + 4, len(mended) + gap - picture - 8)
        struct.pack_into("<I", mended, 4, len(mended) + gap - 8)
        data = bytes(mended)
    return _open(
        _Codec("WebP", WebPImagePlugin.WebPImageFile), data, gap, notes, max_pixels, lossless=lossless
    )


def open_avif(data: bytes, notes: Notes, max_pixels: int) -> Source:
    """Read the header of an AVIF file."""
    require("avif", "AVIF")
    from PIL import AvifImagePlugin

    codec = _Codec(
        "AVIF", AvifImagePlugin.AvifImageFile, lambda: overridden(AvifImagePlugin, "DEFAULT_MAX_THREADS", 1)
    )
    return _open(codec, data, _gap_in_boxes("AVIF", data), notes, max_pixels, lossless=False)


def open_heif(data: bytes, notes: Notes, max_pixels: int) -> Source:
    """Read the header of a HEIC or HEIF file, without registering a plugin in the host's Pillow."""
    try:
        import pillow_heif
    except ImportError as error:
        raise Undecodable("HEIC files need the heif extra: pip install 'shardprep[heif]'") from error
    codec = _Codec(
        "HEIF", pillow_heif.HeifImageFile, lambda: overridden(pillow_heif.options, "DECODE_THREADS", 1)
    )
    return _open(codec, data, _gap_in_boxes("HEIF", data), notes, max_pixels, lossless=False)


def _gap_in_boxes(kind: str, data: bytes) -> int:
    """How many bytes the media box of an ISO media file lacks."""
    position = 0
    while position + 16 <= len(data):
        length, name, long_length = struct.unpack_from(">I4sQ", data, position)
        length = long_length if length == 1 else length
        if length < 8:
            break
        position += length
        if position > len(data) and name in (b"meta", b"moov"):
            raise cut_short(kind)
        if position > len(data) and name == b"mdat":
            return int(position) - len(data)
    return 0


def _open(codec: _Codec, data: bytes, gap: int, notes: Notes, max_pixels: int, *, lossless: bool) -> Source:
    if gap > max(_GAP_LIMIT, len(data) * 16):
        raise cut_short(codec.kind)

    def opened(filler: bytes, *, load: bool) -> Image.Image:
        with diverted_stderr(), decoding(codec.kind, max_pixels), codec.one_thread():
            image = codec.open(io.BytesIO(data + filler))
            if load:
                image.load()
        return image

    def completions() -> Iterator[Image.Image]:
        tries = max(len(_FILLERS), _PIXELS_TO_TRY // max(1, header.width * header.height))
        for filler in islice(_fillers(gap), tries):
            with suppress(Undecodable):  # A codec may notice that the filler is no valid data.
                yield opened(filler, load=True)

    def read(_: int) -> Iterator[Band]:
        if gap:
            needed = 1 if gap <= min(_FEW_BYTES, len(data) // 100) else 2
            images = list(islice(completions(), needed))
            if len(images) < needed or _differing_pixels(images[0], images[-1]) > spare_pixels(header.size):
                raise cut_short(codec.kind)
            notes.append(LACKS_END)
        image = images[0] if gap else opened(b"", load=True)
        if (image.size, image.mode) != (header.size, header.mode):
            raise Undecodable(
                f"the {codec.kind} file's picture does not match its header; convert it to PNG or JPEG"
            )
        return bands_of(image)

    header = opened(bytes(gap), load=False)
    profile = header.info.get("icc_profile") or None
    coded = codec.kind != "WebP" and not profile
    codes = re.search(rb"colrnclx\0(.)\0(.)", data[:_GAP_LIMIT], re.DOTALL) if coded else None
    return Source(
        header.size,
        mode_of(header),
        read,
        lossless=lossless,
        # libheif has turned the picture already. Pillow reports an AVIF container's turn as EXIF.
        orientation=1 if codec.kind == "HEIF" else exif_orientation(header.info.get("exif"), notes),
        orientation_is_exif=codec.kind == "WebP",
        profile=profile,
        primaries=wide_gamut(codes[1] + codes[2]) if codes else None,
        full_scale=65535 if header.mode == "I;16" else 255,
    )


def _fillers(gap: int) -> Iterator[bytes]:
    """Ways to fill a gap. AV1 checks how its data ends, so a short gap gets many, with every first byte."""
    yield from (bytes([value]) * gap for value in _FILLERS)
    if gap <= _FEW_BYTES:
        for attempt in range(1024):
            yield bytes([attempt % 256]) + random.Random(attempt).randbytes(gap - 1)


def _differing_pixels(one: Image.Image, other: Image.Image) -> int:
    pairs = zip(bands_of(one), bands_of(other), strict=True)
    return sum(int((first != second).any(axis=2).sum()) for first, second in pairs)
