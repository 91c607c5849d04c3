"""Size, fit and orientation, for images and their masks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from prep.images.geometry import geometry_of
from tests.images.support import difference, exif, opened, photo, pixels, png, reason, run, saved, small_bands

sides = st.integers(1, 90)
fits = st.sampled_from(["shorter", "longer", "crop", "pad"])
orientations = st.integers(1, 8)


def upright(image, orientation):
    return ImageOps.exif_transpose(opened(saved(image, exif=exif(orientation))))


def psnr(one, other):
    return 10 * np.log10(255**2 / max(1e-9, np.mean(difference(one, other) ** 2)))


@pytest.mark.parametrize(
    ("original", "size", "fit", "stored"),
    [
        ((300, 200), 100, "shorter", (150, 100)),
        ((200, 300), 100, "longer", (67, 100)),
        ((300, 50), 100, "shorter", (300, 50)),
        ((30, 20), 100, "longer", (30, 20)),
        ((30, 20), 100, "crop", (100, 100)),
        ((30, 20), 100, "pad", (100, 100)),
        ((3000, 1), 100, "longer", (100, 1)),
        ((300, 200), 0, "crop", (300, 200)),
    ],
)
def test_only_crop_and_pad_enlarge(original, size, fit, stored):
    result = run(saved(photo(*original)), size=size, fit=fit)
    assert opened(result.image).size == (result.width, result.height) == stored
    assert (result.original_width, result.original_height) == original


def test_crop_takes_the_centre_and_pad_adds_the_background():
    picture = np.asarray(photo(41, 20))
    assert (pixels(saved(picture), size=20, fit="crop") == picture[:, 10:30]).all()
    padded = pixels(saved(picture), size=41, fit="pad", background=(1, 2, 3))
    assert (padded[10:30] == picture).all()
    assert (np.delete(padded, range(10, 30), axis=0) == (1, 2, 3)).all()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_orientation_is_applied_once(kind, orientation):
    image = photo(grain=0)
    data = saved(image, kind, exif=exif(orientation), quality=95) if kind != "TIFF" else None
    data = data or saved(image, kind, tiffinfo={274: orientation})
    expected = upright(image, orientation)
    result = run(data)
    assert (result.original_width, result.original_height) == expected.size
    assert difference(opened(result.image), expected).mean() < 4
    # In AVIF and HEIF the turn is part of the picture, not EXIF.
    assert (
        difference(pixels(data, ignore_exif=True), expected if kind in ("AVIF", "HEIF") else image).mean() < 4
    )


@given(sides, sides, st.integers(0, 50), fits, orientations)
def test_the_result_does_not_depend_on_how_the_file_lies(width, height, size, fit, orientation):
    image = photo(width, height)
    ids = Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width), np.uint8))
    tagged = run(saved(image, exif=exif(orientation)), saved(ids), size=size, fit=fit)
    plain = run(saved(upright(image, orientation)), saved(upright(ids, orientation)), size=size, fit=fit)
    # A quarter turn swaps the two passes of the resize, between which overshoot is clipped.
    assert psnr(opened(tagged.image), opened(plain.image)) > 40
    assert tagged.followers["mask"] == plain.followers["mask"]
    assert opened(tagged.followers["mask"]).size == opened(tagged.image).size


@given(sides, sides, st.integers(0, 50), fits, st.sampled_from([1, 300]))
def test_bands_give_the_same_picture_as_a_whole(width, height, size, fit, band):
    data, mask = saved(photo(width, height)), saved(photo(width, height).convert("L"))
    whole = run(data, mask, size=size, fit=fit)
    with pytest.MonkeyPatch.context() as patch:
        small_bands(patch, band)
        banded = run(data, mask, size=size, fit=fit)
    assert psnr(opened(banded.image), opened(whole.image)) > 45
    assert banded.followers["mask"] == whole.followers["mask"]


@pytest.mark.parametrize("fit", ["shorter", "crop"])
@pytest.mark.parametrize("size", [30, 61, 125, 300])
def test_a_scaled_jpeg_decode_matches_a_full_one(size, fit):
    data = saved(photo(751, 501, grain=25), "JPEG", quality=92, subsampling=1)
    ours = opened(run(data, size=size, fit=fit).image)
    box = (125, 0, 626, 501) if fit == "crop" else None
    assert psnr(ours, opened(data).resize(ours.size, Image.Resampling.LANCZOS, box)) > 44


def test_a_palette_image_is_averaged_not_sampled():
    board = Image.fromarray(np.indices((64, 64)).sum(axis=0) % 2 == 0)
    assert difference(pixels(saved(board.convert("P")), size=16), np.full((16, 16, 3), 128)).max() <= 3


@given(fits, st.integers(8, 90))
def test_a_mask_covers_what_it_covered(fit, size):
    ids = np.zeros((45, 70), np.uint8)
    ids[9:30, 22:41] = 7
    result = run(
        saved(np.where(ids, 255, 0).astype(np.uint8)), saved(ids), size=size, fit=fit, background=(0,) * 3
    )
    shown, mask = np.asarray(opened(result.image))[..., 0], np.asarray(opened(result.followers["mask"]))
    assert set(np.unique(mask)) == {0, 7}
    assert (mask[shown > 200] == 7).all()
    assert (mask[shown < 55] == 0).all()


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [("PNG", "u1"), ("PNG", "u2"), ("TIFF", "u2"), ("TIFF", "i4"), ("TIFF", "f4"), ("BMP", "u1")],
)
def test_mask_ids_are_never_scaled(kind, dtype):
    ids = np.random.default_rng(0).choice([0, 3, 255 if dtype == "u1" else 40_000], (64, 96)).astype(dtype)
    result = run(saved(photo()), saved(ids, kind), window=(0, 3), encode="jpg")
    assert opened(result.followers["mask"]).format == "PNG"
    assert (np.asarray(opened(result.followers["mask"])) == ids).all()
    assert result.warning is None


@pytest.mark.parametrize("mode", ["P", "RGB", "RGBA", "1"])
def test_a_mask_keeps_its_colours(mode):
    mask = photo(seed=1).quantize(5).convert(mode)
    stored = opened(run(saved(photo()), saved(mask)).followers["mask"])
    assert (np.asarray(stored) == np.asarray(mask)).all()
    assert stored.convert("RGBA").tobytes() == mask.convert("RGBA").tobytes()


def test_ids_beyond_a_short_palette_survive():
    data = bytearray(saved(Image.new("P", (4, 1)), "BMP"))
    data[10:14], data[46:50] = (62).to_bytes(4, "little"), (2).to_bytes(4, "little")
    data[54:] = b"\1\2\3\0\4\5\6\0" + bytes([0, 1, 255, 1])
    assert np.asarray(opened(run(saved(photo(4, 1)), bytes(data)).followers["mask"])).tolist() == [
        [0, 1, 255, 1]
    ]


def test_a_mask_may_be_drawn_on_the_stored_or_the_upright_picture():
    data, ids = saved(photo(), exif=exif(6)), photo().convert("L")
    results = [run(data, mask) for mask in (saved(ids), saved(upright(ids, 6)), saved(ids, exif=exif(6)))]
    assert {(result.followers["mask"], result.warning) for result in results} == {
        (results[1].followers["mask"], None)
    }


@pytest.mark.parametrize(
    ("mask", "named"),
    [
        (saved(photo(64, 96)), "is 64x96, but its image is 96x64"),
        (saved(photo())[:500], "truncated"),
        (saved(np.full((64, 96), 0.5, np.float32), "TIFF"), "whole numbers"),
        (saved(np.full((64, 96), -1, np.int32), "TIFF"), "whole numbers"),
        (png(np.ones((64, 96, 3)), 16), "8 bits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_mask_rejects_the_pair(mask, named):
    assert (said := reason(saved(photo()), mask=mask)).startswith("mask: ")
    assert named in said


def shapes(*levels):
    rows, columns = np.indices((64, 96))
    discs = [np.hypot(rows - 30, columns - 20 - 45 * i) < 17 for i in range(len(levels))]
    return np.select(discs, [np.uint8(level) for level in levels], np.uint8(0))


@pytest.mark.parametrize("quality", [60, 75, 95])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_lossy_mask_gives_the_black_and_white_that_was_drawn(mode, quality):
    mask = saved(Image.fromarray(shapes(255)).convert(mode), "JPEG", quality=quality)
    assert np.array_equal(opened(run(saved(photo()), mask).followers["mask"]), shapes(255))


@pytest.mark.parametrize(
    "ids", [shapes(1, 2), shapes(128, 255), shapes(40, 255), np.dstack([shapes(255), shapes(0), shapes(0)])]
)
def test_a_lossy_mask_of_other_ids_is_rejected(ids):
    assert "lossy" in reason(saved(photo()), mask=saved(ids, "JPEG"))


@given(st.integers(1, 5000), st.integers(1, 5000), st.integers(1, 600))
def test_fitting_the_area_keeps_the_shape_and_never_enlarges(width, height, size):
    scale = min(1, size / (width * height) ** 0.5)
    assert geometry_of((width, height), size, "area").canvas == pytest.approx(
        (width * scale, height * scale), abs=1
    )
