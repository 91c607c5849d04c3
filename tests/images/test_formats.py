"""Every format and sample layout gives the picture that it holds."""

import io
import struct
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import simplejpeg
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from prep.images import IMAGE_SUFFIXES, imaging_build, looks_like_image
from tests.images.support import (
    chunk,
    difference,
    opened,
    photo,
    pixels,
    png,
    reason,
    run,
    saved,
    small_bands,
    tiff,
)

LOSSLESS = [
    *[("PNG", mode, {}) for mode in ("1", "L", "P", "RGB")],
    *[("BMP", mode, {}) for mode in ("1", "L", "P", "RGB")],
    *[("PPM", mode, {}) for mode in ("1", "L", "RGB")],
    *[("GIF", mode, {"interlace": interlace}) for mode in ("L", "P") for interlace in (False, True)],
    *[("TIFF", mode, {}) for mode in ("1", "L", "P", "RGB", "CMYK")],
    *[("TIFF", "RGB", {"compression": name, "strip_size": 900}) for name in ("tiff_lzw", "packbits")],
    ("TIFF", "1", {"compression": "group4", "strip_size": 50}),
    ("TIFF", "P", {"compression": "tiff_lzw"}),
    ("TIFF", "RGB", {"big_tiff": True}),
    ("WEBP", "RGB", {"lossless": True}),
]
LOSSY = [
    *[("JPEG", mode, {"progressive": way}) for mode in ("L", "RGB", "CMYK") for way in (False, True)],
    ("JPEG", "RGB", {"keep_rgb": True}),
    ("TIFF", "RGB", {"compression": "jpeg", "strip_size": 4000}),
    ("TIFF", "YCbCr", {"compression": "jpeg"}),
    *[(kind, "RGB", {}) for kind in ("WEBP", "AVIF", "HEIF")],
]


@pytest.mark.parametrize("banded", [False, True])
@pytest.mark.parametrize(("kind", "mode", "options"), LOSSLESS, ids=str)
def test_lossless_files_come_out_exactly(kind, mode, options, banded, monkeypatch):
    if banded:
        small_bands(monkeypatch)
    image = photo(61, 43).convert(mode)
    data = saved(image, kind, **options)
    result = run(data)
    assert difference(opened(result.image), image.convert("RGB")).max() == 0
    assert (result.lossless, result.warning, looks_like_image(data[:64])) == (True, None, True)


@pytest.mark.parametrize(("kind", "mode", "options"), LOSSY, ids=str)
def test_lossy_files_come_out_closely(kind, mode, options):
    image = photo(grain=0).convert(mode)
    data = saved(image, kind, quality=95, **options)
    result = run(data)
    assert difference(opened(result.image), image.convert("RGB")).mean() < 4
    assert (result.lossless, result.warning, looks_like_image(data[:64])) == (False, None, True)


def test_ycck_is_read_like_cmyk():
    inks = np.asarray(photo(grain=0).convert("CMYK"))
    data = simplejpeg.encode_jpeg(255 - inks, 95, "CMYK")
    assert simplejpeg.decode_jpeg_header(data)[2] == "YCCK"
    assert difference(pixels(data), photo(grain=0)).mean() < 2


