"""Say what the samples of a TIFF file's first page stand for."""

import io
import re
import struct
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PREDICTOR, TiffFile, TiffPage

from prep.images.decode.exif import ORIENTATION, valid_orientation
from prep.images.decode.pillow import bands_of, mode_of, palette_of, require
from prep.images.decode.source import Band, Mode, Notes, Source, cut_short, damaged, grey_palette
from prep.images.decode.strict import decoding, diverted_stderr
from prep.images.decode.tiff_pieces import Pieces
from prep.images.model import Undecodable

_PHOTOMETRIC, _SUB_DIRECTORIES, _PROFILE, _DNG_VERSION = 262, 330, 34675, 50706
# The tags that say where the samples lie, how they are coded and what they stand for.
_NEEDED = {*range(256, 260), 262, 266, 273, 277, 278, 279, 284, 317, 320, *range(322, 326), 338, 339, 347}
PIXEL_TAGS = {*_NEEDED, ORIENTATION, _PROFILE, 292, 293, *range(529, 533)}
"""With those of faxes and YCbCr: all that bear on the picture."""
_LOSSY = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.WEBP)
_BY_TIFFFILE = (
    *(COMPRESSION.NONE, COMPRESSION.PACKBITS, COMPRESSION.LZW, COMPRESSION.LZMA, COMPRESSION.ZSTD),
    *(COMPRESSION.DEFLATE, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.JPEG, COMPRESSION.WEBP),
)
_MODES: dict[int, Mode] = {
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.YCBCR: "RGB",  # As a JPEG decoder gives it.
    PHOTOMETRIC.PALETTE: "P",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.CIELAB: "LAB",
}
_UNDO = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}
"""Pillow sets a TIFF upright unasked. For each orientation, the transposition that turns it back."""
# libtiff leads each message with the function that wrote it. Those that set tags concern only metadata.
_ERROR_IN_PIXELS = re.compile(r"^(?!_?TIFF\w*(?:Field|Tag))[\w.]+: (.+)\.$", re.MULTILINE)
# An extra channel that the file does not call alpha may be anything, such as near infrared.
_WITH_ALPHA: dict[tuple[object, ...], Mode] = {
    ("L", EXTRASAMPLE.ASSOCALPHA): "La",
    ("L", EXTRASAMPLE.UNASSALPHA): "LA",
    ("RGB", EXTRASAMPLE.ASSOCALPHA): "RGBa",
    ("RGB", EXTRASAMPLE.UNASSALPHA): "RGBA",
}


def open_tiff(data: bytes, notes: Notes) -> Source:
    """Read the first directory of a TIFF file."""
    with decoding("TIFF"):
        page = _first_page(data, notes)
        if _is_camera_raw(page):
            raise Undecodable("camera raw files are not read; convert it to PNG or JPEG")
        pieces = Pieces(data, page)
        plain_jpeg = page.compression == COMPRESSION.JPEG and page.shaped[0] == 1
        if page.compression in _BY_TIFFFILE and (page.photometric != PHOTOMETRIC.YCBCR or plain_jpeg):
            source = _by_tifffile(pieces, notes)
        else:
            source = _by_pillow(data, pieces)
        profile = page.tags.get(_PROFILE)
        return replace(
            source,
            lossless=page.compression not in _LOSSY,
            orientation=valid_orientation(page.tags.valueof(ORIENTATION, 1), notes),
            profile=profile and data[profile.valueoffset : profile.valueoffset + profile.valuebytecount],
        )


def _first_page(data: bytes, notes: Notes) -> TiffPage:
    """tifffile passes over a tag whose values lie beyond a cut, and would read on with its default."""
    try:
        file = TiffFile(io.BytesIO(data), is_lsm=False, is_ndpi=False, is_scanimage=False)  # No other pages.
        page, form = file.pages.first, file.tiff
    except (IndexError, ValueError, struct.error) as error:  # Many writers put the directory last.
        raise damaged("TIFF", "its directory is truncated or not valid") from error
    start = page.offset + form.tagnosize
    end = start + form.tagsize * struct.unpack_from(form.tagnoformat, data, page.offset)[0]
    entries = struct.iter_unpack(form.tagheaderformat, data[start:end])
    lost = {tag for tag, *_ in entries if tag not in page.tags}
    if lost & _NEEDED:
        raise cut_short("TIFF")
    if _PROFILE in lost:
        notes.append("the ICC profile is damaged and was ignored")
    if any(data[end : end + form.offsetsize]):
        notes.append("only the first page of the TIFF was read")
    return page


def _is_camera_raw(page: TiffPage) -> bool:
    """Most raw formats are TIFF files whose first picture is a thumbnail, which would pass for the photo."""
    thumbnail_first = page.is_reduced and _SUB_DIRECTORIES in page.tags
    return thumbnail_first or page.photometric == PHOTOMETRIC.CFA or _DNG_VERSION in page.tags


