"""Other projects' readers take the output as it is."""

import io
import json

import pytest
from PIL import Image

import prep
from tests.helpers import put, put_pictures, rows

NAMES = [f"{'ab'[i % 2]}/shot.{i}.v2.jpg" for i in range(40)]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The notes, and the captions, are missing at first: Hugging Face takes its types from five samples."""
    root = tmp_path_factory.mktemp("stock")
    put_pictures(root / "src", NAMES)
    put(root / "src/a/shot.0.v2.txt", "the only caption")
    lines = [f"{name},{name[0]},{'rare' if i == 7 else ''}\n" for i, name in enumerate(NAMES)]
    table = put(root / "labels.csv", "file,label,note\n" + "".join(lines))
    prep.run(root / "src", root / "out", labels=table, shard_size="40KB", workers=1)
    return root


def expected(root, split):
    return {
        path: "ab".index(row["label"])
        for path, row in rows(root / "out.work").items()
        if row["split"] == split
    }


def test_webdataset(root):
    import webdataset

    shards = sorted(map(str, (root / "out").glob("train-*.tar")))
    samples = list(webdataset.WebDataset(shards, shardshuffle=False).decode("pil"))
    assert len(shards) > 1
    assert {sample["json"]["path"]: sample["cls"] for sample in samples} == expected(root, "train")
    assert {sample["jpg"].size for sample in samples} == {(64, 48)}


def test_timm(root):
    from timm.data import create_dataset

    for split in ("train", "val"):
        dataset = create_dataset("wds/", str(root / "out"), split=split, batch_size=1)
        assert sorted(label for _, label in dataset) == sorted(expected(root, split).values())


def test_hugging_face(root, tmp_path):
    import datasets

    loaded = datasets.load_dataset("webdataset", data_dir=str(root / "out"), cache_dir=str(tmp_path))
    for theirs, ours in (("train", "train"), ("validation", "val"), ("test", "test")):
        assert {sample["json"]["path"]: sample["cls"] for sample in loaded[theirs]} == expected(root, ours)
        assert all(sample["jpg"].mode == "RGB" for sample in loaded[theirs])


def test_hugging_face_with_mostly_empty_label_lists(tmp_path):
    import datasets

    put_pictures(tmp_path / "src", [f"{i}.jpg" for i in range(30)])
    table = put(
        tmp_path / "t.csv",
        "file,x,y\n" + "".join(f"{i}.jpg,{int(i == 9)},{int(i == 9)}\n" for i in range(30)),
    )
    prep.resize(tmp_path / "src", tmp_path / "work", labels=table, label_col=["x", "y"], workers=1)
    prep.shard(tmp_path / "work", tmp_path / "out")
    loaded = datasets.load_dataset(
        "webdataset", data_dir=str(tmp_path / "out"), cache_dir=str(tmp_path / "cache")
    )
    assert sorted(sample["json"]["label"] for sample in loaded["train"]) == [[]] * 29 + [["x", "y"]]


def test_lmdb(root):
    import lmdb

    prep.shard(root / "out.work", root / "lmdb", format="lmdb")
    with lmdb.open(str(root / "lmdb/train-000000.lmdb"), subdir=False, readonly=True, lock=False) as env:
        values = dict(env.begin().cursor())
    keys = {name.split(b".")[0] for name in values}
    found = {json.loads(values[key + b".json"])["path"]: int(values[key + b".cls"]) for key in keys}
    assert found == expected(root, "train")
    assert {Image.open(io.BytesIO(values[key + b".jpg"])).size for key in keys} == {(64, 48)}
