"""What counts as a copy, as a variant, and as a different picture."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from prep.stages.dedupe.pixels.decode import decode_colour
from prep.stages.dedupe.pixels.signature import signature
from tests.dedupe.support import deduped, keepers, lettered, page, resized, scene, smaller, tied, with_status
from tests.helpers import encoded
from tests.images.support import grey_jpeg


def sticker(image):
    image = image.copy()
    ImageDraw.Draw(image).ellipse((190, 30, 270, 110), "yellow", "black", 3)
    return image


def noisy(image):
    noise = np.random.default_rng(0).normal(0, 15, (image.height, image.width, 3))
    return Image.fromarray(np.clip(np.asarray(image) + noise, 0, 255).astype(np.uint8))


COPIES = {
    "recompressed.jpg": lambda image: encoded(image, quality=50),
    "converted.webp": lambda image: encoded(image, "WEBP", quality=70),
    "rescaled.png": lambda image: smaller(image, 0.45),
}
VARIANTS = {
    "mirrored": ImageOps.mirror,
    "quarter-turned": lambda image: image.rotate(90, expand=True),
    "turned": lambda image: image.rotate(33, Image.Resampling.BILINEAR),
    "squashed": lambda image: image.resize((320, 150)),
    "grey": ImageOps.grayscale,
    "darker": lambda image: ImageEnhance.Brightness(image).enhance(0.9),
    "noisy": noisy,
    "trimmed": lambda image: image.crop((4, 3, 320, 240)),
    "cropped-to-a-corner": lambda image: image.crop((120, 90, 320, 240)),
    "bordered": lambda image: ImageOps.expand(image, 20, "white"),
    "barred": lambda image: ImageOps.expand(image, (90, 0, 0, 0), "black"),
    "captioned": lambda image: lettered(
        ImageOps.expand(image, (0, 60, 0, 0), "white"), (9, 9), "So there", 36
    ),
    "watermarked": lambda image: lettered(image, (250, 220), "(c) me", 12, "white"),
    "stickered": sticker,
}


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    files = {}
    for seed, (name, edit) in enumerate([*COPIES.items(), *VARIANTS.items()]):
        files[f"{name}-original.jpg"] = scene(seed)
        files[name if name in COPIES else f"{name}.jpg"] = edit(scene(seed))
    return deduped(resized(tmp_path_factory.mktemp("edited"), files))


@pytest.mark.parametrize("name", COPIES)
def test_a_copy_is_dropped_for_the_original(edited, name):
    assert keepers(edited)[name] == f"{name}-original.jpg"


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_is_kept_and_tied(edited, name):
    pair = {f"{name}.jpg", f"{name}-original.jpg"}
    assert tied(edited, *pair)
    assert pair <= with_status(edited, "kept")


def test_different_pictures_are_not_tied(edited):
    assert len({row["cluster"] for row in edited.values()}) == len(COPIES) + len(VARIANTS)


def product(tint):
    """Equally light in any tint, so that only colour tells two apart."""
    pixels = np.array(scene(0).convert("L").convert("YCbCr"))
    pixels[:, :, 0] = pixels[:, :, 0] // 2 + 64
    pixels[90:150, 130:190, 1:] = tint
    return Image.fromarray(pixels, "YCbCr").convert("RGB")


@pytest.mark.parametrize("drop", ["copies", "variants"])
def test_lookalikes_all_survive(tmp_path, drop):
    rng = np.random.default_rng(0)
    files = {f"page{seed}.png": page(seed) for seed in range(4)}
    files |= {
        f"flat{n}.png": Image.new("RGB", (90, 90), colour)
        for n, colour in enumerate(["red", "#4c4c4c", "#505050"])
    }
    files |= {f"dark{n}.png": Image.fromarray(rng.integers(0, 5, (90, 90), np.uint8)) for n in range(3)}
    files |= {"red.png": product((110, 160)), "orange.png": product((100, 145))}
    found = deduped(resized(tmp_path, files), drop=drop)
    assert with_status(found, "kept") == set(files)
    assert {path for path, row in found.items() if row["cluster"]} == {"red.png", "orange.png"}


def test_one_changed_figure_on_a_page_is_no_copy(tmp_path):
    files = {f"{total}.png": lettered(page(0), (300, 615), f"Total {total}") for total in (1030, 1830)}
    assert not keepers(deduped(resized(tmp_path, files)))


def test_copies_of_plain_and_symmetric_pictures_are_found(tmp_path):
    box = ImageOps.expand(Image.new("RGB", (120, 120), "teal"), 60, "white")
    ramp = Image.linear_gradient("L").convert("RGB")
    files = {"white.png": Image.new("RGB", (200, 100), "white"), "box.png": box, "ramp.png": ramp}
    files |= {f"small-{name}": smaller(image, 0.5) for name, image in files.items()}
    found = deduped(resized(tmp_path, files))
    assert keepers(found) == {f"small-{name}": name for name in ("white.png", "box.png", "ramp.png")}


@pytest.mark.parametrize("fit", ["crop", "pad"])
def test_squares_hide_neither_a_copy_nor_another_framing(tmp_path, fit):
    wide = scene(0, 400, 300)
    square = wide.crop((50, 0, 350, 300)) if fit == "crop" else ImageOps.pad(wide, (400, 400), color="white")
    found = deduped(resized(tmp_path, {"a.png": wide, "b.png": smaller(wide, 0.4), "c.png": square}, fit=fit))
    assert keepers(found) == {"b.png": "a.png"}
    assert tied(found, *found)


@pytest.mark.parametrize("options", [{"encode": "png"}, {"encode": "webp"}, {"size": 0}, {"size": 64}])
def test_any_stored_form_will_do(tmp_path, options):
    files = {"a.jpg": scene(0, 800, 600), "b.jpg": smaller(scene(0, 800, 600)), "c.jpg": scene(1)}
    assert keepers(deduped(resized(tmp_path, files, **options))) == {"b.jpg": "a.jpg"}


def test_images_shrunk_too_far_prove_only_ties(tmp_path, caplog):
    caplog.set_level("INFO")
    found = deduped(
        resized(tmp_path, {"a.jpg": scene(0), "b.jpg": smaller(scene(0)), "c.jpg": scene(0)}, size=32)
    )
    assert keepers(found) == {"c.jpg": "a.jpg"}
    assert tied(found, *found)
    assert "too few to prove a copy" in caplog.text


@pytest.mark.parametrize("drop", ["copies", "variants"])
def test_images_of_any_size_and_shape_are_accepted(tmp_path, drop):
    sizes = [(1, 1), (2, 1), (1, 300), (3, 3), (700, 2), (9, 2000), (17, 11)]
    files = {
        f"{seed}.{kind}": scene(seed, *size) for seed, size in enumerate(sizes) for kind in ("png", "bmp")
    }
    found = deduped(resized(tmp_path, files, encode="png", layout="*"), drop=drop)
    assert all(path[0] == keeper[0] for path, keeper in keepers(found).items())
    assert len(keepers(found)) == len(sizes)


def test_a_stored_jpeg_of_a_rare_chroma_layout_is_read():
    data = grey_jpeg(0x22, 0x11, 0x12)
    assert (decode_colour(data) == 128).all()
    assert (signature(data)["thumbnail"] == 128).all()


def test_many_copies_do_not_crowd_out_the_tie_to_a_variant(tmp_path):
    versions = {
        "whole": scene(0),
        "part": scene(0).crop((90, 60, 320, 240)),
        "mirror": ImageOps.mirror(scene(0)),
    }
    files = {
        f"{name}{q}.jpg": encoded(image, quality=q) for name, image in versions.items() for q in range(80, 92)
    }
    found = deduped(resized(tmp_path, files))
    assert tied(found, *found)
    assert with_status(found, "kept") == {f"{name}91.jpg" for name in versions}


def test_a_slow_pan_is_one_cluster_but_its_ends_both_stay(tmp_path):
    strip = np.hstack([scene(seed) for seed in range(3)])
    files = {f"{x:03}.png": Image.fromarray(strip[:, x : x + 320]) for x in range(0, 641, 32)}
    work = resized(tmp_path, files)
    found = deduped(work)
    assert tied(found, *found)
    assert not keepers(found)

    found = deduped(work, drop="variants")
    assert keepers(found)
    for path, keeper in keepers(found).items():
        assert found[keeper]["status"] == "kept"
        assert abs(int(path[:3]) - int(keeper[:3])) < 320


def test_handwriting_has_too_little_detail_to_tie_by_chance(tmp_path):
    rng = np.random.default_rng(0)
    three = np.array([(35, 30), (60, 20), (75, 35), (52, 54), (78, 70), (62, 92), (33, 84)])
    files = {}
    for number in range(60):
        sheet = Image.new("L", (112, 112))
        stroke = (three + rng.normal(0, 5, three.shape)).ravel().tolist()
        ImageDraw.Draw(sheet).line(stroke, 255, 11, "curve")
        files[f"{number}.png"] = sheet.reduce(4)
    found = deduped(resized(tmp_path, files))
    assert sum(row["cluster"] is not None for row in found.values()) <= 4
