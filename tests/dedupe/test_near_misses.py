"""Different pictures that come very close to being copies or variants, and must stay."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from tests.dedupe.support import deduped, keepers, lettered, page, resized, scene, smaller, tied


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_pages_that_differ_in_one_small_figure_stay(tmp_path, suffix):
    sheet = page(0).resize((1240, 1754))
    totals = (7280, 1260, 1280, 1290)
    files = {f"{total}.{suffix}": lettered(sheet, (900, 1690), f"Total {total}.00", 23) for total in totals}
    found = deduped(resized(tmp_path, files))
    assert not keepers(found)
    assert tied(found, *files)


def test_lossless_originals_of_one_size_must_be_equal(tmp_path):
    other = scene(0).point(lambda level: level ^ 1)
    files = {"a.bmp": scene(0), "b.png": scene(0), "c.png": other}
    assert keepers(deduped(resized(tmp_path, files))) == {"b.png": "a.bmp"}


def test_a_bright_marker_does_not_make_copies_of_dark_scans(tmp_path):
    body = np.asarray(scene(0).convert("L")) / 255
    files = {}
    for seed in range(1, 5):
        scan = 10 + 4 * body + 3 * (np.asarray(scene(seed).convert("L")) / 255)
        files[f"{seed}.jpg"] = lettered(
            Image.fromarray(scan.round().astype(np.uint8)), (9, 9), "L AP", 40, 255
        )
    assert not keepers(deduped(resized(tmp_path, files)))


@pytest.mark.parametrize("side", [40, 70, 85, 100, 120])
def test_a_copy_of_a_small_object_on_white_is_dropped(tmp_path, side):
    sheet = Image.new("RGB", (480, 400), "white")
    sheet.paste(scene(0).crop((0, 0, side, side)), (171, 153))
    assert keepers(deduped(resized(tmp_path, {"a.jpg": sheet, "b.jpg": smaller(sheet, 0.8)}))) == {
        "b.jpg": "a.jpg"
    }


@pytest.mark.parametrize("fit", ["shorter", "pad"])
def test_flat_pictures_are_copies_only_if_their_colours_are_equal(tmp_path, fit):
    colours = [(100, 100, 100), (101, 101, 101), (103, 100, 100), (100, 100, 104), (0, 0, 0), (2, 2, 2)]
    files = {f"{n}.png": Image.new("RGB", (400 + 40 * n, 280 + 28 * n), c) for n, c in enumerate(colours)}
    files["copy.png"] = smaller(files["0.png"], 0.9)
    assert keepers(deduped(resized(tmp_path, files, fit=fit))) == {"copy.png": "0.png"}


def test_pictures_that_vanished_are_dropped_only_if_their_files_are_identical(tmp_path):
    clear = Image.new("RGBA", (128, 128))
    files = {f"{letter}.png": lettered(clear, (20, 9), letter, 90, "white") for letter in "ABC"}
    files |= {"same.png": files["A.png"], "blank.png": Image.new("RGB", (128, 128), "white")}
    assert keepers(deduped(resized(tmp_path, files), drop="variants")) == {"same.png": "A.png"}


def shirt(colour):
    cloth = np.asarray(scene(0, 400, 400).convert("L"))[..., None] / 255 * 0.35 + 0.75
    outline = Image.new("L", (400, 400))
    ImageDraw.Draw(outline).polygon(
        [(130, 60), (270, 60), (360, 150), (280, 350), (120, 350), (40, 150)], 255
    )
    dyed = Image.fromarray((cloth * colour).clip(0, 255).astype(np.uint8))
    return Image.composite(dyed, Image.new("RGB", (400, 400), "white"), outline)


@pytest.mark.parametrize(
    "colour", [(216, 226, 236), (236, 218, 222), (228, 224, 208), (200,) * 3, (128,) * 3]
)
def test_a_product_in_a_pale_or_grey_colour_is_no_variant_to_drop(tmp_path, colour):
    files = {"white.jpg": shirt((224, 224, 224)), "other.jpg": shirt(colour)}
    assert not keepers(deduped(resized(tmp_path, files), drop="variants"))


def test_two_shots_that_differ_slightly_all_over_are_no_variants_to_drop(tmp_path):
    grey = scene(0).convert("L")
    files = {"a.png": grey}
    detail = np.random.default_rng(0).normal(0, 1, (90, 120)).astype(np.float32)
    detail = np.asarray(Image.fromarray(detail).resize(grey.size, Image.Resampling.BICUBIC))
    files["b.png"] = Image.fromarray((np.asarray(grey) + 3.5 * detail).clip(0, 255).round().astype(np.uint8))
    found = deduped(resized(tmp_path, files, encode="png"), drop="variants")
    assert tied(found, *files)
    assert not keepers(found)
