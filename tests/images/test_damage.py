"""Broken metadata costs a warning. A file that has lost pixels is rejected. Nothing else escapes."""

import gc
import io
import tracemalloc
import warnings
import zlib
from contextlib import suppress
from functools import cache

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import GifImagePlugin, Image, ImageFile

from prep.images import Undecodable
from tests.images.support import (
    chunk,
    difference,
    exif,
    opened,
    photo,
    pixels,
    png,
    png_of,
    reason,
    run,
    saved,
)

PHOTO = photo(160, 120)


def tiff_with_pixels_last(**options):
    out = io.BytesIO()
    tifffile.imwrite(out, np.asarray(PHOTO), **options)
    return out.getvalue()


MAKERS = {
    "jpeg": lambda: saved(PHOTO, "JPEG", quality=90),
    "grey jpeg": lambda: saved(PHOTO.convert("L"), "JPEG", quality=90),
    "cmyk jpeg": lambda: saved(PHOTO.convert("CMYK"), "JPEG", quality=90),
    "progressive jpeg": lambda: saved(PHOTO, "JPEG", quality=90, progressive=True),
    "restarting jpeg": lambda: saved(PHOTO, "JPEG", quality=90, restart_marker_blocks=3),
    "png": lambda: saved(PHOTO),
    "interlaced png": lambda: png(np.asarray(PHOTO), 8, interlaced=True),
    "deep png": lambda: png(np.asarray(PHOTO, int) * 257, 16),
    "gif": lambda: saved(PHOTO, "GIF"),
    "bmp": lambda: saved(PHOTO, "BMP"),
    "pnm": lambda: saved(PHOTO, "PPM"),
    "tiff": lambda: saved(PHOTO, "TIFF"),
    "lzw tiff": lambda: saved(PHOTO, "TIFF", compression="tiff_lzw", strip_size=4000),
    "fax tiff": lambda: saved(PHOTO.convert("1"), "TIFF", compression="group4"),
    "deflate tiff": lambda: tiff_with_pixels_last(compression="zlib", rowsperstrip=16),
    "tiled tiff": lambda: tiff_with_pixels_last(compression="lzw", tile=(32, 32)),
    "deep tiff": lambda: saved(np.asarray(PHOTO.convert("L"), np.uint16) * 257, "TIFF"),
    "webp": lambda: saved(PHOTO, "WEBP", quality=90),
    "lossless webp": lambda: saved(PHOTO, "WEBP", lossless=True),
    "avif": lambda: saved(PHOTO, "AVIF", quality=90),
    "heif": lambda: saved(PHOTO, "HEIF", quality=90),
}
JPEGS = [name for name in MAKERS if "jpeg" in name]


@cache
def sound(name):
    return MAKERS[name]()


@pytest.mark.parametrize("lacking", [1, 2, 5, 12, 24])
@pytest.mark.parametrize("name", JPEGS)
def test_a_jpeg_that_lacks_its_last_bytes_is_kept_with_a_warning(name, lacking):
    result = run(sound(name)[:-lacking])
    assert "lacks its last bytes" in result.warning
    assert difference(opened(result.image), pixels(sound(name))).mean() < 1


@pytest.mark.parametrize("name", [name for name in MAKERS if name not in JPEGS])
def test_any_other_cut_file_has_all_its_pixels_or_is_rejected(name):
    whole, said = run(sound(name)).image, []
    for lacking in (1, 2, 5, 12, 24, 100):
        try:
            assert run(sound(name)[:-lacking]).image == whole
        except Undecodable as error:
            said.append(str(error))
    assert said
    assert all("truncated" in text for text in said)


@pytest.mark.parametrize("name", ["png", "interlaced png"])
def test_a_png_that_lacks_only_its_end_is_kept_with_a_warning(name):
    result = run(sound(name)[:-20])
    assert (result.image, result.warning) == (run(sound(name)).image, "the file lacks its last bytes")


def test_a_gif_frame_that_ends_too_soon_is_not_filled_up_from_what_follows():
    data = sound("gif")
    second_block = opened(data).tile[0].offset + 1 + data[opened(data).tile[0].offset]
    assert "truncated" in reason(data[:second_block] + b"\0" + data[second_block:])


