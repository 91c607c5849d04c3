"""`--format parquet`, read by Hugging Face `datasets`."""

import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import prep
from prep.format import SplitReader
from prep.stages.shard import copy
from tests.helpers import digests, put, put_pictures, rows, tar_samples, texture
from tests.targets.support import saved

NAMES = [f"{'ab'[i % 2]}/{i}.jpg" for i in range(24)]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put_pictures(tmp_path / "src", NAMES)


def load(**options):
    import datasets

    return datasets.load_dataset("./out", cache_dir="cache", **options)


def test_hugging_face_finds_every_split_with_its_images_classes_masks_and_columns(tmp_path):
    import datasets

    for number, name in enumerate(NAMES):
        put(tmp_path / "masks" / name.replace(".jpg", ".png"), Image.new("L", (64, 48), number))
    put(tmp_path / "src/a/0.txt", "naïve")
    lines = (f"{name},{name[0]},{'rare' * (name == 'b/7.jpg')},m{name}\n" for name in NAMES)
    table = put(tmp_path / "t.csv", "file,label,note,mask\n" + "".join(lines))
    options = {"labels": table, "masks": "masks", "keep_cols": "all", "workers": 1}
    prep.run("src", "out", format="parquet", ratios="train=3,val=1,test_b=1", shard_size="30KB", **options)
    prep.shard("out.work", "wds")
    loaded, tars, listed = load(), tar_samples("wds"), rows("out.work")
    assert list(loaded) == ["train", "validation", "test_b"]
    assert loaded["train"].features["label"] == datasets.ClassLabel(names=["a", "b"])
    samples = {sample["path"]: (split, sample) for split in loaded for sample in loaded[split]}
    assert samples.keys() == set(NAMES)
    for path, (split, sample) in samples.items():
        assert split.replace("validation", "val") == listed[path]["split"]
        assert np.array_equal(sample["image"], Image.open(io.BytesIO(tars[path]["jpg"])))
        assert np.unique(sample["mask"]).tolist() == [NAMES.index(path)]
        assert ("ab"[sample["label"]], sample["source_mask"]) == (path[0], f"m{path}")
        assert (sample["text"], sample["note"]) == (
            "naïve" * (path == "a/0.jpg"),
            "rare" * (path == "b/7.jpg"),
        )


def test_hugging_face_tells_an_image_with_no_class_from_an_unlabelled_one(tmp_path):
    table = put(
        tmp_path / "t.csv",
        "file,x,y\n" + "".join(f"{n},{int(n < 'b')},0\n" for n in NAMES[1:]) + "c.jpg,1,1\n",
    )
    put_pictures(tmp_path / "src", ["c.jpg"], 50)
    put_pictures(tmp_path / "predict", ["d.jpg"], 60)
    prep.run("src", "out", format="parquet", labels=table, label_col=["x", "y"], test="predict", workers=1)
    loaded = load(streaming=True)
    found = {sample["path"]: sample["label"] for split in loaded.values() for sample in split}
    assert loaded["train"].features["label"].feature.names == ["x", "y"]
    assert [found[path] for path in ("a/2.jpg", "b/1.jpg", "c.jpg", "test/d.jpg")] == [[0], [], [0, 1], None]


def test_hugging_face_reads_numbers_further_classes_and_pairs(tmp_path):
    lines = (
        f"{name},{n / 4},{'' if n == 3 else n},{'xy'[n % 2] * (n != 3)}\n" for n, name in enumerate(NAMES)
    )
    table = put(tmp_path / "t.csv", "file,angle,age,site\n" + "".join(lines))
    for number, name in enumerate(NAMES):
        put(tmp_path / "hr" / name, texture(number, 128, 96))
        put(tmp_path / "depth" / name.replace(".jpg", ".npy"), saved(np.full((48, 64), number + 0.5, "f4")))
    options = {"field": ["age:number", "site:class"], "pair": ["hr=hr", "depth=depth"], "workers": 1}
    prep.resize("src", "work", labels=table, label_col="angle", **options)
    prep.shard("work", "out", format="parquet")
    loaded = load(split="train")
    sites = dict(enumerate(loaded.features["site"].names))
    for sample in map({one["path"]: one for one in loaded}.__getitem__, NAMES):
        n = NAMES.index(sample["path"])
        assert (sample["label"], sample["hr"].size) == (n / 4, (128, 96))
        assert (sample["age"], sites.get(sample["site"])) == ((None, None) if n == 3 else (n, "xy"[n % 2]))
        assert np.unique(np.load(io.BytesIO(sample["depth"]["bytes"]))).tolist() == [n + 0.5]


def test_the_index_finds_each_member_in_any_page_and_row_group(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (8, 400, 400, 3), np.uint8)  # PNGs of one length
    for number, pixels in enumerate(noise):
        put(tmp_path / f"src/a/noise{number}.png", Image.fromarray(pixels))
    put(tmp_path / "src/a/0.txt", "a caption")
    monkeypatch.setattr(copy, "_BATCH_BYTES", 2_500_000)
    prep.resize("src", "work", encode="png", size=0, workers=1)
    for format in ("wds", "parquet"):
        prep.shard("work", format, format=format, shard_size="1GB")
    reader = SplitReader("parquet", "train")
    assert [[reader.read(at, name) for name in ("image", "meta", "text")] for at in range(len(reader))] == [
        [sample["png"], sample["json"], sample["txt"]] for sample in tar_samples("wds").values()
    ]


def test_it_is_a_source_with_or_without_its_manifest(tmp_path):
    prep.run("src", "out", format="parquet", ratios="train=2,val=1", workers=1)
    first = {path: (row["label"], row["split"]) for path, row in rows("out.work").items()}
    prep.run("out", "again", workers=1)
    assert {path: (row["label"], row["split"]) for path, row in rows("again.work").items()} == first
    prep.run("out/data", "bare", workers=1)
    assert sorted((row["label"], row["split"]) for row in rows("bare.work").values()) == sorted(
        first.values()
    )


def test_an_update_leaves_no_old_shard_and_verify_names_a_stray_one(tmp_path):
    prep.resize("src", "work", workers=1)
    prep.shard("work", "fresh", format="parquet")
    prep.shard("work", "out", format="parquet", shard_size="30KB")
    old = shutil.copy(next(tmp_path.glob("out/data/train-00001-*")), tmp_path)
    put(tmp_path / "out/data/.train-00000-of-00009.parquet.0123456789ab.tmp", "of a killed run")
    prep.shard("work", "out", shard_size="none")
    assert digests("out") == digests("fresh")
    assert json.loads((tmp_path / "out/manifest.json").read_text())["version"] == 2
    shutil.copy(old, "out/data")
    assert ["train-00001-of" in problem for problem in prep.verify("out").problems] == [True]
