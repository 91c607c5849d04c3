"""One window, one background rule and one form of mask for a dataset."""

import io
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import prep
from prep.fields.choice.masks import mask_rules
from prep.fields.choice.window import choose_window
from prep.images import Conventions, PixelSettings, prepare
from prep.images.conventions import Levels
from prep.images.masks import follow_with_mask
from prep.stages.resize import plan
from tests.helpers import put, put_pictures, rows, tar_samples, texture
from tests.images.support import opened, saved

SETTINGS = PixelSettings(encode="png")
IDS = np.kron(np.array([[0, 1], [2, 0]], np.uint8), np.ones((24, 32), np.uint8))
PALETTE = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0]], np.uint8)


@pytest.fixture(autouse=True)
def small_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "_MOST_COST", 90_000)
    monkeypatch.chdir(tmp_path)


def resize(work="work", **options):
    return prep.resize("src", work, **{"workers": 1, "encode": "png", **options})


def stored(member="png", work="work"):
    prep.shard(work, f"{work}-out")
    return {path: np.asarray(opened(sample[member])) for path, sample in tar_samples(f"{work}-out").items()}


def scan(seed, low, high, dtype="u2"):
    return (low + np.asarray(texture(seed))[..., 0] / 255 * (high - low)).astype(dtype)


def tiff(samples):
    tifffile.imwrite(out := io.BytesIO(), samples)
    return out.getvalue()


def put_scans(highs, first=0):
    scans = {f"{seed}.tif": scan(seed, 0, high) for seed, high in enumerate(highs, first)}
    for name, samples in scans.items():
        put(Path("src", name), tiff(samples))
    return scans


def assert_one_scale(scans, white, work="work"):
    found = stored(work=work)
    for name, samples in scans.items():
        assert np.abs(found[name][..., 0] - samples / white * 255).max() <= 0.51


def marked(samples, value, count):
    samples.flat[:count] = value
    return samples


@pytest.mark.parametrize(
    ("images", "in_minority", "window"),
    [
        ([scan(0, 0, 1000)], False, (0, 1023)),
        ([scan(0, 0, 4080), scan(1, 0, 900)], False, (0, 4095)),
        ([scan(0, 0, 4080)], True, (0, 4095)),
        ([scan(0, 0, 16000)], False, (0, 16383)),
        ([scan(0, 0, 12000)], True, (0, 65535)),
        ([scan(0, 0, 20000)], False, (0, 65535)),
        ([scan(0, 29100, 30500)], False, (29100, 30500)),
        ([marked(scan(0, 0, 4080), 65535, 1)], False, (0, 4095)),
        ([scan(0, -1024, 2900, "i2")], False, (-2000, 3000)),
        ([scan(0, 0, 1_000_000, "u4")], False, (0, 2**20 - 1)),
        ([scan(0, 0, 0.9, "f4")], False, (0, 1)),
        ([scan(0, 0, 255, "f4"), scan(1, 0, 100, "f4")], False, (0, 255)),
        ([scan(0, -1, 1, "f4")], False, (-1, 1)),
        ([scan(0, 0, 0.0039, "f4")], False, (0, 0.004)),
        ([marked(scan(0, 0, 900, "f4"), -3.4e38, 500), np.full((4, 4), -3.4e38, "f4")], False, (0, 1023)),
        ([scan(0, 0, 4080), scan(1, 0, 1, "f4")], False, (0, 4095)),
        ([np.zeros((4, 4), "u2")], False, (0, 65535)),
    ],
)
def test_the_window_suits_the_data(images, in_minority, window):
    levels = [prepare(tiff(image), SETTINGS).traits.levels for image in images]
    chosen = choose_window(levels, None, in_minority)
    assert chosen.window == window
    for image in (image for image in images if image.min() < image.max()):
        assert np.ptp(np.asarray(opened(prepare(tiff(image), SETTINGS, chosen).image))) > 40


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False, width=32), min_size=2, max_size=2))
def test_a_window_has_room_for_the_values_and_is_kept_for_them(values):
    low, high = sorted(values)
    levels = [Levels(1, low, high, low, high)]
    window = choose_window(levels, None, False).window
    assert window[0] <= low <= high <= window[1]
    assert window[0] < window[1]
    assert choose_window(levels, window, False).window == window


def test_the_window_is_kept_while_it_suits_and_then_changes_for_all():
    put_pictures(Path("src"), ["photo.png"], 50)
    scans = put_scans([4000, 1000, 1000])
    summary = resize()
    assert (summary.window, summary.decoded, summary.warnings) == ((0, 4095), 4, 0)
    assert "0:4095" in "".join(summary.lines())
    assert_one_scale(scans, 4095)

    scans |= put_scans([900, 1000], first=0)
    assert (resize().window, resize().decoded) == ((0, 4095), 0)

    scans |= put_scans([8000], first=3)
    summary = resize()
    assert (summary.window, summary.decoded) == ((0, 8191), 4)
    assert_one_scale(scans, 8191)


def test_tasks_agree_on_the_window_and_leave_nothing_to_decode():
    scans = put_scans([1000] * 5 + [4000])
    for task in ("1/2", "0/2"):
        resize(task=task)
    assert resize(commit_only=True).decoded == 0
    assert_one_scale(scans, 4095)


def test_an_image_that_would_be_black_is_rejected_and_many_stop():
    put_scans([65000] * 10 + [4000])
    assert resize().rejected == 1
    assert "--window" in rows("work")["10.tif"]["reason"]
    put_scans([4000] * 3, first=11)
    assert any("--window" in warning for warning in resize(dry_run=True).warnings)
    with pytest.raises(prep.PrepError, match=r"4 of 14 images \(10\.tif.*--window"):
        resize()
    assert resize(window="auto").kept == 14