@pytest.mark.parametrize("share", [0.02, 0.3, 0.55, 0.9])
@pytest.mark.parametrize("name", MAKERS)
def test_a_file_that_lacks_rows_is_rejected(name, share):
    data = sound(name)[: int(len(sound(name)) * share)]
    if (name, share) == ("progressive jpeg", 0.9):  # Its last scan adds only the finest detail.
        assert difference(pixels(data), pixels(sound(name))).mean() < 3
    else:
        assert "truncated" in reason(data)


@pytest.mark.parametrize("encode", ["jpg", "png"])
@pytest.mark.parametrize("name", JPEGS)
@pytest.mark.parametrize(
    "spoil",
    [
        lambda data, half: data[:half] + b"\xff\xd9",
        lambda data, half: data[:half] + bytes(len(data) - half),
        lambda data, half: data[:half] + bytes(1000) + data[half + 1000 :],
        lambda data, half: data[:half] + data[half + 1500 :],
        lambda data, half: data[:half] + np.random.default_rng(0).bytes(1500) + data[half + 1500 :],
    ],
    ids=["cut and closed", "zero tail", "zero hole", "gap", "noise"],
)
def test_a_spoilt_jpeg_scan_is_rejected(spoil, name, encode):
    assert "JPEG file is" in reason(spoil(sound(name), len(sound(name)) // 2), encode=encode)


@pytest.mark.parametrize("encode", ["jpg", "png"])
def test_a_hole_is_found_even_where_the_decoder_sees_nothing_wrong(encode):
    data = sound("jpeg")
    for start in range(1000, 5000, 40):
        assert "JPEG file is" in reason(data[:start] + bytes(400) + data[start + 400 :], encode=encode)


def test_zeros_that_stand_for_a_flat_picture_are_no_hole():
    data = saved(Image.new("RGB", (640, 640), "white"), "JPEG", optimize=True)
    assert bytes(1000) in data
    assert run(data[:-3] + b"\x01" + data[-2:], size=32).width == run(data, size=32).width == 32


def test_a_jpeg_that_lost_a_little_from_its_middle_is_rejected():
    data = saved(photo(640, 480), "JPEG", quality=90)
    assert "JPEG file is" in reason(data[:9000] + data[9300:])


def test_a_progressive_jpeg_closed_between_scans_earns_a_warning():
    data = sound("progressive jpeg")
    assert "lacks its last scans" in run(data[: data.rindex(b"\xff\xc4")] + b"\xff\xd9", encode="jpg").warning


QUIRKS = {
    "stray bytes in the header": lambda data: data.replace(b"\xff\xdb", b"abc\xff\xdb", 1),
    "stray bytes before the end": lambda data: data[:-2] + b"a camera left this here" + data[-2:],
    "padding before the end": lambda data: data[:-2] + bytes(5000) + data[-2:],
    "padding for an end": lambda data: data[:-2] + bytes(5000),
    "unknown version": lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\7"),
    "zeros in the scan header": lambda data: data.replace(b"\x11\0\x3f\0", b"\x11\0\0\0"),
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_a_harmless_jpeg_quirk_changes_no_pixel_and_hides_no_cut(quirk):
    data = QUIRKS[quirk](sound("jpeg"))
    assert run(data).image == run(sound("jpeg")).image
    assert run(data).warning
    assert "truncated" in reason(data[:3000] + b"\xff\xd9")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("block", [b"Exif\0\0junk", b"Exif\0\0II*\0\xff\xff\xff\x7f", exif(6)[:17], exif(77)])
def test_broken_exif_costs_a_warning_not_the_image(kind, block):
    result = run(saved(PHOTO, kind, exif=block))
    assert result.image == run(saved(PHOTO, kind)).image
    assert "EXIF" in result.warning


def test_orientation_survives_a_broken_neighbour():
    block = (
        b"Exif\0\0II*\0\x08\0\0\0\2\0"
        + b"\x0f\x01\2\0\xff\xff\0\0\xff\xff\0\0"
        + b"\x12\x01\3\0\1\0\0\0\6\0\0\0"
    )
    assert run(saved(PHOTO, "JPEG", exif=block)).width == PHOTO.height


def test_png_exif_is_found_after_the_pixels_and_in_text():
    data, block = sound("png"), exif(6)
    text = f"\nexif\n{len(block)}\n{block.hex()}\n".encode()
    for extra in (
        chunk(b"eXIf", block[6:]),
        chunk(b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(text)),
    ):
        assert run(data[:-12] + extra + data[-12:]).width == PHOTO.height


@pytest.mark.parametrize(
    "extra", [chunk(b"tEXt", b"a\0b")[:-1] + b"!", chunk(b"iCCP", b"a\0\0junk")], ids=["checksum", "profile"]
)
def test_a_broken_png_chunk_costs_a_warning_not_the_image(extra):
    result = run(png(np.asarray(PHOTO), 8, extra))
    assert difference(opened(result.image), PHOTO).max() == 0
    assert "ignored" in result.warning


def test_png_pixels_are_checksummed():
    data = bytearray(saved(PHOTO, compress_level=0))
    data[-13] ^= 1
    assert "checksum" in run(bytes(data)).warning
    data[5000] ^= 1
    assert "damaged" in reason(bytes(data))


@pytest.mark.parametrize(
    ("depth", "colour", "line"), [(1, 0, 2), (8, 0, 9), (16, 0, 17), (8, 2, 25), (16, 6, 65)]
)
@pytest.mark.parametrize("interlaced", [False, True])
def test_a_well_formed_png_with_too_few_rows_is_rejected(depth, colour, line, interlaced):
    stream = zlib.compress(bytes(line * 40 - 1))
    assert "truncated" in reason(png_of((8, 40), depth, colour, stream, interlaced=interlaced))


def test_damaged_pngs_leave_no_memory_behind():
    rows = bytes(1201) * 399
    for stream in (rows, rows + b"\7" + bytes(1200)):
        data = png_of((400, 400), 8, 2, zlib.compress(stream))
        reason(data)
        tracemalloc.start()
        try:
            assert all("PNG file is" in reason(data) for _ in range(5))
            gc.collect()
            assert tracemalloc.get_traced_memory()[0] < len(rows)
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize("kind", ["GIF", "PNG", "MPO"])
def test_a_cut_in_a_later_frame_spares_the_first(kind):
    data = saved(PHOTO, kind, save_all=True, append_images=[photo(160, 120, seed=1)])
    assert run(data[:-500]).image == run(data).image


def test_libtiff_errors_reject_the_file_and_stay_off_stderr(capfd):
    data = bytearray(saved(PHOTO.convert("1"), "TIFF", compression="group4"))
    data[500:600] = b"\x01" * 100
    assert "damaged" in reason(bytes(data))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", MAKERS)
def test_any_damage_ends_in_a_result_or_a_reason_and_in_silence(name, capfd, caplog):
    data = sound(name)
    places = st.integers(0, 400) | st.integers(-200, -1) | st.integers(0, len(data) - 1)

    @settings(max_examples=25)
    @given(st.lists(st.tuples(places, st.integers(0, 255)), min_size=1, max_size=4))
    def check(changes):
        spoilt = bytearray(data)
        for place, value in changes:
            spoilt[place] = value
        with warnings.catch_warnings(action="error"):
            try:
                result = run(bytes(spoilt), size=32, fit="pad", max_pixels=1_000_000)
            except Undecodable:
                return
        assert opened(result.image).size == (32, 32)

    check()
    assert capfd.readouterr().err == caplog.text == ""


@pytest.mark.parametrize("name", MAKERS)
def test_the_hosts_pillow_settings_neither_matter_nor_change(name, monkeypatch):
    data = sound(name)
    expected = run(data)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    monkeypatch.setattr(GifImagePlugin, "LOADING_STRATEGY", GifImagePlugin.LoadingStrategy.RGB_ALWAYS)
    filters = list(warnings.filters)
    assert run(data) == expected
    assert "truncated" in reason(data[: len(data) // 2])
    assert (ImageFile.LOAD_TRUNCATED_IMAGES, Image.MAX_IMAGE_PIXELS, warnings.filters) == (True, 10, filters)
    assert "HEIF" not in Image.OPEN


@pytest.mark.parametrize("error", [MemoryError(), OSError("out of memory when reading image file")])
def test_a_lack_of_memory_is_not_the_files_fault(error, monkeypatch):
    def fail(*_):
        raise error

    data = sound("webp")
    monkeypatch.setattr(ImageFile.ImageFile, "load", fail)
    with pytest.raises(MemoryError):
        run(data)


@pytest.mark.parametrize("mode", ["RGB", "P", "F"])
def test_a_tiff_cut_in_its_directory_is_right_or_rejected(mode):
    whole = saved(photo(32, 24).convert(mode), "TIFF", compression="tiff_lzw", tiffinfo={317: 2})
    expected = run(whole).image
    for lacking in range(1, 160):
        with suppress(Undecodable):
            assert run(whole[:-lacking]).image == expected
    assert "truncated" in reason(whole[:-5])
