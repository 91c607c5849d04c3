"""Different pictures that come very close to being copies or variants, and must stay."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from tests.dedupe.support import deduped, keepers, lettered, page, resized, scene, smaller, tied
from tests.helpers import encoded


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_pages_that_differ_in_one_small_figure_stay(tmp_path, suffix):
    sheet = page(0).resize((1240, 1754))
    totals = (7280, 1260, 1280, 1290)
    files = {f"{total}.{suffix}": lettered(sheet, (900, 1690), f"Total {total}.00", 23) for total in totals}
    found = deduped(resized(tmp_path, files))
    assert not keepers(found)
    assert tied(found, *files)


def form(paper="white", ink="black"):
    sheet = Image.new("RGB", (1240, 1754), paper)
    for line in range(12):
        ImageDraw.Draw(sheet).rectangle((80, 100 + 120 * line, 1160, 190 + 120 * line), outline=ink, width=2)
        sheet = lettered(sheet, (100, 130 + 120 * line), "Name, date and account number:", 20, ink)
    return sheet


def screenshot():
    screen = scene(0, 1600, 900)
    screen.paste("white", (1200, 0, 1600, 900))
    return lettered(screen, (1220, 60), "Orders that were shipped in the last week\n" * 3, 16)


DOCUMENTS = {
    "page": lambda: page(0).resize((1240, 1754)),
    "sideways page": lambda: page(0).resize((1240, 1754)).rotate(90, expand=True),
    "form": form,
    "dark form": lambda: form("#202020", "#c0c0c0"),
    "screenshot": screenshot,
    "bare sheet": lambda: ImageOps.expand(scene(0, 500, 500), 500, "white"),
    "grey scan": lambda: scene(0, 1800, 1400).convert("L").convert("RGB"),
}


@pytest.mark.parametrize("kind", DOCUMENTS)
def test_a_figure_that_resizing_hides_makes_a_tie_and_no_drop(tmp_path, kind):
    sheet = DOCUMENTS[kind]()
    first, second = (lettered(sheet, (900, 800), total, 14, "grey") for total in ("1300", "1800"))
    work = resized(tmp_path, {"a.jpg": first, "b.jpg": encoded(smaller(second, 0.8), quality=75)})
    for options in ({"drop": "copies", "tie": "copies"}, {"drop": "variants", "tie": "variants"}):
        found = deduped(work, **options)
        assert not keepers(found)
        assert tied(found, *found)


@pytest.mark.parametrize(("paper", "ink"), [("white", "black"), ("#202030", "white")])
def test_tiny_print_in_a_page_that_was_shrunk_before_makes_no_drop(tmp_path, paper, ink):
    sheet = lettered(Image.new("RGB", (620, 877), paper), (40, 40), "Your order of May\n" * 6, 8, ink)
    first, second = (lettered(sheet, (40, 140), total, 8, ink) for total in ("1300", "1800"))
    assert not keepers(deduped(resized(tmp_path, {"a.jpg": first, "b.jpg": smaller(second, 0.55)})))


def test_the_copy_of_a_large_photo_is_dropped(tmp_path):
    photo = scene(0, 1800, 1400)
    assert keepers(deduped(resized(tmp_path, {"a.jpg": photo, "b.jpg": smaller(photo, 0.8)})))


def test_pages_that_differ_only_in_what_was_cropped_off_stay(tmp_path):
    sheet = page(0)
    files = {"a.jpg": lettered(sheet, (30, 615), "Paid"), "b.jpg": smaller(sheet, 0.95)}
    assert not keepers(deduped(resized(tmp_path, files, fit="crop", size=448)))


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
