import io
import json

import numpy as np
import pytest
from PIL import Image

import prep
from prep.errors import PrepError
from prep.options.resize import ResizeOptions
from prep.sources.scan import scan
from tests.helpers import put, put_pictures, texture

BOX = "0 0.5 0.5 0.25 0.125\n"


def mask(value):
    return Image.new("L", (64, 48), value)


def mask_values(samples):
    return {
        path: np.asarray(Image.open(io.BytesIO(sample["mask.png"]))).max() if "mask.png" in sample else None
        for path, sample in samples.items()
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_captions_read_alike_however_they_were_saved(src, sharded, encoding):
    put_pictures(src, ["a.v1.jpg", "a.v2.jpg", "none.jpg"])
    put(src / "a.v1.txt", "café\r\nau lait".encode(encoding))
    put(src / "a.v2.jpg.TXT", "two".encode(encoding))
    options = {"encoding": encoding} if encoding == "cp1252" else {}
    texts = {path: sample["txt"].decode() for path, sample in sharded(src, **options).items()}
    assert texts == {"a.v1.jpg": "café\nau lait", "a.v2.jpg": "two", "none.jpg": ""}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_a_caption_is_never_garbled(src, listed, encoding):
    put(put_pictures(src, ["a.jpg"]) / "a.txt", "a café".encode(encoding))
    with pytest.raises(prep.PrepError, match=r"a\.txt cannot be read.*--encoding"):
        listed(src)


def test_json_keys_are_published_only_if_asked_for_and_readable(src, sharded):
    put(put_pictures(src, ["a.jpg"]) / "a.json", '{"by": "René", "iso": 100}'.encode("cp1252"))
    assert set(json.loads(sharded(src)["a.jpg"]["json"])) == {"path", "label", "group"}
    assert json.loads(sharded(src, keep_cols="iso")["a.jpg"]["json"])["iso"] == "100"
    with pytest.raises(prep.PrepError, match=r"a\.json cannot be read.*--encoding"):
        sharded(src, keep_cols="by")
    assert json.loads(sharded(src, keep_cols="by", encoding="cp1252")["a.jpg"]["json"])["by"] == "René"


def test_json_sidecars_give_one_schema_and_an_image_with_a_broken_one_is_filtered(src, sharded, listed):
    put_pictures(src, ["1.jpg", "2.jpg", "3.jpg"])
    put(src / "1.json", '{"by": "é\\ud800", "tags": ["a"], "100%s": null}')
    put(src / "2.json", '{"100%s": 3}')
    put(src / "3.json", "{")
    metas = {path: json.loads(sample["json"]) for path, sample in sharded(src, keep_cols="all").items()}
    assert [[meta[name] for name in ("by", "tags", "100%s")] for _, meta in sorted(metas.items())] == [
        ["é?", '["a"]', ""],
        ["", "", "3"],
    ]
    assert "3.json is not valid JSON" in listed(src)["3.jpg"]["reason"]
    with pytest.raises(prep.PrepError, match=r"3\.json.*--exclude '\*\.json'"):
        listed(src, max_rejects=0)
    assert listed(src, exclude=["1.json", "2.json"], keep_cols="none")["3.jpg"]["status"] == "kept"


@pytest.mark.parametrize("size", [24, 0])
def test_pixel_coordinates_are_never_passed_on_silently(src, sharded, caplog, size):
    put_pictures(src, ["1.jpg"])
    put(src / "1.json", '{"bbox": [10, 10, 40, 30]}')
    meta = json.loads(sharded(src, size=size, keep_cols="bbox")["1.jpg"]["json"])
    assert ("coordinates in bbox" in caplog.text) == (meta.get("original_width") == 64) == bool(size)


@pytest.mark.parametrize("tree", ["{split}/{kind}", "{kind}/{split}", "{kind}/{split}/clip"])
def test_yolo_boxes_travel_and_images_is_no_class(src, sharded, tree):
    images = {split: tree.format(split=split, kind="images") for split in ("train", "valid")}
    put_pictures(
        src, [f"{images['train']}/a.jpg", f"{images['train']}/empty.jpg", f"{images['valid']}/a.jpg"]
    )
    for i, split in enumerate(images):
        put(src / tree.format(split=split, kind="labels") / "a.txt", BOX * (i + 1))
    samples = sharded(src)
    assert {sample["cls"] for sample in samples.values()} == {b"-1"}
    assert [sample["txt"].decode() for _, sample in sorted(samples.items())] == [BOX, "", BOX * 2]


@pytest.mark.parametrize(("fit", "line"), [("crop", "0 0.5 0.5 0.5 0.5"), ("pad", "0 0.5 0.5 0.375 0.375")])
@pytest.mark.parametrize("boxes", ["labels/a.txt", "images/a.txt"])
def test_the_text_follows_a_fit_that_moves_its_boxes(src, sharded, fit, line, boxes):
    put_pictures(src, ["images/a.jpg"])
    put(src / boxes, "0 0.5 0.5 0.375 0.5")
    assert sharded(src, fit=fit, size=32)["images/a.jpg"]["txt"].decode() == f"{line}\n"


def test_boxes_in_pixels_are_published_only_where_they_hold_or_on_request(src, listed, sharded):
    put_pictures(src, ["images/a.jpg"])
    put(src / "labels/a.txt", "Car 0.0 0 1.5 10.2 12.0 50.3 40.1\n")
    with pytest.raises(prep.PrepError, match=r"coordinates in pixels.*--size 0"):
        listed(src, size=24)
    assert sharded(src, size=0)["images/a.jpg"]["txt"].startswith(b"Car")
    assert json.loads(sharded(src, size=24, keep_cols="all")["images/a.jpg"]["json"])["original_width"] == 64
    with pytest.raises(prep.PrepError, match="--fit crop"):
        listed(src, size=24, keep_cols="all", fit="crop")


@pytest.mark.parametrize(
    ("masks", "folder"),
    [
        (["gt/train/1.png", "gt/val/1.png"], "gt"),
        (["gt/train/1_mask.png", "gt/valid/1_mask.png"], "gt"),
        (["train/masks/1.png", "val/masks/1.png"], None),
    ],
)
def test_masks_pair_by_stem_and_folder(src, sharded, listed, masks, folder):
    put_pictures(
        src, ["train/images/1.jpg", "train/images/bare.jpg", "val/images/1.jpg", "test/images/1.jpg"]
    )
    for value, name in enumerate(masks, 1):
        put(src / name, mask(value))
    options = {"masks": src / folder} if folder else {}
    values = mask_values(sharded(src, **options))
    assert values == {"train/images/1.jpg": 1, "val/images/1.jpg": 2, "test/images/1.jpg": None}
    assert listed(src, **options)["train/images/bare.jpg"]["reason"] == "no mask"


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        (["1.png"], "fits both"),
        (["a/1.png", "a/1.bmp"], "same image"),
        (["2.png"], "has the stem of an image"),
    ],
)
def test_masks_are_never_guessed(tmp_path, src, listed, masks, message):
    put_pictures(src, ["a/1.jpg", "b/1.jpg"])
    for name in masks:
        put(tmp_path / "gt" / name, mask(1))
    with pytest.raises(prep.PrepError, match=message):
        listed(src, masks=tmp_path / "gt")


