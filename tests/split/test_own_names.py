"""Splits with names of the user's own, and sets to predict on."""

import csv
import shutil
from collections import Counter

import pytest

import prep
from loaders import ShardDataset
from prep.errors import UsageError
from tests.helpers import put, put_pictures, rows, tar_samples

RATIOS = "train=6,val=2,holdout=2"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(source="src", out="out", **options):
    prep.run(source, out, workers=1, **options)
    return {path: row["split"] for path, row in rows(f"{out}.work").items() if row["status"] == "kept"}


@pytest.fixture
def competition(tmp_path):
    names = [*(f"train/{'ab'[i % 2]}/{i}.jpg" for i in range(20)), "test/0.jpg", "test/1.jpg"]
    return put_pictures(tmp_path / "src", names)


def test_a_split_of_ones_own_is_loaded_reported_audited_and_read_back(competition, tmp_path):
    placed = run(ratios=RATIOS)
    assert Counter(placed.values()) == {"train": 12, "val": 4, "holdout": 4, "test": 2}
    assert len(ShardDataset("out", "holdout")) == 4
    assert prep.verify("out").problems == []
    assert "holdout" in (tmp_path / "out.work/report.html").read_text()
    assert list(prep.audit("out", workers=1).held_out) == ["val", "holdout", "test"]
    assert run("out", "small", size=32) == placed


def test_it_keeps_its_samples_and_gives_way_to_test_alone(competition):
    before = run(ratios=RATIOS)
    one, other = [path for path, split in before.items() if split == "holdout"][:2]
    shutil.copy(competition / one, competition / "test/twin.jpg")
    shutil.copy(competition / other, (competition / other).with_name("twin.jpg"))
    del before[one]
    assert run() == before | {"test/twin.jpg": "test"}
    with pytest.raises(
        UsageError, match="--ratios train=60,val=20,holdout=20, and placed samples never move"
    ):
        run(ratios="train=6,val=2,final=2")
    assert "holdout" not in run(ratios="train=6,val=2,final=2", resplit=True).values()


def test_a_folder_export_replaces_its_folder_too(competition, tmp_path):
    run(ratios=RATIOS, format="folder")
    assert len(list(tmp_path.glob("out/holdout/*/*.jpg"))) == 4
    run(ratios="80/20", resplit=True)
    assert not (tmp_path / "out/holdout").exists()


def test_folds_leave_it_aside(competition):
    assert Counter(run(ratios="train=8,holdout=2", folds=2).values()) == {
        "train": 16,
        "holdout": 4,
        "test": 2,
    }


def test_a_table_keeps_it_as_it_grows(tmp_path):
    def split(count):
        put(tmp_path / "t.csv", "file,label\n" + "".join(f"{i}.jpg,{i % 2}\n" for i in range(count)))
        prep.split("t.csv", out="o.csv", ratios=RATIOS)
        return {row["file"]: row["split"] for row in csv.DictReader((tmp_path / "o.csv").open())}

    before, after = split(20), split(40)
    assert before.items() <= after.items()
    assert Counter(after.values()) == {"train": 24, "val": 8, "holdout": 8}


@pytest.mark.parametrize("by_stage", [False, True])
def test_a_set_to_predict_on_has_every_file_under_its_path(tmp_path, by_stage):
    names = ["train/a/1.jpg", "train/b/2.jpg", "val/a/3.jpg"]
    source = put_pictures(tmp_path / "src", names)
    names.append("train/a/twin.jpg")
    shutil.copy(source / names[0], source / names[-1])
    if by_stage:
        prep.resize("src", "out.work", workers=1)
        prep.dedupe("out.work", workers=1)
        prep.split("out.work", ratios="test=1")
        prep.shard("out.work", "out")
    else:
        run(ratios="test=1")
    assert sorted(path for _, path in ShardDataset("out", "test", fields=("image", "path"))) == sorted(names)
    assert not any(row["duplicate_of"] for row in rows("out.work").values())


def test_a_set_to_predict_on_names_what_it_lacks_and_refuses_to_drop(tmp_path, caplog):
    put(put_pictures(tmp_path / "src", ["1.jpg"]) / "cut.jpg", b"")
    with pytest.raises(UsageError, match="--drop none"):
        run(ratios="test=1", drop="exact")
    run(ratios="test=1")
    assert list(tar_samples("out", "test")) == ["1.jpg"]
    assert "lacks 1 input file: cut.jpg" in caplog.text
