"""A dataset that `prep` wrote, as the source of another."""

import json
import shutil

import pytest
from PIL import Image

import prep
from prep.format import SplitReader, read_manifest
from tests.helpers import put, put_pictures

NAMES = [f"p{i // 2}_{i}.png" for i in range(12)]


def make(tmp_path, labels, **options):
    src = put_pictures(tmp_path / "src", [f"images/{name}" for name in NAMES])
    for i, name in enumerate(NAMES):
        put(src / f"masks/{name}", Image.new("L", (64, 48), i))
    rows = [
        f"{name},{labels[i % len(labels)]},{f'text {i}' if i % 3 else ''}" for i, name in enumerate(NAMES)
    ]
    table = put(tmp_path / "t.csv", "\n".join(["file,label,caption", *rows]))
    options |= {"labels": table, "group_pattern": r"(p\d+)_", "ratios": "4/1/1", "workers": 1}
    prep.run(src, tmp_path / "first", **options)
    return tmp_path / "first"


def content(out):
    manifest, samples = read_manifest(out), {}
    for split in manifest.splits:
        reader = SplitReader(out, split)
        for i, record in enumerate(reader.index):
            meta = json.loads(reader.read(i, "meta"))
            label = record["label_count" if manifest.schema.label.is_list else "label"]
            members = (reader.read(i, member) for member in ("text", "mask"))
            samples[meta["path"]] = (split, reader.key(i), meta["label"], label, *members)
    return manifest.schema.label.classes, samples


@pytest.mark.parametrize(
    ("container", "labels"),
    [("wds", ["b", "a", ""]), ("lmdb", ["a|b", "[]", "", "b"]), ("tfrecord", list(map(str, range(11))))],
)
def test_samples_keep_all_that_they_had(tmp_path, listed, container, labels):
    first = make(tmp_path, labels, format=container)
    prep.run(first, tmp_path / "second", workers=1, keep_cols="group")
    assert content(tmp_path / "second") == content(first)
    assert not prep.audit(first, group_by="group", workers=1).leaking


def test_shards_without_their_manifest_keep_paths_classes_and_splits(tmp_path, listed):
    first = make(tmp_path, ["b", "a"])
    expected = {path: (split, label) for path, (split, _, label, *_) in content(first)[1].items()}
    (first / "manifest.json").unlink()
    rows = listed(shutil.make_archive(tmp_path / "packed", "tar", tmp_path, "first"))
    assert {path: (row["split"], row["label"]) for path, row in rows.items()} == expected


def test_a_damaged_dataset_is_no_source(tmp_path, listed):
    first = make(tmp_path, ["b", "a"])
    with open(first / "train-000000.tar", "r+b") as shard:
        shard.seek(1000)
        shard.write(b"damage")
    with pytest.raises(prep.PrepError, match=r"train-000000\.tar does not match its checksum"):
        listed(first)
    (first / "val-000000.tar").unlink()
    with pytest.raises(prep.PrepError, match=r"val-000000\.tar is missing"):
        listed(first)
