"""Each TOML recipe, on the layout that its comment describes, gives what the comment promises."""

import io
import json
import re
import subprocess
from collections import Counter, defaultdict

import numpy as np
import pytest
from PIL import Image, ImageOps

import prep
from loaders import ShardDataset
from tests.helpers import command, encoded, put, put_pictures, rows, tar_of, tar_samples, texture
from tests.objects.support import coco
from tests.recipes.support import recipe


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(config, source="src", **options):
    prep.run(source, "out", config=config, workers=1, **options)
    return rows("out.work")


def places(listed, id_of, field="split"):
    """The splits in which each id has a kept image."""
    found = defaultdict(set)
    for path, row in listed.items():
        if row["status"] == "kept":
            found[id_of(path)].add(row[field])
    return found


def opened(content):
    return Image.open(io.BytesIO(content))


def test_class_folders_become_three_splits_without_their_copies(tmp_path):
    put_pictures(tmp_path / "src", [f"{name}/{i}.jpg" for name in ("dog/indoor", "cat") for i in range(19)])
    put(tmp_path / "src/cat/large.png", texture(100, 400, 300))
    put(tmp_path / "src/cat/small.jpg", texture(100, 400, 300).resize((200, 150)))
    put(tmp_path / "src/dog/last.jpg", texture(101))
    done = command("run", "src", "out", "--config", recipe("class-folders.toml"), "--workers", 1)
    assert done.returncode == 0, done.stderr
    listed = rows("out.work")
    assert listed.pop("cat/small.jpg")["duplicate_of"] == "cat/large.png"
    assert listed["cat/large.png"]["height"] == 256
    assert Counter(row["split"] for row in listed.values()) == {"train": 32, "val": 4, "test": 4}
    assert ShardDataset("out").classes == ["cat", "dog"]


WORDNET_IDS = ["n01440764", "n02105855", "n15075141"]


def run_imagenet(folder, odd):
    """Three classes of four images, with the `odd` ones added to the classes in turn, and six val images."""
    classes = {
        name: {f"{name}_{i}.JPEG": encoded(texture(10 * number + i, 96, 72)) for i in range(4)}
        for number, name in enumerate(WORDNET_IDS)
    }
    for i, (name, content) in enumerate(odd.items()):
        classes[WORDNET_IDS[i % 3]][name] = content
    put(folder / "train.tar", tar_of({f"{name}.tar": tar_of(classes[name]) for name in WORDNET_IDS[::-1]}))
    val = {f"ILSVRC2012_val_{i:08}": encoded(texture(50 + i % 5, 96, 72)) for i in range(6)}
    put(folder / "val.tar", tar_of({f"{name}.JPEG": content for name, content in val.items()}))
    table = [f"{name},{WORDNET_IDS[-1 - i % 3]} {i} 17 60 40 " for i, name in enumerate(val)]
    put(folder / "LOC_val_solution.csv", "\n".join(["ImageId,PredictionString", *table]))
    (cut,) = re.findall(r"^# +(cut .*)", recipe("imagenet.toml").read_text(), re.MULTILINE)
    subprocess.run(cut, shell=True, check=True, cwd=folder)
    return run(recipe("imagenet.toml"), "train.tar", val="val.tar", labels="val_labels.csv")