def test_a_changed_mask_is_stored_again(src, sharded):
    put(src / "images/1.jpg", texture(0))
    for value in (1, 2):
        put(src / "masks/1.png", mask(value))
        assert mask_values(sharded(src)) == {"images/1.jpg": value}


def test_a_class_called_masks_stays_a_class(src, listed):
    rows = listed(put_pictures(src, ["masks/1.jpg", "no_masks/1.jpg"]))
    assert [row["label"] for row in rows.values()] == ["masks", "no_masks"]


@pytest.mark.parametrize(
    ("image", "its_mask", "options"),
    [
        ("train/{}.jpg", "train_masks/{}_mask.png", {}),
        ("train_images/{}.jpg", "train_labels/{}_L.png", {}),
        ("{}.jpg", "{}_mask.png", {}),
        ("{}.jpg", "{}_gt.png", {"masks": "."}),
        ("JPEGImages/{}.jpg", "SegmentationClass/{}.png", {}),
    ],
)
def test_masks_are_not_taken_for_images(src, sharded, monkeypatch, image, its_mask, options):
    monkeypatch.chdir(put_pictures(src, map(image.format, "ab")))
    for value, stem in enumerate("ab", 1):
        put(src / its_mask.format(stem), mask(value))
        if "JPEG" in image:
            put(src / f"SegmentationObject/{stem}.png", mask(9))
    samples = sharded(src, **options)
    assert mask_values(samples) == {image.format("a"): 1, image.format("b"): 2}
    assert {sample["cls"] for sample in samples.values()} == {b"-1"}


def test_excluded_masks_are_not_used(src, sharded):
    put_pictures(src, ["images/a.jpg", "images/b.jpg"])
    put(src / "masks/a.png", mask(1))
    samples = sharded(src, exclude="masks")
    assert mask_values(samples) == {"images/a.jpg": None, "images/b.jpg": None}
    assert {sample["cls"] for sample in samples.values()} == {b"-1"}


