"""What is stored: one kind of file with no metadata, and a small JPEG's own pixels."""

import itertools

import numpy as np
import pytest
import simplejpeg
from PIL import Image, ImageCms

from prep import kernel
from prep.images.decode import open_source
from tests.images.support import (
    SWAPPED,
    difference,
    exif,
    grey_jpeg,
    opened,
    photo,
    reason,
    run,
    saved,
)

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
SECRET = b"where I live"


def coded_data(jpeg):
    return jpeg[jpeg.index(b"\xff\xda") :]


def with_metadata(kind, **options):
    block = Image.Exif()
    block.get_ifd(0x8825)[27] = SECRET
    return saved(photo(), kind, exif=block, icc_profile=SRGB, comment=SECRET, xmp=SECRET, **options) + SECRET


@pytest.mark.parametrize("size", [0, 32])
@pytest.mark.parametrize("encode", ["jpg", "png", "webp"])
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_stored_images_are_rgb_and_carry_no_metadata(kind, encode, size):
    stored = run(with_metadata(kind), size=size, encode=encode).image
    image = opened(stored)
    assert (image.mode, image.format) == ("RGB", encode.upper().replace("JPG", "JPEG"))
    assert not {"exif", "icc_profile", "comment", "xmp"} & image.info.keys()
    assert SECRET not in stored


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"subsampling": 0}, {"restart_marker_rows": 1}], ids=str
)
def test_a_small_jpeg_keeps_its_pixels(options):
    data = with_metadata("JPEG", **options)
    last_scan = data.rindex(b"\xff\xda")
    data = data[:last_scan] + b"\xff\xfe\0\x0e" + SECRET + data[last_scan:]
    result = run(data, size=256, encode="jpg", quality=10)
    assert difference(opened(result.image), opened(data)).max() == 0
    assert SECRET not in result.image
    assert result.warning is None


def test_only_the_first_picture_of_an_mpo_is_kept():
    data = saved(photo(), "MPO", save_all=True, append_images=[photo(seed=1)])
    assert run(data, encode="jpg").image == run(saved(photo(), "JPEG"), encode="jpg").image


def without_huffman_tables(data):
    return data[: data.index(b"\xff\xc4")] + coded_data(data)


@pytest.mark.parametrize(
    "data",
    [
        saved(photo().convert("L"), "JPEG"),
        saved(photo().convert("CMYK"), "JPEG"),
        saved(photo(), "JPEG", keep_rgb=True),
        saved(photo(), "JPEG", exif=exif(3)),
        saved(photo(), "JPEG", icc_profile=SWAPPED),
        saved(photo(), "JPEG")[:-4],
        without_huffman_tables(saved(photo(), "JPEG")),
    ],
    ids=["grey", "cmyk", "rgb", "turned", "profile", "cut", "no tables"],
)
def test_a_jpeg_that_decoders_might_read_differently_is_encoded_afresh(data):
    assert run(data, encode="jpg").image == run(run(data).image, encode="jpg").image


@pytest.mark.parametrize("encode", ["jpg", "webp"])
def test_quality_trades_size_for_fidelity(encode):
    low, high = (run(saved(photo()), encode=encode, quality=quality).image for quality in (20, 95))
    assert len(low) < len(high)
    assert difference(opened(low), photo()).mean() > difference(opened(high), photo()).mean()


@pytest.mark.parametrize(("encode", "limit"), [("jpg", 65_500), ("webp", 16_383)])
def test_a_side_past_the_encoders_limit_is_refused_with_a_way_out(encode, limit):
    assert run(saved(Image.new("L", (limit, 2))), encode=encode).width == limit
    data = saved(Image.new("L", (limit + 1, 2)))
    assert "--fit longer" in reason(data, size=256, encode=encode)
    assert run(data, size=256, fit="longer", encode=encode).width == 256


@pytest.mark.parametrize("luma", [0x11, 0x21, 0x12, 0x22, 0x41])
def test_whatever_the_chroma_layout_turbojpeg_reads_what_is_stored(luma):
    for chroma in itertools.product([0x11, 0x21, 0x12], repeat=2):
        stored = run(grey_jpeg(luma, *chroma), encode="jpg").image
        height, width, _, _ = simplejpeg.decode_jpeg_header(stored)
        assert difference(simplejpeg.decode_jpeg(stored), np.full((height, width, 3), 128)).max() <= 1


@pytest.mark.parametrize("tiles", [0, 2])
def test_a_damaged_jpeg_is_kept_as_it_is_only_where_the_library_would_keep_it(tiles, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (209, 225, 3), np.uint8)
    data = saved(Image.fromarray(noise), "JPEG", quality=20, restart_marker_blocks=tiles)
    places = [*range(700, len(data), 97), *range(len(data) - 40, len(data) - 2)]
    files = [data, *(data[:at] + bytes([data[at] ^ 8]) + data[at + 1 :] for at in places)]

    def kept():
        return [bool(open_source(file, [], 10**6).verbatim(2)) for file in files]

    found = kept()
    monkeypatch.setattr(kernel, "MISSING", "for this test")
    assert found == kept()
    assert found[0]
    assert not all(found)
