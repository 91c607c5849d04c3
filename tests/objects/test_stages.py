"""The splits that come with objects, and what the later stages and later runs make of them."""

import tarfile
from pathlib import Path

import pytest

import prep
from tests.helpers import put, put_pictures, rows, texture
from tests.objects.support import boxes, coco, put_all, resize, stored, voc

CAT, LINE, NOTE = ("cat", 8, 6, 24, 30), "0 .5 .5 .5 .5", {"bbox": [8, 6, 16, 24]}
XML, TEXTS = (
    {f"{folder}/{n}.{end}": text for n in "abc"}
    for folder, end, text in (("Annotations", "xml", voc(CAT)), ("labels", "txt", LINE))
)
LISTS = {
    f"ImageSets/Main/{name}.txt": text
    for name, text in (("trainval", "a\nb"), ("val", "b\r\n"), ("test", "c"))
}
SPLITS = {
    "VOC's lists": {**XML, **LISTS, "ImageSets/Main/cat_test.txt": "a -1"},
    "data.yaml's lists": {
        **TEXTS,
        "data.yaml": "nc: 1\ntrain: images\nval: /home/x/one.txt\ntest: [../two.txt]",
        "one.txt": "./images/b.jpg",
        "two.txt": "D:\\x\\images\\c.jpg",
    },
    "COCO's names": {
        f"{s}.json": coco([f"{n}.jpg"], [NOTE])
        for n, s in zip("abc", ("train", "valid", "test"), strict=True)
    },
}


def splits(tmp_path):
    return [row["split"] for row in rows(tmp_path / "work").values()]


@pytest.mark.parametrize("name", SPLITS)
def test_the_given_splits_are_kept(tmp_path, name):
    put_all(put_pictures(tmp_path / "src", [f"images/{n}.jpg" for n in "abc"]), SPLITS[name])
    resize(tmp_path)
    assert splits(tmp_path) == ["train", "val", "test"]


@pytest.mark.parametrize(
    ("file", "root"), [("data.yaml", "set"), ("set/cfg/data.yaml", ".."), ("cfg/x.yaml", "/home/x/set")]
)
def test_the_entries_of_a_data_yaml_lead_from_its_path(tmp_path, file, root):
    src = put_pictures(tmp_path / "src", ["set/images/x/a.jpg", "set/images/y/a.jpg"])
    put_all(src, {f"set/labels/{folder}/a.txt": LINE for folder in "xy"})
    put(src / file, f"nc: 1\npath: {root}\ntrain: images/x\nval: images/y")
    assert resize(tmp_path).given_splits == {"train": 1, "val": 1}


def test_a_data_yaml_whose_entries_lead_nowhere_is_named(tmp_path, caplog):
    src = put_pictures(tmp_path / "src", [f"images/{n}.jpg" for n in "abc"])
    put_all(src, {**TEXTS, "data.yaml": "nc: 1\ntrain: one.txt\nval: two.txt"})
    resize(tmp_path)
    assert "data.yaml holds out two.txt" in caplog.text


def test_a_list_that_cannot_be_read_stops_the_run(tmp_path):
    lists = {"ImageSets/Main/train.txt": "a\nb", "ImageSets/Main/val.txt": "images/c.jpg Annotations/c.xml"}
    put_all(put_pictures(tmp_path / "src", [f"images/{n}.jpg" for n in "abc"]), {**XML, **lists})
    with pytest.raises(prep.PrepError, match=r"val\.txt seems to hold images out"):
        resize(tmp_path)


def test_a_coco_file_of_no_known_split_is_not_taken_for_train(tmp_path):
    files = {"train.json": coco(["a.jpg"], [NOTE]), "minival.json": coco(["b.jpg"], [NOTE])}
    put_all(put_pictures(tmp_path / "src", ["images/a.jpg", "images/b.jpg"]), files)
    with pytest.raises(prep.PrepError, match="--split-names minival=test"):
        resize(tmp_path)
    assert resize(tmp_path, split_names="minival=val").given_splits == {"train": 1, "val": 1}
    assert resize(tmp_path, split_names="minival=train").kept == 2


def test_a_val_that_is_train_holds_nothing_out(tmp_path):
    src = put_pictures(tmp_path / "src", [f"images/{n}.jpg" for n in "abc"])
    put_all(src, {**TEXTS, "data.yaml": "nc: 1\ntrain: images\nval: images\ntest:"})
    assert resize(tmp_path).given_splits == {}


def test_an_image_in_no_official_list_stays_out_of_train(tmp_path):
    put_all(put_pictures(tmp_path / "src", [f"images/{n}.jpg" for n in "abcd"]), {**XML, **LISTS})
    resize(tmp_path)
    assert rows(tmp_path / "work")["images/d.jpg"]["reason"] == "in no list of ImageSets"