def test_masks_that_pair_with_nothing_are_not_taken_for_images(src, listed):
    with pytest.raises(prep.PrepError, match=r"mask_1\.png look like masks.*--exclude"):
        listed(put_pictures(src, ["images/img_1.jpg", "masks/mask_1.png"]))


def test_a_few_files_named_like_masks_cost_no_image(src, listed):
    put_pictures(src, [*(f"{'ab'[i % 2]}/{i}.jpg" for i in range(8)), "b/1_mask.png"])
    left_out = {path: row["reason"] for path, row in listed(src).items() if row["status"] != "kept"}
    assert left_out == {"b/1_mask.png": "named like a mask"}
    put_pictures(src, ["a/0_mask.png", "a/2_mask.png"], 20)
    with pytest.raises(prep.PrepError, match=r"5 of 8 images have none.*--missing-masks.*--exclude"):
        listed(src)
    assert sum(row["status"] == "kept" for row in listed(src, exclude="*_mask.png").values()) == 8


def test_to_match_against_a_source_takes_all_its_pictures_and_nothing_else(tmp_path, src):
    names = ["holdout/1.jpg", "preview.jpg", "train/2.jpg", "train/3.jpg", "val/4.jpg"]
    put_pictures(src, [*names, "train/2_mask.png", "val/4_mask.png"])
    put(src / "train/2.txt", b"caf\xe9")
    rows = scan(ResizeOptions(src, "work"), tmp_path, purpose="match").rows
    assert (rows["path"].to_pylist(), rows["left_out"].null_count) == (names, len(names))


def test_an_audit_minds_no_coordinates(tmp_path, src):
    put(put_pictures(src, ["a.jpg"]) / "a.txt", "Car 0.00 0 -1.58 10 12 50 40")
    assert len(scan(ResizeOptions(src, "work"), tmp_path, purpose="audit").rows) == 1


def test_the_mask_of_an_excluded_image_is_no_image(src, listed):
    put_pictures(src, [f"{stem}{ending}" for stem in "abc" for ending in (".jpg", "_mask.png")])
    rows = listed(src, exclude=["a.jpg", "b.jpg"])
    assert [row["status"] for row in rows.values()] == ["filtered", "filtered", "kept"]


@pytest.mark.parametrize(
    ("name", "content", "warned"),
    [
        ("a.txt", "Car 0.00 0 -1.58 10 12 50 40", True),
        ("a.txt", "10,12,50,12,50,40,10,40,TOTAL", True),
        ("a.json", '{"boundingBox": [1, 2, 3, 4]}', True),
        ("a.txt", "3 dogs, 2 cats and 12 birds in 1999 on route 66", False),
        ("a.txt", "17 0.5 0.5 0.2 0.2", False),
    ],
)
def test_coordinates_are_told_from_captions_and_shares(src, listed, caplog, name, content, warned):
    put(put_pictures(src, ["a.jpg"]) / name, content)
    listed(src, size=24, keep_cols="all")
    assert ("pixel coordinates" in caplog.text) == warned


@pytest.mark.parametrize(("images", "labels"), [("Images", "Labels"), ("JPEGImages", "labels")])
def test_other_spellings_of_a_yolo_tree(src, sharded, images, labels):
    put(put_pictures(src, [f"{images}/a.jpg"]) / labels / "a.txt", BOX)
    assert sharded(src)[f"{images}/a.jpg"]["txt"].decode() == BOX


def test_boxes_are_not_left_unread_in_silence(src, listed, caplog):
    put_pictures(src, [f"images/train/{i}.jpg" for i in range(5)])
    for i in range(5):
        put(src / f"labels/train/{i}.txt", BOX)
    with pytest.raises(PrepError, match=f"lie outside SRC.* give {src} as SRC"):
        listed(src / "images/train")
    assert len(listed(src / "images/train", exclude=["*.txt"])) == 5
    (src / "labels").rename(src / "boxes")
    listed(src, exclude="none", allow_loss=True)
    assert "Not read: 5 annotation files" in caplog.text


def test_captions_in_a_labels_tree_leave_the_classes(src, listed):
    put(put_pictures(src, ["images/cat/0.jpg", "images/dog/0.jpg"]) / "labels/cat/0.txt", "a cat")
    assert [row["label"] for row in listed(src).values()] == ["cat", "dog"]


def test_a_split_in_the_sidecars_holds_images_out(src, listed):
    for name, split in (("a", "train"), ("b", "Test")):
        put(put_pictures(src, [f"{name}.jpg"]) / f"{name}.json", json.dumps({"split": split}))
    listed(src)
    assert listed.summary.given_splits == {"train": 1, "test": 1}
