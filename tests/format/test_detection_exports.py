"""`--format yolo` and `--format coco`, and objects in the other exports."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import prep
from prep.exports.detection import own_stems
from prep.exports.shapes import Shape
from prep.format import sample_key
from tests.helpers import digests, put, put_pictures, rows, tar_samples

WIDTH, HEIGHT = 64, 48
CLASSES = ["no", "café: 1", "007"]  # none of which YAML takes for plain text
NAMES = [f"shot {i}.v2.jpg" for i in range(12)]
SQUARE, TRIANGLE = [4, 4, 20, 4, 20, 20, 4, 20], [30, 10, 50, 10, 40, 40]
FRAME = np.zeros((HEIGHT, WIDTH), np.uint8, "F")
FRAME[10:30, 20:50], FRAME[15:20, 25:40] = 1, 0
RUNS = {"size": [HEIGHT, WIDTH], "counts": coco_mask.encode(FRAME)["counts"].decode()}

BOX = {"category_id": 5, "bbox": [1.5, 2, 62.5, 20.25]}
PIECES = {"category_id": 7, "bbox": [4, 4, 46, 36], "segmentation": [SQUARE, TRIANGLE]}
HOLED = {"category_id": 9, "bbox": [20, 10, 30, 20], "segmentation": RUNS}
CROWD = {**HOLED, "iscrowd": 1}
POSE = {**PIECES, "keypoints": [8, 6, 2, 32, 12, 1, 0, 0, 0]}
POINTS = ["left_eye", "right_eye", "nose"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.sync", lambda: None)


def export(format, objects, points=(), ratios="train=2,val=1", **options):
    """All images but the first have these objects."""
    put_pictures(Path("src"), NAMES)
    placed = ({**one, "image_id": image} for image in range(1, len(NAMES)) for one in objects)
    content = {
        "images": [
            {"id": n, "file_name": name, "width": WIDTH, "height": HEIGHT} for n, name in enumerate(NAMES)
        ],
        "annotations": [{**one, "id": n} for n, one in enumerate(placed)],
        "categories": [
            {"id": 5 + 2 * n, "name": name, "keypoints": points} for n, name in enumerate(CLASSES)
        ],
    }
    labels = put(Path("c.json"), json.dumps(content))
    prep.resize("src", "out.work", labels=labels, size=0, workers=1, **options)
    prep.split("out.work", ratios=ratios, no_dedupe=True)
    prep.shard("out.work", "out", format=format, shard_size="20KB", workers=1)


def filled(polygons, width=WIDTH, height=HEIGHT):
    return coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(polygons, height, width)))


def yolo_labels():
    """`data.yaml`, and each image's lines with class names, found and checked by Ultralytics' rules."""
    data, found = yaml.safe_load(Path("out/data.yaml").read_bytes()), {}
    assert data["nc"] == len(data["names"])
    for image in (image for split in ("train", "val") for image in Path("out", data[split]).iterdir()):
        assert Image.open(image).size == (WIDTH, HEIGHT)
        text = Path(str(image).replace("/images/", "/labels/")).with_suffix(".txt").read_text()
        lines = map(str.split, text.splitlines())
        found[image.name] = [(data["names"][int(label)], np.array(rest, float)) for label, *rest in lines]
    assert found.keys() == set(NAMES)
    assert found.pop(NAMES[0]) == []
    return data, found.values()


def test_yolo_boxes_and_what_they_leave_out(caplog):
    export("yolo", [BOX, BOX, PIECES, CROWD])
    for lines in yolo_labels()[1]:
        assert [name for name, _ in lines] == ["no", "no", "café: 1"]
        boxes = np.array([numbers for _, numbers in lines[1:]]) * (WIDTH, HEIGHT, WIDTH, HEIGHT)
        assert np.allclose(boxes, [[32.75, 12.125, 62.5, 20.25], [27, 22, 46, 36]], atol=1e-3)
    assert "Left out 11 crowds" in caplog.text
    assert "Left out the outlines of 11 objects" in caplog.text


def test_yolo_outlines_cover_pieces_holes_and_bare_boxes(caplog):
    export("yolo", [{**PIECES, "bbox": [0, 4, 50, 36]}, HOLED, {**BOX, "bbox": [4, 4, 16, 16]}])
    for lines in yolo_labels()[1]:
        assert all(0 <= numbers.min() <= numbers.max() <= 1 for _, numbers in lines)
        rings = [(numbers.reshape(-1, 2) * (WIDTH, HEIGHT)).round(3).ravel().tolist() for _, numbers in lines]
        assert np.array_equal(
            [filled([ring]) for ring in rings], [filled([SQUARE, TRIANGLE]), FRAME, filled([SQUARE])]
        )
    assert "Wrote the box as the outline of 11 objects" in caplog.text
    assert "moves 11 boxes" in caplog.text


def test_yolo_poses():
    export("yolo", [POSE, BOX], POINTS)
    data, images = yolo_labels()
    assert (data["kpt_shape"], data["flip_idx"], data["kpt_names"][0]) == ([3, 3], [1, 0, 2], POINTS)
    for (_, pose), (_, box) in images:
        assert pose[4:].tolist() == [0.125, 0.125, 2, 0.5, 0.25, 1, 0, 0, 0]
        assert box[4:].tolist() == [0] * 9


def test_pycocotools_reads_every_attribute():
    export("coco", [POSE, CROWD, BOX], POINTS)
    files = {split: COCO(f"out/annotations/instances_{split}.json") for split in ("train", "val")}
    assert not files["train"].imgs.keys() & files["val"].imgs.keys()
    assert not files["train"].anns.keys() & files["val"].anns.keys()
    listed = rows("out.work")
    for split, coco, image in ((s, own, one) for s, own in files.items() for one in own.imgs.values()):
        assert listed.pop(image["file_name"])["split"] == split
        assert Image.open(f"out/images/{split}/{image['file_name']}").size == (
            image["width"],
            image["height"],
        )
        if image["file_name"] == NAMES[0]:
            assert coco.imgToAnns[image["id"]] == []
            continue
        pose, crowd, box = found = coco.imgToAnns[image["id"]]
        assert [coco.cats[one["category_id"]]["name"] for one in found] == ["café: 1", "007", "no"]
        assert [(one["bbox"], one["iscrowd"]) for one in found] == [
            (one["bbox"], one.get("iscrowd", 0)) for one in (POSE, CROWD, BOX)
        ]
        assert (pose["keypoints"], pose["num_keypoints"], box["num_keypoints"]) == (POSE["keypoints"], 2, 0)
        assert pose["segmentation"] == [SQUARE, TRIANGLE]
        assert np.array_equal(coco.annToMask(crowd), FRAME)
        assert [one["area"] for one in found] == [coco.annToMask(pose).sum(), FRAME.sum(), 62.5 * 20.25]
    assert not listed


def test_cocoeval_gives_the_truth_a_full_score():
    export("coco", [POSE, CROWD], POINTS)
    truths = {task: COCO("out/annotations/instances_train.json") for task in ("bbox", "segm", "keypoints")}
    assert [own_score(truth, task) for task, truth in truths.items()] == pytest.approx([1, 1, 1])


def own_score(truth, task):
    results = [{**one, "score": 1} for one in truth.anns.values() if not one["iscrowd"]]
    scoring = COCOeval(truth, truth.loadRes(results), task)
    scoring.params.kpt_oks_sigmas = np.full(len(POINTS), 0.05)
    for step in (scoring.evaluate, scoring.accumulate, scoring.summarize):
        step()
    return scoring.stats[0]


def test_hugging_face_reads_objects_and_the_folder_export_keeps_them():
    import datasets

    export("parquet", [POSE, CROWD], POINTS)
    loaded = datasets.load_dataset("./out", cache_dir="cache")
    names = loaded["train"].features["objects"]["category"].feature.names
    found = {sample["path"]: sample["objects"] for split in loaded.values() for sample in split}
    assert "label" not in loaded["train"].features
    assert not any(found.pop(NAMES[0]).values())
    assert list(found.values()) == (len(NAMES) - 1) * [
        {
            "bbox": [POSE["bbox"], CROWD["bbox"]],
            "category": [names.index("café: 1"), names.index("007")],
            "area": [filled([SQUARE, TRIANGLE]).sum(), FRAME.sum()],
            "iscrowd": [0, 1],
            "segmentation": [[SQUARE, TRIANGLE], []],
            "runs": ["", RUNS["counts"]],
            "keypoints": [POSE["keypoints"], [0] * 9],
        }
    ]
    prep.shard("out.work", "out", format="folder")
    assert len(list(Path("out").glob("objects/*/*.json"))) == len(NAMES)


@pytest.mark.parametrize(
    ("format", "objects", "points"),
    [
        ("yolo", [BOX], []),
        ("yolo", [{**BOX, "keypoints": POSE["keypoints"]}], POINTS),
        ("yolo", [{**PIECES, "bbox": [30, 10, 20, 30], "segmentation": [TRIANGLE]}], []),
        ("coco", [POSE, CROWD, BOX], POINTS),
        ("parquet", [POSE, CROWD, BOX], POINTS),
    ],
)
def test_an_export_is_a_source_of_the_same_objects_and_splits(format, objects, points, caplog):
    def held(work):
        prep.shard(work, out := f"{work}.wds")
        samples = {(s, Path(p).name): one for s in ("train", "val") for p, one in tar_samples(out, s).items()}
        (field,) = (
            one
            for one in json.loads(Path(out, "manifest.json").read_text())["fields"]
            if one["name"] == "objects"
        )
        return {**field, "form": None}, {
            name: json.loads(one["objects.json"]) for name, one in samples.items()
        }

    export(format, objects, points)
    prep.run("out", "again", size=0, workers=1)
    assert held("again.work") == held("out.work")
    assert "Not read" not in caplog.text


@pytest.mark.parametrize("format", ["yolo", "coco"])
def test_tasks_urls_and_updates_give_the_same_bytes(format, tmp_path):
    export(format, [PIECES, HOLED])
    options = {"format": format, "shard_size": "20KB", "workers": 1}
    prep.shard("out.work", "sliced", task="1/2", **options)
    assert prep.shard("out.work", "sliced", **options).written > 0
    for other in ({"format": "coco" if format == "yolo" else "yolo"}, {"seed": 1}, {"seed": 0}):
        prep.shard("out.work", f"file://{tmp_path}/url", **{**options, **other})
    assert digests("out") == digests("sliced") == digests("url")


@pytest.mark.parametrize(
    ("format", "pattern"),
    [("yolo", "labels/val/*5*"), ("yolo", "__index__/*.jsonl"), ("coco", "annotations/*")],
)
def test_damage_is_found_and_mended(format, pattern):
    export(format, [BOX], ratios="train=1,val=20")
    before, file = digests("out"), next(Path("out").glob(pattern))
    file.write_bytes(file.read_bytes()[::-1])
    assert [file.name in problem for problem in prep.verify("out").problems] == [True]
    prep.shard("out.work", "out")
    assert digests("out") == before


def test_an_update_stops_at_a_users_image_and_removes_old_samples_and_stale_caches():
    export("yolo", [BOX])
    put(Path("out/labels/train.cache"), "Ultralytics'")
    put(Path("out/images/notes.md"), "mine")
    assert prep.verify("out").problems == []
    put_pictures(Path("out/images/train"), ["more/mine.bmp"])
    assert ["mine.bmp" in problem for problem in prep.verify("out").problems] == [True]
    before = digests("out")
    with pytest.raises(prep.PrepError, match=r"images/train/more/mine\.bmp"):
        prep.shard("out.work", "out", seed=1)
    assert digests("out") == before
    shutil.rmtree("out/images/train/more")
    export("yolo", [BOX], exclude=[NAMES[3]])
    assert sorted(Path(name).name for name in before.keys() - digests("out").keys() if "__" not in name) == [
        *("mine.bmp", "shot 3.v2.jpg", "shot 3.v2.txt", "train.cache")
    ]


def test_a_class_that_is_renamed_under_its_id_reaches_the_export(monkeypatch):
    export("yolo", [BOX])
    monkeypatch.setitem(globals(), "CLASSES", ["nothing", *CLASSES[1:]])
    export("yolo", [BOX])
    assert {name for lines in yolo_labels()[1] for name, _ in lines} == {"nothing"}


def test_what_has_no_place_is_named_or_refused(caplog):
    put(Path("src/shot 1.v2.txt"), "a caption")
    export("yolo", [BOX], ratios="train=1")
    assert "leaves out: text" in caplog.text
    assert "has no val" in caplog.text
    put_pictures(Path("plain"), NAMES)
    with pytest.raises(prep.PrepError, match="the source gave none"):
        prep.run("plain", "none", format="coco", workers=1)
    assert not [*Path().glob("none"), *Path().glob("none.work/parts/*")]


@given(st.lists(st.text("aA./#:é\u0301e", min_size=1) | st.just("x" * 300), unique=True))
def test_names_are_distinct_and_harmless(paths):
    paths = [f"{path}.jpg" for path in paths]
    paths += [f"a-{sample_key(path)}.png" for path in paths]
    stems = own_stems(paths, map(sample_key, paths))
    assert len({stem.casefold().replace("e\u0301", "é") for stem in stems}) == len(paths)
    assert all(stem[0] != "." and not {*"/#:"} & {*stem} and len(stem.encode()) < 250 for stem in stems)


def test_only_names_that_clash_get_keys():
    paths = ["a/1.jpg", "b/1.PNG", "a/2.v1.jpeg", "clip.mp4#000012", "scan.001"]
    assert own_stems(paths, "vwxyz") == ["1-v", "1-w", "2.v1", "clip.mp4_000012", "scan.001"]


@given(arrays(np.uint8, (7, 9), elements=st.integers(0, 1), fill=st.nothing()).filter(np.any))
def test_one_ring_covers_exactly_the_pixels_of_any_mask(mask):
    runs = coco_mask.encode(np.asfortranarray(mask))["counts"].decode()
    ring = Shape([0, 0, 9, 7], 0, 0, [], [], runs, 9, 7).ring()
    assert np.array_equal(filled([ring.ravel().tolist()], 9, 7), mask)


def test_outlines_that_overlap_leave_no_hole():
    outlines = [SQUARE, [10, 10, 30, 10, 30, 30, 10, 30]]
    ring = Shape([4, 4, 30, 30], 0, 0, [], outlines, "", WIDTH, HEIGHT).ring()
    assert np.array_equal(filled([ring.ravel().tolist()]), filled(outlines))