@pytest.mark.parametrize("sampling", [b"\x31\x11\x11", b"\x14\x11\x11", b"\x22\x21\x11", b"\x11\x22\x11"])
def test_rare_chroma_layouts_are_read(sampling):
    data = bytearray(saved(Image.new("RGB", (96, 96), (128, 128, 128)), "JPEG", subsampling=0))
    at = data.index(b"\xff\xc0") + 11
    data[at : at + 7 : 3] = sampling
    across, down = max(s >> 4 for s in sampling), max(s & 15 for s in sampling)
    luma, *chroma = ((s >> 4) * (s & 15) for s in sampling)
    # In the standard tables, these are the codes of a block with no change.
    bits = ("001010" * luma + "0000" * sum(chroma)) * (12 // across) * (12 // down)
    bits += "1" * (-len(bits) % 8)
    data[data.index(b"\xff\xda") + 14 : -2] = int(bits, 2).to_bytes(len(bits) // 8)
    for size in (0, 12):
        assert np.unique(pixels(bytes(data), size=size)).tolist() == [128]
    assert run(bytes(data)).warning is None
    assert "last bytes" in run(bytes(data[:-2])).warning
    assert "truncated" in reason(bytes(data[:-40]) + b"\xff\xd9")


@pytest.mark.parametrize(
    ("tags", "rows"),
    [
        ({279: [0]}, [64]),
        ({317: [2]}, [64]),
        ({259: [8], 279: []}, [64]),
        ({259: [8], 278: [0]}, [64]),
        ({259: [8], 278: [40]}, [40, 40]),
        ({259: [8], 278: [80]}, [80]),
    ],
    ids=[
        "wrong length",
        "idle predictor",
        "no length",
        "no height",
        "last strip padded",
        "only strip padded",
    ],
)
def test_a_tiff_writers_harmless_quirk_changes_no_pixel(tags, rows):
    grey = np.asarray(photo(96, 80).convert("L"))
    pack = zlib.compress if 259 in tags else bytes
    strips = [pack(grey[number * count :][:count].tobytes()) for number, count in enumerate(rows)]
    data = tiff({256: [96], 257: [64], 258: [8], 262: [1]} | tags, *strips)
    assert (pixels(data) == grey[:64, :, None]).all()


def test_a_predictor_that_pillow_named_but_did_not_apply_is_ignored():
    assert (
        difference(pixels(saved(photo(), "TIFF", compression="packbits", tiffinfo={317: 2})), photo()).max()
        == 0
    )


@pytest.mark.parametrize("white_is_zero", [False, True])
@pytest.mark.parametrize("bits", [1, 2, 4, 8, 12])
def test_grey_tiff_runs_from_black_to_white_at_any_depth(bits, white_is_zero):
    levels = np.linspace(0, 2**bits - 1, 7).round().astype(int)
    row = np.packbits([int(bit) for level in levels for bit in f"{level:0{bits}b}"]).tobytes()
    data = tiff({256: [7], 257: [2], 258: [bits], 262: [0 if white_is_zero else 1]}, row * 2)
    expected = levels * 255 / (2**bits - 1)
    assert difference(pixels(data)[1, :, 0], 255 - expected if white_is_zero else expected).max() <= 0.5


@pytest.mark.parametrize("metadata", [{274: [0]}, {296: [0]}], ids=["orientation", "resolution unit"])
def test_invalid_metadata_does_not_cost_a_fax(metadata):
    picture = photo().convert("1")
    fax = saved(picture, "TIFF", compression="group4")
    (start,), (length,) = (opened(fax).tag_v2[tag] for tag in (273, 279))
    data = tiff({256: [96], 257: [64], 259: [4], 262: [1]} | metadata, fax[start : start + length])
    assert difference(pixels(data), picture.convert("RGB")).max() == 0


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("channels", [4, 12])
def test_channels_that_are_left_out_earn_a_warning(dtype, channels):
    out = io.BytesIO()
    tifffile.imwrite(
        out,
        np.ones((8, 8, channels), dtype),
        photometric="rgb",
        planarconfig="contig",
        extrasamples=[0] * (channels - 3),
    )
    assert f"first 3 of the TIFF's {channels} channels" in run(out.getvalue()).warning


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "AVIF", "TIFF", "MPO"])
def test_the_first_frame_is_taken(kind):
    first, second = Image.new("RGB", (32, 32), "red"), Image.new("RGB", (32, 32), "blue")
    result = run(saved(first, kind, save_all=True, append_images=[second]))
    assert difference(opened(result.image), first).max() < 6
    assert result.warning == ("only the first page of the TIFF was read" if kind == "TIFF" else None)


@given(
    st.sampled_from([(1, 1), (2, 1), (4, 1), *((depth, n) for depth in (8, 16) for n in (1, 2, 3, 4))]),
    st.tuples(st.integers(1, 30), st.integers(1, 30)),
    st.booleans(),
    st.sampled_from([1, 100, 10_000]),
)
def test_every_png_layout_is_exact_in_bands_of_any_size(layout, shape, interlaced, band):
    depth, channels = layout
    top = 2**depth - 1
    samples = np.random.default_rng(0).integers(0, top + 1, (*shape, channels))
    if channels in (2, 4):
        samples[..., -1] = top
    expected = np.rint(samples[..., : 1 if channels < 3 else 3] * 255 / top)
    with pytest.MonkeyPatch.context() as patch:
        small_bands(patch, band)
        assert (pixels(png(samples, depth, interlaced=interlaced)) == expected).all()


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "u4", "f4", "f8"])
@pytest.mark.parametrize("channels", ["grey", "contig", "separate"])
@pytest.mark.parametrize(
    "options",
    [{}, {"rowsperstrip": 7, "compression": "zlib"}, {"tile": (16, 32), "compression": "lzw"}],
    ids=str,
)
def test_every_tiff_layout_is_exact(order, dtype, channels, options, monkeypatch):
    small_bands(monkeypatch)
    picture = np.asarray(photo(45, 37))[..., : 1 if channels == "grey" else 3]
    samples = (picture * {"u1": 1.0, "f4": 1 / 255, "f8": 1 / 255}.get(dtype, 16.0)).astype(dtype)
    if "compression" in options:
        options = {**options, "predictor": True}
    if channels != "grey":
        options = {**options, "photometric": "rgb", "planarconfig": channels}
    out = io.BytesIO()
    samples = samples.transpose(2, 0, 1) if channels == "separate" else samples
    tifffile.imwrite(out, samples.squeeze(), byteorder=order, **options)
    assert (pixels(out.getvalue(), window=None if dtype[0] == "f" else (0, 4080)) == picture).all()


def test_a_float_tiff_with_a_predictor_is_exact():
    grey = np.asarray(photo().convert("L"))
    data = saved(grey / np.float32(255), "TIFF", compression="tiff_lzw", tiffinfo={317: 3})
    assert (pixels(data) == grey[..., None]).all()