def _unread(what: object) -> Undecodable:
    return Undecodable(f"this kind of TIFF is not read ({what}); convert it to PNG or a plain TIFF")


def _by_tifffile(pieces: Pieces, notes: Notes) -> Source:
    page = pieces.page
    bits, channels, sample = page.bitspersample, page.samplesperpixel, page.dtype
    if sample is None or sample.kind not in "buif" or not isinstance(bits, int):
        raise _unread(f"samples of {bits} bits in format {page.sampleformat}")
    shallow = sample.kind in "bu" and bits in (1, 2, 4, 8)
    usual = PHOTOMETRIC.MINISWHITE if shallow and channels == 1 else PHOTOMETRIC.MINISBLACK
    model = page.tags.valueof(_PHOTOMETRIC, usual)
    mode = _MODES.get(model)
    if mode is None or (mode in ("P", "LAB") and not shallow) or (bits == 1 and channels > 1):
        raise _unread(f"colour model {model} in {bits} bits")
    if channels < (colours := len(mode)):
        raise damaged("TIFF", "its channels do not fit its colour model")
    if channels > colours:
        mode = _WITH_ALPHA.get((mode, *page.extrasamples[:1]), mode)
    if channels > len(mode):
        notes.append(f"only the first {len(mode)} of the TIFF's {channels} channels were read")
    # Where bands end shows in the last bit of resampled pixels, so this rule is part of the stored bytes.
    wide = bits >= 16 or sample.kind == "i" or (channels > colours and page.compression not in _LOSSY)
    if page.compression == COMPRESSION.NONE or (page.compression == COMPRESSION.PACKBITS and not wide):
        page.predictor = PREDICTOR.NONE  # Pillow can write the tag with these, but does not apply it.

    def read(_: int) -> Iterator[Band]:
        bands = pieces.bands(len(mode), by_bytes=wide)
        return (_as_bytes(band, model, bits) for band in bands) if shallow else bands

    source = Source((page.imagewidth, page.imagelength), mode, read, lossless=True)
    if mode == "P":
        return replace(source, palette=_palette(page))
    if shallow:
        return replace(source, mode="P", palette=grey_palette(2)) if bits == 1 else source
    return replace(
        source,
        full_scale=1 if sample.kind == "f" else 127 if bits == 8 else min(2**bits - 1, 65535),
        unbounded=sample.kind != "u" or bits > 16,
        white_is_zero=model == PHOTOMETRIC.MINISWHITE,
    )


def _as_bytes(band: Band, model: int, bits: int) -> Band:
    """Bytes that run from black to white, or indices. Lab's a and b are signed, which would not average."""
    band, white = band.view(np.uint8), 2**bits - 1
    if model in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.CIELAB):
        flips = (0, 128, 128) if model == PHOTOMETRIC.CIELAB else (white, 0)
        band = band ^ np.array(flips[: band.shape[2]], np.uint8)
    return band if bits in (1, 8) or model == PHOTOMETRIC.PALETTE else band * np.uint8(255 // white)


def _palette(page: TiffPage) -> NDArray[np.uint8]:
    if page.colormap is None:
        raise damaged("TIFF", "it has no palette")
    red, green, blue = page.colormap[:, :256] >> 8
    return np.stack([red, green, blue, np.full_like(red, 255)], axis=1).astype(np.uint8)


def _by_pillow(data: bytes, pieces: Pieces) -> Source:
    """Fax codings, old JPEG and YCbCr are decoded whole by libtiff.

    Of 200 spoilt faxes it noticed 112 and tifffile 5, and tifffile does not turn YCbCr into RGB.
    """
    require("libtiff", "this kind of TIFF")

    def read(_: int) -> Iterator[Band]:
        with diverted_stderr() as printed, decoding("TIFF"):
            image: Image.Image = TiffImagePlugin.TiffImageFile(io.BytesIO(data))
            undo = _UNDO.get(image.getexif().get(ORIENTATION, 1))
            try:
                image.load()
            finally:  # libtiff's errors say more than Pillow's, and after some of them it carries on.
                if error := _ERROR_IN_PIXELS.search(printed()):
                    raise ValueError(error[1])
            image = image if undo is None else image.transpose(Image.Transpose(undo))
        for top, bottom in pieces.spans():
            yield from bands_of(image, top, bottom)

    try:
        header = TiffImagePlugin.TiffImageFile(io.BytesIO(data))
    except (SyntaxError, KeyError) as error:
        raise _unread(error) from error
    size = pieces.page.imagewidth, pieces.page.imagelength
    return Source(size, mode_of(header), read, lossless=True, palette=palette_of(header))