@pytest.mark.parametrize(
    "file", ["{0}/_annotations.coco.json", "annotations/instances_{0}.json", "xml/{0}/1.xml"]
)
def test_names_may_recur_across_splits(tmp_path, file):
    src = put_pictures(tmp_path / "src", ["train/1.jpg", "val/1.jpg"])
    for split in ("train", "val"):
        put(
            src / file.format(split),
            voc((split, *CAT[1:])) if "xml" in file else coco(["1.jpg"], [NOTE], [split]),
        )
    assert boxes(stored(tmp_path)[1]) == {f"{split}/1.jpg": [(split, *CAT[1:])] for split in ("train", "val")}


def test_a_file_for_each_video(tmp_path):
    src = put_pictures(tmp_path / "src", [f"images/{n}.jpg" for n in range(40)])
    put_all(src, {f"clips/clip{n}.json": coco([f"{n}.jpg"], [{"bbox": [n, 0, 9, 9]}]) for n in range(40)})
    assert boxes(stored(tmp_path)[1]) == {f"images/{n}.jpg": [("cat", n, 0, n + 9, 9)] for n in range(40)}


def test_only_test_may_have_no_annotations(tmp_path):
    src = put_all(put_pictures(tmp_path / "src", ["train/a.jpg", "test/b.jpg"]), {"train/a.xml": voc(CAT)})
    assert resize(tmp_path).kept == 2
    put(src / "val/c.jpg", texture(9))
    with pytest.raises(prep.PrepError, match="No image in val has annotations"):
        resize(tmp_path)


def test_copies_agree_to_a_pixel_and_the_annotated_one_stays(tmp_path):
    large, small, other = texture(0, 256, 192), texture(0, 128, 96), texture(1, 128, 96)
    files = {"a.png": large, "a.xml": voc(("cat", 41, 41, 161, 121), size=large.size)}
    files |= {"b.png": small, "b.xml": voc(("cat", 20, 20, 80, 60), size=small.size)}
    files |= {"c.png": small, "c.xml": voc(("cat", 20, 20, 90, 60), size=small.size)}
    files |= {
        "d.png": texture(1, 256, 192),
        "d.xml": voc(),
        "e.png": other,
        "e.xml": voc(CAT, size=other.size),
    }
    put_all(tmp_path / "src", files)
    prep.run(tmp_path / "src", tmp_path / "out", work=tmp_path / "work", workers=1, ratios="train=1")
    found = rows(tmp_path / "work")
    assert [row["duplicate_of"] for row in found.values()] == [None, "a.png", None, "e.png", None]
    assert "boxes differ" in found["c.png"]["reason"]
    assert '<rect x="20.0" y="20.0" width="70.0"' in (tmp_path / "work/report.html").read_text()


def test_a_rare_class_is_in_every_split(tmp_path):
    src = put_pictures(tmp_path / "src", [f"{n}.jpg" for n in range(40)])
    put_all(
        src, {f"{n}.xml": voc(CAT, *[(f"rare{n // 3}", 1, 1, 9, 9)] * (n < 9) * (1 + n)) for n in range(40)}
    )
    resize(tmp_path)
    prep.split(tmp_path / "work", no_dedupe=True)
    found = rows(tmp_path / "work")
    assert len({(n // 3, found[f"{n}.jpg"]["split"]) for n in range(9)}) == 9


def test_new_annotations_decode_nothing_and_classes_keep_their_ids(tmp_path):
    src = put_all(put_pictures(tmp_path / "src", ["a.jpg"]), {"a.xml": voc(CAT, ("dog", 1, 2, 3, 4))})
    assert stored(tmp_path)[0].classes == ("cat", "dog")
    put(src / "a.xml", voc(("ant", 1, 2, 3, 4), ("dog", 5, 6, 7, 8)))
    assert resize(tmp_path).decoded == 0
    field, samples = stored(tmp_path)
    assert (field.classes, samples["a.jpg"]["labels"]) == (("cat", "dog", "ant"), [2, 1])


def test_a_workspace_of_0_2_reads_objects_only_when_told(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parents[1] / "released/0.2.0.tar.xz") as tar:
        tar.extractall(tmp_path, [one for one in tar if one.name.startswith("boxes")], filter="data")
    monkeypatch.chdir(tmp_path / "boxes")
    for _ in range(2):
        assert resize(Path()).objects == 0
    with pytest.raises(prep.PrepError, match="YOLO boxes"):
        resize(Path(), fit="crop")
    summary = resize(Path(), labels=put(Path("data.yaml"), "names: [cone, cube, ball]"))
    assert (summary.decoded, summary.object_classes) == (0, ["cone", "cube", "ball"])


def test_the_option_needs_objects(tmp_path):
    put_pictures(tmp_path / "src", ["a.jpg"])
    with pytest.raises(prep.UsageError, match="--objects-drawn"):
        resize(tmp_path, objects_drawn="stored")