def test_white_is_zero_in_a_deep_tiff_that_says_so():
    out = io.BytesIO()
    tifffile.imwrite(out, np.array([[0, 65535]], np.uint16), photometric="miniswhite")
    assert pixels(out.getvalue())[0, :, 0].tolist() == [255, 0]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_old_style_jpeg_in_tiff_is_read_and_turned_once(orientation):
    jpeg = saved(photo(grain=0), "JPEG", quality=95)
    tags = {256: [96], 257: [64], 258: [8] * 3, 259: [6], 262: [6], 277: [3]}
    data = tiff(tags | {274: [orientation], 513: [8], 514: [len(jpeg)]}, jpeg)
    expected = pixels(saved(photo(grain=0), "TIFF", tiffinfo={274: orientation}))
    assert difference(pixels(data), expected).mean() < 5


@pytest.mark.parametrize("top", [15, 1023, 65535])
@pytest.mark.parametrize(("magic", "channels"), [("P5", 1), ("P6", 3)])
def test_pnm_is_scaled_by_its_own_maximum(top, magic, channels):
    samples = np.random.default_rng(0).integers(0, top + 1, (5, 7, channels))
    data = (
        f"{magic}\n# made up\n7 5\n{top}\n".encode() + samples.astype(">u2" if top > 255 else "u1").tobytes()
    )
    assert difference(pixels(data)[..., :channels], samples * 255 / top).max() <= 0.5001


@pytest.mark.parametrize(
    ("bits", "runs"),
    [
        (4, b"\0\5\x12\x34\x50\0\0\0" + b"\3\x67\0\2\1\0\1\x20\0\1"),
        (8, b"\0\6\1\2\3\4\5\7\0\0" + b"\1\6\1\7\1\6\1\0\4\2\0\1"),  # Its rows are padded.
        (8, b"\0\5\1\2\3\4\5\0\0\0" + b"\1\6\1\7\1\6\0\2\1\0\1\2\0\1"),
    ],
)
def test_run_length_coded_bmp_is_exact(bits, runs):
    palette = b"".join(bytes([0, 0, 10 * index, 0]) for index in range(8))
    header = struct.pack("<I4xIIiiHHII8xII", 0, 86, 40, 5, 2, 1, bits, 1 if bits == 8 else 2, len(runs), 8, 0)
    data = b"BM" + header + palette + runs
    assert (
        pixels(data)[..., 0].tolist()
        == pixels(data[:-2])[..., 0].tolist()
        == [[60, 70, 60, 0, 20], [10, 20, 30, 40, 50]]
    )
    assert "truncated" in reason(data[:-10])


def test_plain_text_pnm_is_read():
    assert pixels(b"P2 2 1 10 0 10\n", window="auto")[0, :, 0].tolist() == [0, 255]
    assert pixels(b"P2 2 1 1000 0 1000\n", window="auto")[0, :, 0].tolist() == [0, 255]


def test_a_gif_frame_smaller_than_its_screen_is_placed():
    data = bytearray(saved(photo(20, 10).quantize(16), "GIF"))
    data[6:10] = struct.pack("<HH", 30, 25)
    at = data.index(b",\0\0\0\0")
    data[at + 1 : at + 5] = struct.pack("<HH", 4, 9)
    assert difference(pixels(bytes(data)), opened(data).convert("RGB")).max() == 0


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (b"", "empty"),
        (b"\xff\x0a" + bytes(80), "JPEG XL"),
        (b"II*\0\x10\0\0\0CR\x02\0" + bytes(80), "camera raw"),
        (saved(photo(), "TIFF", tiffinfo={50706: b"\1\4\0\0"}), "camera raw"),
        (saved(photo(), "JPEG2000"), "JPEG 2000"),
        (saved(photo(), "EPS"), "not a JPEG"),
        (saved(photo(), "TGA"), "not a JPEG"),
        (b"<!DOCTYPE html><title>404</title>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\x89PNG\r\n\x1a\n" + chunk(b"CgBI", bytes(4)), "iOS"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_read_is_named_for_what_it_is(data, named):
    assert named in reason(data)


@pytest.mark.parametrize("head", [b"", b"BMW,Audi,Fiat,Volvo,Saab\n", b"P1 is a patient", b"\0\0\0 ftypisom"])
def test_other_files_do_not_look_like_images(head):
    assert not looks_like_image(head)


def test_suffixes_include_kinds_that_end_as_rejects():
    assert {".jpg", ".heic", ".jxl", ".nef"} <= IMAGE_SUFFIXES
    assert not {".txt", ".json", ".dcm", ".mp4"} & IMAGE_SUFFIXES


def test_without_the_extra_heic_says_what_to_install(monkeypatch):
    data = saved(photo(), "HEIF")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert "shardprep[heif]" in reason(data)


def test_the_build_names_the_libraries_in_use():
    for library in (Image, simplejpeg, imagecodecs, tifffile):
        assert library.__version__ in imaging_build()
