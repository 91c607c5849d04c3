"""Quality flags, from the pixels to `prep list`, `--skip` and the dataset."""

import numpy as np
import pyarrow.compute as pc
import pytest
from PIL import Image, ImageDraw, ImageOps

import prep
from loaders import ShardDataset
from prep.errors import UsageError
from prep.flags import FLAG_SETS
from prep.images import PixelSettings, measures, prepare
from prep.images.measures import MEASURES
from prep.quality.flags import flags_of
from prep.workspace import Workspace
from tests.helpers import encoded, put, rows
from tests.quality.support import SPOILERS, photo


def flagged(images, format="PNG"):
    found = np.frombuffer(
        b"".join(prepare(encoded(image, format), PixelSettings(size=0)).measures for image in images),
        MEASURES,
    )
    return [FLAG_SETS[bits] for bits in flags_of(found, *np.array([image.size for image in images]).T)]


@pytest.mark.parametrize("colour", [None, "white", "black"])
def test_spoilt_photos_get_their_flag_and_no_other_photo_does_however_they_are_padded(colour):
    kinds = ["blurry", "dark", "bright", "blank"]
    images = [SPOILERS[kind](photo(n)) for n, kind in enumerate(kinds)] + list(map(photo, range(10, 26)))
    found = flagged([ImageOps.pad(image, (96, 96), color=colour) if colour else image for image in images])
    assert found == [[kind] for kind in kinds] + [[]] * 16


@pytest.mark.parametrize("kind", ["blurry", "dark", "bright", "odd-size", "odd-shape"])
def test_what_a_whole_set_shares_is_no_fault(kind):
    assert sum(map(bool, flagged([SPOILERS[kind](photo(seed)) for seed in range(20)]))) <= 1


def test_a_third_of_a_set_may_be_spoilt():
    found = flagged([SPOILERS["blurry"](photo(n)) if n < 10 else photo(n) for n in range(30)])
    assert found == [["blurry"]] * 10 + [[]] * 20


@pytest.mark.parametrize("format", ["PNG", "JPEG"])  # a JPEG is kept as it is, and decoded only in grey
def test_little_on_a_plain_ground_is_neither_bright_nor_blank(format):
    product, dot = (Image.new("RGB", (96, 72), "white") for _ in range(2))
    one_grey = Image.new("RGB", (96, 72), (200, 60, 60))
    product.paste(photo(0, (16, 16)), (30, 20))
    ImageDraw.Draw(dot).rectangle((40, 30, 42, 32), "black")
    ImageDraw.Draw(one_grey).ellipse((20, 20, 60, 60), (40, 141, 60))
    found = flagged([product, dot, one_grey, *map(photo, range(12))], format)
    assert found[0] == []
    assert "blank" not in found[1] + found[2]


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_images_of_any_size_can_be_measured(format):
    sizes = [(1, 1), (1, 300), (300, 2), (5, 5), (421, 403), (1553, 1601), (60_000, 3)]
    found = flagged([Image.new("RGB", size, "grey") for size in sizes], format)
    assert [own[:1] for own in found] == [["blank"]] * 7


def test_a_blank_image_is_measured_however_much_its_halvings_leave_over(monkeypatch):
    monkeypatch.setattr(measures, "_MOST_SIDE", 4)  # as for a side of 12,400 pixels
    assert flagged([Image.new("RGB", (100, 23), "grey")]) == [["blank"]]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("flags")
    for seed in range(14):
        put(root / f"src/good-{seed}.png", photo(seed))
    for seed, (kind, spoil) in enumerate(SPOILERS.items(), 20):
        put(root / f"src/{kind}.png", spoil(photo(seed)))
    put(root / "src/broken.png", b"\x89PNG\r\n\x1a\n")
    prep.run(root / "src", root / "out", workers=1)
    return root


def test_the_workspace_the_dataset_and_its_table_have_the_same_flags_and_nothing_is_dropped(run):
    listed = rows(run / "out.work")
    assert listed.pop("broken.png")["flags"] is None
    wanted = {path: [] if path.startswith("good") else [path.removesuffix(".png")] for path in listed}
    assert {path: row["flags"] for path, row in listed.items()} == wanted
    assert {path: row["flags"] for path, row in rows(run / "out").items()} == wanted
    table = ShardDataset(run / "out", ["train", "val", "test"]).table.to_pydict()
    assert dict(zip(table["path"], table["flags"], strict=True)) == wanted


@pytest.mark.parametrize("options", [{}, {"hash": "ahash"}, {"tie": "exact", "drop": "exact"}])
def test_skip_filters_those_flagged_and_no_others_however_images_are_matched(run, tmp_path, options):
    prep.resize(run / "src", work := tmp_path / "work", workers=1)
    summary = prep.dedupe(work, skip=["dark", "odd-size"], workers=1, **options)
    gone = {path: row["reason"] for path, row in rows(work).items() if row["status"] == "filtered"}
    assert gone == {f"{kind}.png": f"{kind}, which --skip names" for kind in ("dark", "odd-size")}
    assert summary.skipped == {"dark": 1, "odd-size": 1}
    assert summary.flagged == dict.fromkeys(["blurry", "bright", "blank", "odd-shape"], 1)


def test_images_that_resize_did_not_measure_get_the_same_flags(run, tmp_path):
    prep.resize(run / "src", work := tmp_path / "work", workers=1)
    record = (workspace := Workspace.open(work)).resized()
    table = workspace.table(record)
    some = pc.if_else(np.arange(len(table)) % 2 == 0, table["measures"], None)
    for columns in (
        table.drop_columns("measures").append_column("measures", some),
        table.drop_columns("measures"),
    ):
        workspace.commit("resize", record.settings, {"rows": columns}, record.details)
        prep.dedupe(work, drop="exact", tie="exact", workers=1)
        assert [row["flags"] for row in rows(work).values()] == [
            row["flags"] for row in rows(run / "out.work").values()
        ]


def test_a_skipped_image_costs_no_copy_its_place_and_still_ties(tmp_path, caplog):
    src, work = tmp_path / "src", tmp_path / "work"
    for seed in range(10):
        put(src / f"train/{seed}.png", photo(seed))
    put(src / "train/huge.png", photo(0).resize((480, 360), Image.Resampling.BICUBIC))
    put(src / "train/dark.png", SPOILERS["dark"](photo(1)))
    put(src / "train/wanted.png", SPOILERS["dark"](photo(30)))
    put(src / "test/dark.png", SPOILERS["dark"](photo(31)))
    fixes = put(tmp_path / "fixes.csv", "action,path,other\nkeep,train/wanted.png,\n")
    prep.resize(src, work, workers=1)
    prep.dedupe(work, skip=["dark", "odd-size"], overrides=fixes, workers=1)
    found = rows(work)
    gone = [path for path, row in found.items() if row["status"] != "kept"]
    assert gone == ["train/dark.png", "train/huge.png"]
    assert found["train/dark.png"]["cluster"] == found["train/1.png"]["cluster"] is not None
    assert found["train/huge.png"]["cluster"] == found["train/0.png"]["cluster"] is not None
    assert "Kept 1 image that --skip names (test/dark.png)" in caplog.text


def test_a_skip_that_cannot_hold_is_refused(run, tmp_path):
    with pytest.raises(UsageError, match="one of blurry, dark"):
        prep.dedupe(run / "out.work", skip=["blurred"])
    with pytest.raises(UsageError, match="--skip cannot hold"):
        prep.run(run / "src", tmp_path / "out", skip=["dark"], ratios="test=1")
