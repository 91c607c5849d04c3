"""Decode JPEG at a reduced scale, and notice when it is damaged.

JPEG has no checksum, and libjpeg paints on through damage with a warning that Pillow drops. simplejpeg's
strict mode raises those warnings, at no cost to a sound file. Only a file that draws one is looked at
further, to tell a harmless quirk or a few missing bytes from a spoilt picture.
"""

import io
import re
from collections.abc import Iterator
from functools import partial

import numpy as np
import simplejpeg
from PIL import Image

from prep import kernel
from prep.images.decode.exif import exif_orientation
from prep.images.decode.jpeg_markers import (
    END,
    HUFFMAN_TABLE,
    JFIF,
    SCAN,
    START,
    Body,
    Header,
    read_body,
    read_header,
)
from prep.images.decode.pillow import as_band
from prep.images.decode.source import LACKS_END, Band, Mode, Notes, Source, cut_short, damaged
from prep.images.decode.strict import decoding, raise_if_out_of_memory
from prep.images.model import FloatBox, Size
from prep.kernel.steps import Crop, Resize, Saturation

_MODES: dict[int, Mode] = {1: "L", 3: "RGB", 4: "CMYK"}
_COLOUR_SPACES = {1: "GRAY", 3: "RGBX", 4: "CMYK"}
_RAN_OUT = "premature end of data segment"
_HOLE = "part of its data is overwritten with zeros"
_ZEROED = bytes(256)
_BLOCK = 16 * 16


class _Complaint(Exception):
    """What libjpeg said."""


def open_jpeg(data: bytes, notes: Notes) -> Source:
    """Read the header of a JPEG file, or of the first picture of an MPO file."""
    header = read_header(data)
    return Source(
        header.size,
        _MODES[len(header.components)],
        partial(_read, data, header, notes),
        lossless=header.lossless,
        orientation=exif_orientation(header.exif, notes),
        profile=header.profile,
        max_reduction=_max_reduction(header),
        reduces_memory=header.single_scan,
        verbatim=partial(_verbatim, data, header),
        shrink=partial(_shrink, data, header),
        transcode=partial(_transcode, data, header) if len(header.components) == 3 else None,
    )


def _max_reduction(header: Header) -> int:
    # simplejpeg takes a size, not a scale, and under 8 pixels one size can mean several scales.
    return 1 if header.lossless or max(header.size) < 8 else 8


