"""Profiles, transparency and deep samples."""

import io
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from prep.images import Conventions, PixelSettings, prepare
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
    reason,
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


def test_hdr_without_a_profile_is_rejected():
    assert "HDR" in reason(png(np.asarray(photo()), 8, chunk(b"cICP", bytes([9, 16, 0, 1]))))


def test_display_p3_without_a_profile_is_converted():
    red_green_grey = np.array([[[234, 51, 35], [117, 251, 76], [90, 90, 90]]])
    found = pixels(png(red_green_grey, 8, chunk(b"cICP", bytes([12, 13, 0, 1]))))
    assert difference(found, [[[255, 0, 0], [0, 255, 0], [90, 90, 90]]]).max() <= 5


def test_without_littlecms_a_profile_that_matters_rejects_the_image(monkeypatch):
    monkeypatch.setattr("PIL.features.check_module", lambda name: name != "littlecms2")
    assert "littlecms" in reason(saved(photo(), icc_profile=profile((), 1.37)))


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
    image = Image.new("RGBA", (8, 8))
    image.putpixel((0, 0), (0, 255, 0, 255))
    assert (pixels(saved(image, icc_profile=SWAPPED), background=(255, 0, 0))[1:] == (255, 0, 0)).all()


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize(
    ("ink", "dot", "corner"),
    [
        ("white", None, 0),
        ("#f0f0f0", None, 0),
        ("white", "red", 0),
        ("black", None, 255),
        ("#ccc", None, 255),
    ],
)
def test_only_what_white_would_hide_is_laid_on_black(mode, ink, dot, corner):
    logo = Image.new("RGBA", (16, 16))
    logo.paste(ink, (4, 4, 12, 12))
    logo.paste(dot or ink, (7, 7, 9, 8))
    result = run(saved(logo.quantize() if mode == "P" else logo.convert(mode)), size=16, fit="pad")
    assert (opened(result.image).getpixel((0, 0)), result.warning) == ((corner,) * 3, None)


def test_white_letters_beside_an_emblem_are_laid_on_black():
    logo = Image.new("RGBA", (64, 64))
    logo.paste("red", (2, 2, 14, 14))
    for left in range(20, 60, 8):
        logo.paste("white", (left, 10, left + 3, 50))
    assert pixels(saved(logo))[0, 0].tolist() == [0] * 3


def test_a_white_page_with_clear_corners_stays_on_white():
    page = Image.new("RGBA", (64, 64), "white")
    page.paste("black", (8, 8, 20, 10))
    page.paste((0, 0, 0, 0), (0, 0, 2, 2))
    assert pixels(saved(page))[0, 0].tolist() == [255] * 3


def test_an_image_that_is_wholly_transparent_is_rejected():
    assert "transparent" in reason(saved(Image.new("RGBA", (8, 8))))


@pytest.mark.parametrize("channels", [1, 3])
def test_a_given_window_is_applied_and_warns_if_it_shows_nothing(channels):
    data = png(np.dstack([RAMP * 16] * channels), 16)
    assert "--window" in run(data, window=(0, 65535)).warning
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
def test_floats_report_their_range_and_take_the_window_of_the_dataset(kind):
    result = prepare(
        saved((RAMP * 4 - 20).astype(np.float32), kind), PixelSettings(encode="png"), Conventions((-20, 1000))
    )
    assert (np.asarray(opened(result.image))[..., 0] == RAMP).all()
    assert result.traits.levels[:3] == (1, -20, 1000)


@pytest.mark.parametrize(("dtype", "compression"), [("u1", None), ("u1", "zlib"), ("u2", None)])
@pytest.mark.parametrize("named", [True, False])
def test_a_fourth_band_that_is_not_called_alpha_is_not_alpha(dtype, compression, named):
    picture, out = np.asarray(photo()), io.BytesIO()
    samples = np.dstack([picture, picture[::-1, :, 0]]).astype(dtype) * (np.iinfo(dtype).max // 255)
    tifffile.imwrite(out, samples, photometric="rgb", extrasamples=[0], compression=compression)
    data = out.getvalue() if named else out.getvalue().replace(b"\x52\x01\x03\0", b"\x51\x01\x03\0", 1)
    assert (338 in opened(data).tag_v2) == named
    assert (pixels(data) == picture).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("window", [None, "auto", (0, 1)])
@pytest.mark.parametrize(
    ("values", "expected"),
    [([np.nan, -np.inf, 0, 1, np.inf], [0, 0, 0, 255, 255]), ([np.nan], [0]), ([1], [255])],
)
def test_missing_and_flat_floats_have_a_defined_result(values, expected, window):
    assert pixels(saved(np.array([values], np.float32), "TIFF"), window=window)[0, :, 0].tolist() == expected