def test_a_background_that_is_given_is_used_or_the_run_stops():
    for name, ink in (("white", "white"), ("blue", "blue")):
        shape = Image.new("RGBA", (16, 16))
        shape.paste(ink, (4, 4, 12, 12))
        put(Path(f"src/{name}.png"), shape)
    assert resize().on_black == 1
    assert {path: pixels[0, 0, 0] for path, pixels in stored().items()} == {"white.png": 0, "blue.png": 255}
    with pytest.raises(prep.PrepError, match=r"white\.png.*--background"):
        resize(background="white")
    resize(background="grey")
    assert {pixels[0, 0, 0] for pixels in stored().values()} == {128}


def with_palette(ids, palette):
    image = Image.fromarray(ids)
    image.putpalette(np.asarray(palette, np.uint8).tobytes())
    return image


def on_clear(colours, alpha):
    return Image.fromarray(np.dstack([colours, alpha]).astype(np.uint8))


SHAPE = (IDS == 1).astype(np.uint8)
BINARY = Image.fromarray(SHAPE * 255)
INDEXED, COLOURED = with_palette(IDS, PALETTE), Image.fromarray(PALETTE[IDS])
MODES = [BINARY.convert(mode) for mode in ("1", "L", "P", "RGB", "RGBA", "LA", "I;16")]


@pytest.mark.parametrize(
    "masks",
    [
        MODES,
        MODES[:2],
        MODES[3:5],
        [BINARY, Image.fromarray(SHAPE.astype(np.uint16) * 65535)],
        [BINARY.convert("1"), BINARY.convert("RGB").convert("P"), BINARY.convert("RGB").quantize(2)],
        [BINARY.convert("1"), Image.fromarray(SHAPE)],
        [BINARY, on_clear(SHAPE * 0 + 255, SHAPE * 255), on_clear(SHAPE * 0, SHAPE * 255)],
        [INDEXED, COLOURED, COLOURED.convert("RGBA")],
        [INDEXED, COLOURED, Image.fromarray(IDS), Image.fromarray(IDS).convert("RGB").convert("LA")],
        [INDEXED, INDEXED.convert("L")],
        [INDEXED, with_palette((IDS + 1) % 3, np.roll(PALETTE, 1, axis=0))],
        [INDEXED, with_palette(IDS, np.arange(768) // 3)],
        [COLOURED, on_clear(PALETTE[IDS] + 9 * (IDS == 0)[..., None], (IDS > 0) * 255)],
        [Image.fromarray(IDS), Image.fromarray(IDS.astype(np.uint16))],
    ],
)
def test_one_mask_gives_one_target_however_it_was_saved(masks):
    def prepared(mask, rule=None):
        followers = [("mask", follow_with_mask, saved(mask))]
        return prepare(saved(texture(0)), SETTINGS, Conventions(masks=rule), followers=followers)

    rules, odd = mask_rules(Counter(prepared(mask).traits.mask for mask in masks))
    assert not odd
    for rule in rules:
        first, *others = (np.asarray(opened(prepared(mask, rule).followers["mask"])) for mask in masks)
        assert all(np.array_equal(first, other) for other in others)
        assert len(np.unique(first.reshape(IDS.size, -1), axis=0)) == len(masks[0].getcolors())


def test_one_optimised_palette_does_not_cost_the_others_their_ids():
    put_pairs([with_palette((IDS + 1) % 3, np.roll(PALETTE, 1, axis=0)), INDEXED, INDEXED, COLOURED])
    resize()
    assert all(np.array_equal(mask, IDS) for mask in stored("mask.png").values())


def put_pairs(masks, first=0):
    for number, mask in enumerate(masks, first):
        put(Path(f"src/images/{number}.png"), texture(number))
        put(Path(f"src/masks/{number}.png"), mask)


def test_stored_masks_keep_their_ids_when_others_arrive():
    put_pairs([BINARY.convert("1")])
    assert resize().mask_form is None
    put_pairs(MODES[1:], first=1)
    assert (resize().mask_form, resize().decoded) == ("index", 0)
    assert all(np.array_equal(mask, SHAPE) for mask in stored("mask.png").values())


def test_shapes_drawn_with_1_and_with_255_are_not_published_as_two_classes():
    ones = np.asarray(SHAPE, np.uint8)
    put_pairs([Image.fromarray(ones), Image.fromarray(ones), Image.fromarray(ones * 255)])
    with pytest.raises(prep.PrepError, match=r"images/2\.png.*one form"):
        resize()
    put_pairs([Image.fromarray(np.where(ones, 1, 255).astype(np.uint8))], first=3)  # so 255 means "ignore"
    assert resize().kept == 4


def test_alpha_is_no_part_of_a_target():
    put_pairs([BINARY.convert("RGBA")])
    resize()
    assert np.array_equal(stored("mask.png")["images/0.png"], BINARY)


def test_an_empty_grey_mask_joins_colour_masks_but_one_of_ids_cannot():
    put_pairs([COLOURED, COLOURED, Image.new("L", (64, 48))])
    resize()
    assert {mask.shape for mask in stored("mask.png").values()} == {(48, 64, 3)}
    put_pairs([Image.fromarray(IDS)], first=2)
    with pytest.raises(prep.PrepError, match=r"images/2\.png.*one form"):
        resize()
