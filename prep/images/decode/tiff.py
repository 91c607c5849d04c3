"""Decode TIFF band by band.

Pillow interprets samples of up to 8 bits. Deeper ones it cuts to 8 bits, misreads or refuses, depending on
the channels and the byte order, so for those it only decompresses: we present each row as plain bytes and
read them with numpy.
"""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image, TiffImagePlugin

from prep.images.decode import tiff_layout as tiff
from prep.images.decode.pillow import bands_of, decoding, diverted_stderr, mode_of, palette_of, require
from prep.images.decode.source import Band, Mode, Notes, Source, cut_short, damaged, spare_rows
from prep.images.decode.tags import ORIENTATION, Directory, orientation_in, read_directory
from prep.images.decode.tiff_layout import Layout
from prep.images.model import Undecodable

_SUBFILE_TYPE, _SUB_DIRECTORIES, _PROFILE, _DNG_VERSION = 254, 330, 34675, 50706
_WANTED = tiff.LAYOUT_TAGS | {ORIENTATION, _SUBFILE_TYPE, _SUB_DIRECTORIES, _PROFILE, _DNG_VERSION}
_OLD_JPEG, _LOSSY = 6, (6, 7, 50001)
_RGB, _SENSOR_MOSAIC = 2, 32803
_NOT_ALPHA = 0  # An extra band that the file does not name may be anything, such as near infrared.
_DEEP_MODES: dict[int, Mode] = {0: "L", 1: "L", 2: "RGB", 5: "CMYK"}
_WITH_ALPHA: dict[tuple[Mode, int], Mode] = {
    ("L", 1): "La",
    ("L", 2): "LA",
    ("RGB", 1): "RGBa",
    ("RGB", 2): "RGBA",
}
_SAMPLE_TYPES = {(1, 16): "u2", (1, 32): "u4", (2, 8): "i1", (2, 16): "i2", (2, 32): "i4"} | {
    (3, bits): f"f{bits // 8}" for bits in (16, 32, 64)
}
_Decoder = Callable[[int, int], Iterator[Band]]


def open_tiff(data: bytes, notes: Notes) -> Source:
    """Read the first directory of a TIFF file."""
    directory = read_directory(data, _WANTED)
    if directory is None:
        raise cut_short("TIFF")
    if _is_camera_raw(directory):
        raise Undecodable("camera raw files are not read; convert it to PNG or JPEG")
    if directory.has_next:
        notes.append("only the first page of the TIFF was read")
    if directory.number(tiff.COMPRESSION, 1) == _OLD_JPEG:
        source = _open_old_jpeg(data, directory)
    else:
        layout = tiff.read_layout(data, directory, notes)
        if sample := _own_sample_type(layout):
            source = _open_deep(layout, np.dtype(directory.order + sample))
        else:
            source = _open_shallow(layout)
        if len(layout.bits) > (read := len(source.mode)):
            notes.append(f"only the first {read} of the TIFF's {len(layout.bits)} channels were read")
    profile = directory.entries.get(_PROFILE)
    return replace(
        source,
        lossless=directory.number(tiff.COMPRESSION, 1) not in _LOSSY,
        orientation=orientation_in(replace(directory, whole=True), notes),
        profile=profile.payload if profile else None,
    )


def _is_camera_raw(directory: Directory) -> bool:
    """Most raw formats are TIFF files whose first picture is a thumbnail, which would pass for the photo."""
    thumbnail_first = directory.number(_SUBFILE_TYPE, 0) & 1 and _SUB_DIRECTORIES in directory.entries
    mosaic = directory.number(tiff.PHOTOMETRIC, 1) == _SENSOR_MOSAIC
    return bool(thumbnail_first) or mosaic or _DNG_VERSION in directory.entries


def _own_sample_type(layout: Layout) -> str | None:
    """The numpy type of the samples, if they are ones that we read ourselves."""
    number = layout.directory.number
    photometric, kind = number(tiff.PHOTOMETRIC, 1), (number(tiff.SAMPLE_FORMAT, 1), layout.bits[0])
    if photometric not in _DEEP_MODES or number(tiff.COMPRESSION, 1) in _LOSSY:
        return None
    if kind == (1, 8):  # Pillow refuses most files with extra channels, such as multispectral ones.
        return "u1" if photometric and len(layout.bits) > len(_DEEP_MODES[photometric]) else None
    return _SAMPLE_TYPES.get(kind)


def _open(file: bytes) -> TiffImagePlugin.TiffImageFile:
    with decoding("TIFF"):
        try:
            return TiffImagePlugin.TiffImageFile(io.BytesIO(file))
        except SyntaxError as error:
            raise Undecodable(
                f"this kind of TIFF is not read ({error}); convert it to PNG or a plain TIFF"
            ) from error


def _load(file: bytes) -> Image.Image:
    image = _open(file)
    if image.use_load_libtiff:
        require("libtiff", "compressed TIFF")
    with diverted_stderr() as printed, decoding("TIFF"):
        try:
            image.load()
        finally:  # libtiff's errors say more than Pillow's, and after some of them it carries on.
            if error := re.search(r"^[\w.]+: (.+)\.$", printed(), re.MULTILINE):
                raise ValueError(error[1])
    return image


