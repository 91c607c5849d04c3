import io
import json

import numpy as np
import pytest
from PIL import Image

import prep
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
    texts = {path: sample["txt"].decode() for path, sample in sharded(src).items()}
    assert texts == {"a.v1.jpg": "café\nau lait", "a.v2.jpg": "two", "none.jpg": ""}


def test_json_sidecars_give_one_schema_and_a_broken_one_a_warning(src, sharded, listed):
    put_pictures(src, ["1.jpg", "2.jpg", "3.jpg"])
    put(src / "1.json", '{"by": "é\\ud800", "tags": ["a"], "100%s": null}')
    put(src / "2.json", '{"100%s": 3}')
    put(src / "3.json", "{")
    metas = {path: json.loads(sample["json"]) for path, sample in sharded(src).items()}
    assert [[meta[name] for name in ("by", "tags", "100%s")] for _, meta in sorted(metas.items())] == [
        ["é?", '["a"]', ""],
        ["", "", "3"],
        ["", "", ""],
    ]
    row = listed(src)["3.jpg"]
    assert row["status"] == "kept"
    assert "3.json is not valid JSON" in row["reason"]


@pytest.mark.parametrize("size", [24, 0])
def test_pixel_coordinates_are_never_passed_on_silently(src, sharded, caplog, size):
    put_pictures(src, ["1.jpg"])
    put(src / "1.json", '{"bbox": [10, 10, 40, 30]}')
    meta = json.loads(sharded(src, size=size)["1.jpg"]["json"])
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


@pytest.mark.parametrize("fit", ["crop", "pad"])
@pytest.mark.parametrize("boxes", ["labels/a.txt", "images/a.txt"])
def test_a_fit_that_moves_boxes_is_refused(src, listed, fit, boxes):
    put_pictures(src, ["images/a.jpg"])
    put(src / boxes, BOX)
    with pytest.raises(prep.PrepError, match="YOLO boxes"):
        listed(src, fit=fit)


def test_boxes_in_pixels_earn_a_warning(src, listed, caplog):
    put_pictures(src, ["images/a.jpg"])
    put(src / "labels/a.txt", "Car 0.0 0 1.5 10.2 12.0 50.3 40.1\n")
    listed(src, size=24)
    assert "coordinates in KEY.txt" in caplog.text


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
