"""Profiles, transparency and deep samples."""

import io
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from tests.images.support import (
    SWAPPED,
    chunk,
    difference,
    opened,
    photo,
    pixels,
    png,
    profile,
    profile_of,
    run,
    saved,
)

RAMP = np.arange(256).reshape(16, 16)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("encode", ["jpg", "png"])
def test_a_profile_is_converted_to_srgb(kind, encode):
    data = saved(Image.new("RGB", (32, 32), (255, 0, 0)), kind, icc_profile=SWAPPED)
    assert difference(pixels(data, encode=encode)[16, 16], (0, 255, 0)).max() < 10


@pytest.mark.parametrize("mode", ["L", "LA"])
def test_a_grey_profile_is_converted(mode):
    linear = saved(Image.new("L", (8, 8), 55).convert(mode), icc_profile=profile((), 1))
    assert difference(pixels(linear)[0, 0], (128, 128, 128)).max() <= 1


def test_a_cmyk_profile_is_converted():
    lightness = [255, *[137] * 14, 0]  # Paper is white, all four inks are black, and any fewer are grey.
    corners = b"".join(bytes([level, 128, 128]) for level in lightness)
    identity = struct.pack(">9i", *(65536 * np.eye(3, dtype=int)).flat)
    table = b"mft1\0\0\0\0\4\3\2\0" + identity + bytes(range(256)) * 4 + corners + bytes(range(256)) * 3
    icc = profile_of(b"prtrCMYKLab ", {b"A2B0": table})
    data = saved(Image.new("CMYK", (16, 16), (255, 0, 0, 0)), "JPEG", icc_profile=icc)
    assert difference(pixels(data)[0, 0], (128, 128, 128)).max() <= 3


def test_lab_survives_resampling():
    image = photo(grain=0)
    lab = saved(image.convert("LAB"), "TIFF")
    assert difference(pixels(lab, size=32), pixels(saved(image), size=32)).mean() < 2


def test_an_srgb_profile_changes_nothing():
    icc = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert run(saved(photo(), icc_profile=icc)) == run(saved(photo()))


@pytest.mark.parametrize("icc", [b"junk" * 50, SWAPPED[:200], profile((), 1)], ids=["junk", "cut", "grey"])
def test_an_unusable_profile_costs_a_warning_not_the_image(icc):
    result = run(saved(photo(), icc_profile=icc))
    assert result.image == run(saved(photo())).image
    assert "ICC profile" in result.warning


def test_hdr_without_a_profile_earns_a_warning():
    assert "HDR" in run(png(np.asarray(photo()), 8, chunk(b"cICP", bytes([9, 16, 0, 1])))).warning


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        ("PNG", "RGBA"),
        ("PNG", "LA"),
        ("PNG", "P"),
        ("TIFF", "RGBA"),
        ("TIFF", "LA"),
        ("GIF", "P"),
        ("WEBP", "RGBA"),
    ],
)
def test_transparency_is_laid_on_the_background(kind, mode):
    image = photo()
    image.putalpha(photo(seed=1).convert("L").point(lambda value: max(0, 2 * value - 200)))
    data = saved(image.convert(mode), kind)
    expected = Image.alpha_composite(
        Image.new("RGBA", image.size, (9, 200, 90)), opened(data).convert("RGBA")
    )
    assert difference(pixels(data, background=(9, 200, 90)), expected.convert("RGB")).max() <= 1


@pytest.mark.parametrize(("depth", "channels"), [(2, 1), (8, 1), (16, 1), (8, 3), (16, 3)])
def test_a_transparent_colour_is_matched_exactly(depth, channels):
    samples = np.array([[[1] * channels, [0] * channels]])
    data = png(samples, depth, chunk(b"tRNS", b"\0\1" * channels))
    assert pixels(data).tolist() == [[[255] * 3, [0] * 3]]


@pytest.mark.parametrize("associated", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize(("model", "colours"), [("minisblack", 1), ("rgb", 3)])
def test_tiff_alpha_is_applied_once(associated, dtype, model, colours):
    out, white = io.BytesIO(), np.iinfo(dtype).max
    samples = np.full(
        (8, 8, colours + 1), [white // 2 if associated else white] * colours + [white // 2], dtype
    )
    tifffile.imwrite(out, samples, photometric=model, extrasamples=[1 if associated else 2])
    assert difference(pixels(out.getvalue(), background=(0, 0, 255))[0, 0], (127, 127, 255)).max() <= 1


def test_hidden_colour_does_not_bleed():
    stripes = np.zeros((64, 64, 4), np.uint8)
    stripes[::2], stripes[1::2] = (255, 0, 0, 0), (0, 0, 255, 255)
    assert pixels(saved(stripes), size=16, background=(0, 0, 0))[..., 0].max() == 0


def test_the_background_is_not_colour_managed():
    data = saved(Image.new("RGBA", (8, 8)), icc_profile=SWAPPED)
    assert (pixels(data, background=(255, 0, 0)) == (255, 0, 0)).all()


def test_artwork_that_vanishes_on_the_background_earns_a_warning():
    logo = Image.new("RGBA", (8, 8))
    logo.paste("white", (2, 2, 6, 6))
    assert "--background" in run(saved(logo)).warning
    assert run(saved(logo), background=(0, 0, 0)).warning is None


@pytest.mark.parametrize("channels", [1, 3])
def test_twelve_bits_in_sixteen_warn_until_a_window_is_given(channels):
    data = png(np.dstack([RAMP * 16] * channels), 16)
    assert "--window" in run(data).warning
    assert (pixels(data, window=(0, 4080)) == RAMP[..., None]).all()
    assert (pixels(data, window="auto") == RAMP[..., None]).all()
    assert run(data, window="auto").warning is run(data, window=(0, 4080)).warning is None


def test_a_window_leaves_eight_bit_images_alone():
    data = saved(photo())
    assert run(data, window=(0, 4095)) == run(data, window="auto") == run(data)


def test_auto_is_not_led_by_a_hot_pixel():
    samples = np.tile(RAMP, (4, 4)).astype(np.uint16)
    samples[0, 1] = 65535
    assert (pixels(saved(samples), window="auto")[16:32, 16:32, 0] == RAMP).all()


@pytest.mark.parametrize("kind", ["TIFF", "PPM"])
def test_floats_outside_the_unit_range_are_scaled_not_clipped(kind):
    result = run(saved((RAMP * 4 - 20).astype(np.float32), kind))
    assert (np.asarray(opened(result.image))[..., 0] == RAMP).all()
    assert "--window" in result.warning


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("window", [None, "auto", (0, 1)])
@pytest.mark.parametrize(
    ("values", "expected"),
    [([np.nan, -np.inf, 0, 1, np.inf], [0, 0, 0, 255, 255]), ([np.nan], [0]), ([1], [255])],
)
def test_missing_and_flat_floats_have_a_defined_result(values, expected, window):
    assert pixels(saved(np.array([values], np.float32), "TIFF"), window=window)[0, :, 0].tolist() == expected