def test_imagenet_keeps_every_image_in_its_split_with_imagefolders_ids(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    odd = {
        "png.JPEG": encoded(texture(60).convert("RGBA"), "PNG"),
        "cmyk.JPEG": encoded(texture(61).convert("CMYK")),
        "grey.JPEG": encoded(texture(62).convert("L")),
        "same_class.JPEG": encoded(texture(0, 96, 72)),
        "other_class.JPEG": encoded(texture(0, 96, 72)),
        "in_val.JPEG": encoded(texture(51, 96, 72)),
        "mirror_of_val.JPEG": encoded(ImageOps.mirror(texture(52, 96, 72))),
        "tiny.JPEG": encoded(texture(63, 20, 17)),
        "turned.JPEG": encoded(texture(64, 400, 300), exif=turned),
    }
    listed = run_imagenet(tmp_path, odd)
    counts = Counter((row["status"], row["split"]) for row in listed.values())
    assert counts == {("kept", "train"): 12 + len(odd), ("kept", "val"): 6}
    train, val = (ShardDataset("out", split, fields=("path", "label")) for split in ("train", "val"))
    assert train.classes == WORDNET_IDS
    assert all(path.startswith(WORDNET_IDS[label]) for path, label in train)
    assert [label for _, label in sorted(val)] == [2, 1, 0, 2, 1, 0]
    stored = {path.split("/")[1]: opened(sample["jpg"]) for path, sample in tar_samples("out").items()}
    assert {(image.format, image.mode) for image in stored.values()} == {("JPEG", "RGB")}
    assert stored["turned.JPEG"].size == (341, 256)
    for name, seed in (("png.JPEG", 60), ("cmyk.JPEG", 61)):
        assert np.abs(np.asarray(stored[name], int) - np.asarray(texture(seed))).mean() < 16
    assert "joins two splits" in listed["n15075141/in_val.JPEG"]["reason"]


def test_imagenet_stops_rather_than_lose_one_image(tmp_path):
    with pytest.raises(prep.PrepError, match="max-rejects"):
        run_imagenet(tmp_path, {"broken.JPEG": b"no picture"})
    assert not (tmp_path / "out/manifest.json").exists()


def test_medical_folds_keep_patients_whole_and_their_ids_out_of_the_shards(tmp_path):
    table = ["image,patient_id,target"]
    for i in range(60):
        twelve_bits = np.asarray(texture(i).convert("L"), np.uint16) * 16
        put(tmp_path / f"src/a{i}.png", Image.fromarray(twelve_bits))
        table.append(f"a{i},patient{i // 3},{('benign', 'malignant')[i // 3 % 2]}")
    put(tmp_path / "train.csv", "\n".join(table))
    listed = run(recipe("medical.toml"), labels="train.csv")
    folds = places(listed, lambda path: int(path[1:-4]) // 3, "fold")
    assert [len(found) for found in folds.values()] == [1] * 20
    assert set.union(*folds.values()) == {None, 0, 1, 2, 3, 4}
    samples = tar_samples("out").values()
    assert not any(b"patient" in sample["json"] for sample in samples)
    brightest = [opened(sample["png"]).convert("L").getextrema()[1] for sample in samples]
    assert 128 < min(brightest) < max(brightest)
    assert sum(len(ShardDataset("out", split, fold=2)) for split in ("train", "val")) == 54


@pytest.mark.parametrize("layout", ["sidecars", "coco"])
def test_captions_stay_with_their_images_and_icons_and_reposts_go(tmp_path, layout):
    pictures = {f"{i:02}.jpg": texture(i, 96, 72) for i in range(12)}
    pictures |= {"icon.jpg": texture(20, 32, 32), "repost.jpg": pictures["00.jpg"]}
    captions = {name: [f"Café {name}", "seen, again"] for name in pictures}
    for name, picture in pictures.items():
        put(tmp_path / "src" / name, picture)
    if layout == "sidecars":
        for name, lines in captions.items():
            put((tmp_path / "src" / name).with_suffix(".txt"), "\n".join(lines))
        listed = run(recipe("captions.toml"))
    else:
        images = [{"id": i, "file_name": name} for i, name in enumerate(captions)]
        notes = [
            {"image_id": i, "caption": line} for i, name in enumerate(captions) for line in captions[name]
        ]
        put(tmp_path / "captions.json", json.dumps({"images": images, "annotations": notes}))
        listed = run(recipe("captions.toml"), labels="captions.json")
    assert [listed[name]["status"] for name in ("icon.jpg", "repost.jpg")] == ["filtered", "duplicate"]
    splits = [ShardDataset("out", split, fields=("path", "text")) for split in ("train", "val", "test")]
    pairs = {path: text.splitlines() for split in splits for path, text in split}
    captions["00.jpg"].append("Café repost.jpg")
    assert pairs == {name: captions[name] for name in list(captions)[:12]}


@pytest.mark.parametrize("name", ["{}_f{:05}", "{}/{:05}", "{}/frame_{}", "{}-{}"])
def test_videos_stay_whole_and_masks_keep_their_ids(tmp_path, name):
    videos = {name.format(f"street_{video}", frame): video for video in range(7) for frame in range(3)}
    ids = np.random.default_rng(0).choice(np.uint8([0, 7, 255]), (6, 8))
    for seed, stem in enumerate(videos):
        size = (800, 600) if seed == 0 else (64, 48)
        put(tmp_path / f"src/images/{stem}.jpg", texture(seed, *size))
        put(tmp_path / f"src/masks/{stem}.png", Image.fromarray(ids).resize(size, Image.Resampling.NEAREST))
    listed = run(recipe("video-segmentation.toml"))
    splits = places(listed, lambda path: videos[path.removeprefix("images/").removesuffix(".jpg")])
    assert sorted(map(sorted, splits.values())) == [["test"], *[["train"]] * 5, ["val"]]
    assert len({row["group"] for row in listed.values()}) == 7
    samples = tar_samples("out")
    assert opened(samples[f"images/{next(iter(videos))}.jpg"]["jpg"]).height == 512
    for sample in samples.values():
        mask = opened(sample["mask.png"])
        assert mask.size == opened(sample["jpg"]).size
        assert np.unique(mask).tolist() == [0, 7, 255]


def test_cityscapes_gets_its_label_ids_and_no_classes(tmp_path):
    stems = ["train/ulm/ulm_0_19", "train/bonn/bonn_0_19", "val/lindau/lindau_0_19"]
    put_pictures(tmp_path / "src", [f"leftImg8bit/{stem}_leftImg8bit.png" for stem in stems])
    for number, stem in enumerate(stems):
        for kind, value in (("labelIds", number), ("color", 99)):
            put(tmp_path / f"src/gtFine/{stem}_gtFine_{kind}.png", Image.new("L", (64, 48), value))
    listed, samples = run(recipe("cityscapes.toml")), tar_samples("out")
    paths = [f"leftImg8bit/{stem}_leftImg8bit.png" for stem in stems]
    assert sorted(samples) == sorted(paths)
    assert [opened(samples[path]["mask.png"]).getpixel((0, 0)) for path in paths] == [0, 1, 2]
    assert [(listed[path]["split"], listed[path]["label"]) for path in paths[1:]] == [
        ("train", None),
        ("val", None),
    ]


def test_a_competition_gets_a_labelled_holdout_beside_its_test(tmp_path):
    names = [f"train/{label}.{i}.jpg" for label in ("cat", "dog") for i in range(10)]
    put_pictures(tmp_path / "src", [*names, "test1/1.jpg"])
    found = Counter((row["split"], row["label"]) for row in run(recipe("competition.toml")).values())
    assert (found["train", "cat"], found["holdout", "dog"], found["test", None]) == (8, 1, 1)


def test_tags_become_classes_and_the_flag_a_split(tmp_path):
    put_pictures(tmp_path / "src", ["train_0.jpg", "train_1.jpg"])
    put(tmp_path / "t.csv", "image_name,tags,is_valid\ntrain_0,haze primary,False\ntrain_1,primary,True\n")
    listed = run(recipe("tags.toml"), labels="t.csv").values()
    assert [(row["split"], row["label"]) for row in listed] == [
        ("train", ["haze", "primary"]),
        ("val", ["primary"]),
    ]


def put_export(root, stems, first_seed=0):
    """A Roboflow export of `split/name` stems. Gives each image's boxes by its path."""
    boxes = {}
    for seed, stem in enumerate(stems, first_seed):
        split, name = stem.split("/")
        path = f"{split}/images/{name}_jpg.rf.{seed:032x}.jpg"
        boxes[path] = f"{seed % 2} 0.5 0.5 0.{seed + 100} 0.25"
        put(root / path, texture(seed))
        put(root / f"{split}/labels/{name}_jpg.rf.{seed:032x}.txt", boxes[path])
    put(root / "data.yaml", "names: [cone, cube]")
    return boxes


def test_a_yolo_export_loses_only_the_train_images_that_leak(tmp_path):
    clean = [f"train/lane_{video}_mp4-{frame}" for video in range(4) for frame in range(3)]
    leaks = ["train/yard_MOV-1", "train/IMG_7"]
    boxes = put_export(tmp_path / "src", [*leaks, *clean, "valid/yard_MOV-90", "test/IMG_7", "test/IMG_8"])
    listed = run(recipe("yolo.toml"))
    assert {path for path in boxes if listed[path]["status"] == "leak"} == set(list(boxes)[:2])
    for path in list(boxes)[2:]:
        (text,) = (tmp_path / "out").rglob(path.split("/")[2].replace(".jpg", ".txt"))
        assert listed[path]["split"] in text.parts
        written, given = (list(map(float, line.split())) for line in (text.read_text(), boxes[path]))
        assert written == pytest.approx(given, abs=1e-3)


def test_coco_keeps_its_splits_and_its_pixels(tmp_path):
    for seed, split in enumerate(("train2017", "val2017")):
        put(tmp_path / f"src/{split}/{seed}.jpg", texture(seed, 640, 480))
        images = [{"file_name": f"{seed}.jpg", "width": 640, "height": 480}]
        put(tmp_path / f"src/annotations/instances_{split}.json", coco(images, [{"bbox": [1, 2, 3, 4]}]))
    assert [row["split"] for row in run(recipe("coco.toml")).values()] == ["train", "val"]
    members = [json.loads(sample["objects.json"]) for sample in tar_samples("out").values()]
    assert [own["boxes"] for own in members] == [[[1, 2, 4, 6]]] * 2


def test_a_yolo_export_that_leaks_throughout_is_dealt_afresh_once(tmp_path):
    frames = list(enumerate(("train", "train", "valid", "test")))
    put_export(tmp_path / "src", [f"{split}/v{video}_mp4-{i}" for video in range(5) for i, split in frames])
    with pytest.raises(prep.PrepError, match="--resplit"):
        run(recipe("yolo.toml"))
    listed = run(recipe("yolo.toml"), resplit=True)
    assert {row["status"] for row in listed.values()} == {"kept"}
    splits = places(listed, lambda path: path.split("/")[2][:2])
    assert sorted(map(sorted, splits.values())) == [["test"], *[["train"]] * 3, ["val"]]
    put_export(tmp_path / "src", [f"{split}/new_mp4-{i}" for i, split in frames], first_seed=50)
    grown = run(recipe("yolo.toml"))
    assert {row["status"] for row in grown.values()} == {"kept"}
    assert all(grown[path]["split"] == row["split"] for path, row in listed.items())
