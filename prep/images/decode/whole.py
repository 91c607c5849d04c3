"""GIF, WebP, AVIF and HEIF, whose first picture Pillow's plugins decode whole."""

import io
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

from PIL import AvifImagePlugin, GifImagePlugin, ImageFile, WebPImagePlugin

from prep.images.decode.exif import exif_orientation
from prep.images.decode.pillow import bands_of, mode_of, palette_of, require
from prep.images.decode.source import Band, Notes, Source, cut_short
from prep.images.decode.strict import decoding, diverted_stderr, overridden
from prep.images.gamut import wide_gamut
from prep.images.model import Undecodable

_HEAD = 1 << 16
_Plugin = Callable[[io.BytesIO], ImageFile.ImageFile]
_Setting = Callable[[], AbstractContextManager[object]]


def _open(
    kind: str, plugin: _Plugin, data: bytes, max_pixels: int, setting: _Setting = nullcontext
) -> tuple[Source, ImageFile.ImageFile]:
    """What all these formats share, and the image as its header describes it."""

    def read(_: int) -> Iterator[Band]:
        with diverted_stderr(), decoding(kind, max_pixels), setting():
            image = plugin(io.BytesIO(data))
            image.load()
        if (image.size, image.mode) != (header.size, header.mode):
            raise Undecodable(
                f"the {kind} file's picture does not match its header; convert it to PNG or JPEG"
            )
        return bands_of(image)

    with diverted_stderr(), decoding(kind, max_pixels), setting():  # Opening may allocate a frame.
        header = plugin(io.BytesIO(data))
        palette = palette_of(header)
    source = Source(
        header.size,
        mode_of(header),
        read,
        lossless=False,
        profile=header.info.get("icc_profile") or None,
        full_scale=65535 if header.mode == "I;16" else 255,
        palette=palette,
    )
    return source, header


def _open_gif(data: bytes, notes: Notes, max_pixels: int) -> Source:
    def first_frame(file: io.BytesIO) -> ImageFile.ImageFile:
        """Pillow would fill up a frame that ends too soon from whatever follows it."""
        image = GifImagePlugin.GifImageFile(file)
        end = image.tile[0].offset
        while end < len(data) and data[end]:
            end += 1 + data[end]
        file.truncate(end)
        return image

    as_indices = partial(
        overridden, GifImagePlugin, "LOADING_STRATEGY", GifImagePlugin.LoadingStrategy.RGB_AFTER_FIRST
    )
    source, header = _open("GIF", first_frame, data, max_pixels, as_indices)
    clear = header.info.get("transparency")
    return replace(source, lossless=True, transparent=None if clear is None else (clear,))


def _open_webp(data: bytes, notes: Notes, max_pixels: int) -> Source:
    require("webp", "WebP")
    if len(data) < 8 + int.from_bytes(data[4:8], "little"):
        raise cut_short("WebP")
    source, header = _open("WebP", WebPImagePlugin.WebPImageFile, data, max_pixels)
    orientation = exif_orientation(header.info.get("exif"), notes)
    return replace(source, lossless=_is_lossless_webp(data), orientation=orientation)


def _is_lossless_webp(data: bytes) -> bool:
    position = 12
    while position + 8 <= len(data):
        name, length = struct.unpack_from("<4sI", data, position)
        if name in (b"VP8 ", b"VP8L"):
            return bool(name == b"VP8L")
        position += 24 if name == b"ANMF" else 8 + length + length % 2  # A frame holds chunks of its own.
    return False


def _open_avif(data: bytes, notes: Notes, max_pixels: int) -> Source:
    require("avif", "AVIF")
    _refuse_cut_boxes("AVIF", data)
    one_thread = partial(overridden, AvifImagePlugin, "DEFAULT_MAX_THREADS", 1)  # Each core has a worker.
    source, header = _open("AVIF", AvifImagePlugin.AvifImageFile, data, max_pixels, one_thread)
    turn = exif_orientation(header.info.get("exif"), notes)  # How Pillow reports the container's turn.
    return replace(source, orientation=turn, orientation_is_exif=False, primaries=_primaries(data, source))


def _open_heif(data: bytes, notes: Notes, max_pixels: int) -> Source:
    """No plugin is registered in the host's Pillow. libheif turns the picture upright by itself."""
    try:
        import pillow_heif
    except ImportError as error:
        raise Undecodable("HEIC files need the heif extra: pip install 'shardprep[heif]'") from error
    _refuse_cut_boxes("HEIF", data)
    one_thread = partial(overridden, pillow_heif.options, "DECODE_THREADS", 1)
    source, _ = _open("HEIF", pillow_heif.HeifImageFile, data, max_pixels, one_thread)
    return replace(source, primaries=_primaries(data, source))


def _refuse_cut_boxes(kind: str, data: bytes) -> None:
    """The libraries refuse such a file too, but often as one that they cannot parse."""
    position = 0
    while position + 16 <= len(data):
        length, name, long_length = struct.unpack_from(">I4sQ", data, position)
        position += max(8, long_length if length == 1 else length or len(data) - position)
        if position > len(data) and name in (b"meta", b"moov", b"mdat"):
            raise cut_short(kind)


def _primaries(data: bytes, source: Source) -> int | None:
    """Those that an AVIF or HEIF file without a profile names by code."""
    codes = None if source.profile else re.search(rb"colrnclx\0(.)\0(.)", data[:_HEAD], re.DOTALL)
    return wide_gamut(codes[1] + codes[2]) if codes else None


OPENERS = {"GIF": _open_gif, "WebP": _open_webp, "AVIF": _open_avif, "HEIF": _open_heif}