def _decode(data: bytes, header: Header, reduction: int, *, strict: bool = True, grey: bool = False) -> Band:
    width, height = (-(-side // reduction) for side in header.size)
    try:
        pixels: Band = simplejpeg.decode_jpeg(
            data,
            _COLOUR_SPACES[1 if grey else len(header.components)],
            min_width=width,
            min_height=height,
            # Smoothing chroma that is already reduced is slower and further from exact.
            fastupsample=reduction > 1,
            strict=strict,
        )
    except ValueError as error:
        raise_if_out_of_memory(error)
        if "Could not determine subsampling" in str(error):
            return _decode_rare_layout(data, header, reduction, strict=strict)
        raise _Complaint(str(error).rpartition("(): ")[2]) from error
    return pixels


def _decode_rare_layout(data: bytes, header: Header, reduction: int, *, strict: bool) -> Band:
    """simplejpeg knows only the usual chroma layouts. Pillow knows all, but has no strict mode."""
    from PIL.JpegImagePlugin import JpegImageFile

    body = read_body(data, header)

    def decode(padding: bytes) -> Band:
        with decoding("JPEG"):
            image = JpegImageFile(
                io.BytesIO(b"".join([START, header.colour_hint, *body.parts, padding, END]))
            )
            image.draft(None, (max(1, image.width // reduction), max(1, image.height // reduction)))
            image.load()
        return ~as_band(image) if image.mode == "CMYK" else as_band(image)  # As the file holds it.

    pixels = decode(b"")
    # Bytes after a whole scan change nothing.
    if strict and not (body.ended and np.array_equal(pixels, decode(b"\x55" * 64))):
        raise _Complaint(_RAN_OUT)
    return pixels


def _shrink(data: bytes, header: Header, reduction: int, box: FloatBox, size: Size) -> Band | None:
    """The kernel takes only what libjpeg has no complaint about, so the same files are kept either way."""
    _refuse_holes(data, header)
    return kernel.shrink(data, 1 if len(header.components) == 1 else 4, reduction, box, size)


def _transcode(
    data: bytes, header: Header, reduction: int, box: FloatBox, size: Size, head: bytes
) -> tuple[bytes, Band] | None:
    _refuse_holes(data, header)
    return kernel.transcode(data, reduction, box, size, head)


def _read(data: bytes, header: Header, notes: Notes, reduction: int) -> Iterator[Band]:
    _refuse_holes(data, header)
    try:
        pixels = _decode(data, header, reduction)
    except _Complaint:
        try:
            pixels = _decode(_mended(data, header, notes), header, reduction, strict=False)
        except _Complaint as complaint:
            raise damaged("JPEG", complaint) from complaint
    else:
        if not header.single_scan and not read_body(data, header).has_every_scan(header):
            if not header.progressive:
                raise cut_short("JPEG")
            notes.append("the progressive JPEG lacks its last scans, so it may be blurred")
    if len(header.components) == 4:
        np.invert(pixels, out=pixels)  # Writers follow Photoshop, which stores 255 for no ink.
    yield pixels


def _complaint(data: bytes, header: Header) -> str | None:
    """What a strict decoder objects to. The smallest scale still reads every coded bit."""
    try:
        _decode(data, header, _max_reduction(header))
    except _Complaint as complaint:
        return str(complaint)
    return None


def _mended(data: bytes, header: Header, notes: Notes) -> bytes:
    """A file with the same picture that a lenient decoder may be trusted with. Raises if there is none."""
    body = read_body(data, header)
    stream = b"".join([START, header.colour_hint, *body.parts])
    complaint = _complaint(stream + END, header)
    if complaint and stream.endswith(b"\0"):
        # Zeros pad some sound files and fill the rest of an interrupted download, and decode as picture.
        stream = stream.rstrip(b"\0").rstrip(b"\xff")
        complaint = _complaint(stream + END, header)
    stream += END
    if not body.has_every_scan(header):
        raise cut_short("JPEG")
    if complaint is None:
        notes.append("the JPEG has stray bytes or a malformed header" if body.ended else LACKS_END)
        return stream

    surplus = re.search(r"(\d+) extraneous bytes", complaint)
    ran_out = _RAN_OUT in complaint or "marker 0xd9 instead of RST" in complaint
    if surplus:
        # Many cameras leave a few. Many more mean that the decoder lost its place and finished early.
        if int(surplus[1]) > max(64, len(stream) // 100):
            raise damaged("JPEG", complaint)
    elif not ran_out:
        raise damaged("JPEG", complaint)
    if body.ended and (surplus or header.progressive) and _has_hole(body):
        raise damaged("JPEG", _HOLE)
    pixels = header.size[0] * header.size[1]
    # A file that has its end yet runs out has probably lost data further up, shifting all that follows.
    spare = min(_BLOCK if body.ended else max(4 * _BLOCK, pixels // 100), pixels // 4)
    # libjpeg reports only its first complaint, so a surplus may hide a cut further on.
    if _loses_picture(stream, header, spare) or (ran_out and not _ends_in_last_scan(body, header)):
        raise cut_short("JPEG")
    notes.append(f"the JPEG may be damaged ({complaint})" if body.ended else LACKS_END)
    return stream


def _refuse_holes(data: bytes, header: Header) -> None:
    """Disks and downloads fail by leaving zeros, which can decode without a complaint."""
    suspect = bytes(4) in data[header.scan_start :: len(_ZEROED) // 4]  # Far quicker than a full search.
    if suspect and header.single_scan and not header.lossless:
        body = read_body(data, header)
        if _has_hole(body) and not body.zeros_can_be_picture():
            raise damaged("JPEG", _HOLE)


def _has_hole(body: Body) -> bool:
    return any(_ZEROED in part.rstrip(b"\0") for part in body.parts if part[1] == SCAN)


def _ends_in_last_scan(body: Body, header: Header) -> bool:
    """Whether the data ran out in the final scan, and that is the only one or merely adds detail."""
    if header.single_scan:
        return True
    return header.progressive and _complaint(b"".join([START, *body.parts[:-1], END]), header) is None


def _loses_picture(stream: bytes, header: Header, spare: int) -> bool:
    """Whether much of the last row of blocks is the mid-grey that libjpeg paints when data runs out."""
    reduction = _max_reduction(header)
    pixels = _decode(stream, header, reduction, strict=False)
    width, height = (side // reduction for side in header.block)
    blocks = pixels[(len(pixels) - 1) // height * height :, :, :3].astype(np.int16)
    grey = np.abs(blocks - 128).max(axis=(0, 2)) <= 1
    if grey.all():
        return True
    lost_blocks = -(-int(grey[::-1].argmin()) // width)
    return lost_blocks * header.block[0] * header.block[1] > spare


def _verbatim(data: bytes, header: Header, reduction: int) -> tuple[bytes, Band] | None:
    if not header.portable:
        return None
    # Decoders disagree on files that may be coded in RGB, and on video frames that omit their tables.
    if header.components == b"RGB" or (b"Adobe" in header.colour_hint and header.colour_hint[-1] != 1):
        return None
    _refuse_holes(data, header)
    body = read_body(data, header)
    if not body.ended or not any(part[1] == HUFFMAN_TABLE for part in body.parts):
        return None
    if not header.single_scan and not body.has_every_scan(header):
        return None
    stream = b"".join([START, JFIF, *body.parts, END])
    if reduction <= 2:  # Up to there, the kernel is quicker with all the pixels than libjpeg with fewer.
        width, height = (side // reduction for side in header.size)
        crop = Crop(0, 0, height * reduction, width * reduction)
        # Grey comes first: it needs every pixel, so no damage outside the crop is passed over.
        steps = (Saturation(0), crop, Resize(height, width, Image.Resampling.BOX))
        if kernel.attempt(kernel.Job(stream, steps, planes := np.empty((3, height, width), np.uint8))):
            return stream, planes[0, ..., None]
    try:
        return stream, _decode(stream, header, reduction, grey=True)  # which still reads every coded bit
    except _Complaint:
        return None