def _open_old_jpeg(data: bytes, directory: Directory) -> Source:
    """The first scheme for JPEG in TIFF points all over the file, so the file is decoded as it is."""

    def read(_: int) -> Iterator[Band]:
        undo = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}.get(directory.number(ORIENTATION, 1))
        image = _load(data)  # Pillow turns it upright.
        return bands_of(image if undo is None else image.transpose(Image.Transpose(undo)))

    size = directory.number(tiff.WIDTH, 0), directory.number(tiff.HEIGHT, 0)
    return Source(size, mode_of(_open(data)), read, lossless=False)


def _open_shallow(layout: Layout) -> Source:
    number, changes = layout.directory.number, {}
    if len(layout.bits) == 4 and number(tiff.PHOTOMETRIC, 1) == _RGB:  # Pillow would assume alpha.
        changes = {tiff.EXTRA_SAMPLES: [number(tiff.EXTRA_SAMPLES, _NOT_ALPHA)]}

    def excerpt(top: int, bottom: int) -> bytes:
        return layout.excerpt(top, bottom, range(layout.planes), changes)

    def decode(top: int, bottom: int) -> Iterator[Band]:
        return bands_of(_load(excerpt(top, bottom)))

    if len(layout.bits) > 4:
        raise Undecodable(
            f"this kind of TIFF is not read with {len(layout.bits)} channels; convert it to PNG"
        )
    probe = _open(excerpt(0, 1))
    return Source(
        layout.size,
        mode_of(probe),
        lambda _: _read(layout, decode),
        lossless=True,
        palette=palette_of(probe),
        full_scale=4095 if layout.bits[0] == 12 else 255,
    )


def _open_deep(layout: Layout, sample: np.dtype[np.generic]) -> Source:
    photometric = layout.directory.number(tiff.PHOTOMETRIC, 1)
    mode = _DEEP_MODES[photometric]
    if len(layout.bits) > len(mode):
        mode = _WITH_ALPHA.get((mode, layout.directory.number(tiff.EXTRA_SAMPLES, _NOT_ALPHA)), mode)
    if len(layout.bits) < len(mode) or len(set(layout.bits)) > 1:
        raise damaged("TIFF", "its channels do not fit its colour model")
    return Source(
        layout.size,
        mode,
        lambda _: _read(layout, partial(_decode_deep, layout, sample, len(mode))),
        lossless=True,
        full_scale=1 if sample.kind == "f" else {"|u1": 255, "|i1": 127}.get(sample.str, 65535),
        unbounded=sample.kind != "u" or sample.itemsize > 2,
        white_is_zero=photometric == 0,
    )


def _decode_deep(
    layout: Layout, sample: np.dtype[np.generic], channels: int, top: int, bottom: int
) -> Iterator[Band]:
    together = len(layout.bits) // layout.planes
    row_bytes = layout.piece[0] * together * sample.itemsize
    as_bytes = {tiff.WIDTH: [row_bytes * layout.across], tiff.TILE_WIDTH: [row_bytes] if layout.tiled else []}
    as_bytes |= {tiff.BITS: [8], tiff.PHOTOMETRIC: [1], tiff.SAMPLES: [1]}
    as_bytes |= {tag: [] for tag in (tiff.PLANAR, tiff.PREDICTOR, tiff.EXTRA_SAMPLES, tiff.SAMPLE_FORMAT)}
    predictor = (
        layout.directory.number(tiff.PREDICTOR, 1) if layout.directory.number(tiff.COMPRESSION, 1) != 1 else 1
    )

    def samples(raw: Band) -> Band:
        rows = raw.reshape(-1, row_bytes)  # A predictor starts afresh in each row of each piece.
        if predictor == 3:  # Differences of bytes, which are sorted by significance.
            rows = rows.reshape(len(rows), -1, together).cumsum(axis=1, dtype=np.uint8)
            values = (
                rows.reshape(len(rows), sample.itemsize, -1)
                .swapaxes(1, 2)
                .copy()
                .view(sample.newbyteorder(">"))
            )
        elif predictor == 2:  # Differences of samples, taken as integers that wrap around.
            steps = rows.view(f"{layout.directory.order}u{sample.itemsize}").reshape(len(rows), -1, together)
            values = steps.cumsum(axis=1, dtype=f"u{sample.itemsize}").view(sample.newbyteorder("="))
        else:
            values = rows.view(sample)
        return values.reshape(len(raw), -1, together)[:, : layout.size[0], :channels]

    planes = [
        _load(layout.excerpt(top, bottom, [plane], as_bytes)) for plane in range(min(layout.planes, channels))
    ]
    for parts in zip(*map(bands_of, planes), strict=True):
        yield np.concatenate([samples(part) for part in parts], axis=2)


def _read(layout: Layout, decode: _Decoder) -> Iterator[Band]:
    height = layout.size[1]
    for top, bottom in layout.spans():
        if layout.cut and bottom == height:
            yield from _read_cut_end(decode, top, bottom, spare_rows(height))
        else:
            yield from decode(top, bottom)


def _read_cut_end(decode: _Decoder, top: int, bottom: int, spare: int) -> list[Band]:
    """The last band, with the rows that a cut may have touched repeating the one before."""
    for lost in (0, min(spare, bottom - top - 1)):
        with suppress(Undecodable):
            bands = list(decode(top, bottom - lost))
            return [*bands, bands[-1][-1:].repeat(lost, axis=0)] if lost else bands
    raise cut_short("TIFF")
