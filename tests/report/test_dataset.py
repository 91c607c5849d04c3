"""`prep list` and `prep report` on a finished dataset, which is all that a colleague gets."""

import tarfile
from pathlib import Path

import fsspec
import pytest
from PIL import Image

import prep
from prep.format import read_manifest
from tests.helpers import digests, put, rows
from tests.report.support import page, put_all, stages

HELD = ("path", "status", "label", "group", "split", "fold", "key", "width", "height", "weight", "site")


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """With a field of every kind."""
    root = tmp_path_factory.mktemp("fields")
    files, lines = {}, ["file,tags,weight,site,caption,day"]
    for i in range(12):
        files |= {f"src/images/{i}.jpg": i, f"src/labels/{i}.txt": f"{i % 2} .5 .5 .25 .5\n" * (i % 3)}
        files |= {f"{folder}/{i}.png": Image.new("L", (128, 96), i % 2) for folder in ("masks", "depth")}
        lines.append(
            f"{i}.jpg,{('x|y', 'y', '')[i % 3]},{i or ''},{'ns'[i % 2] * (i > 1)},é {i},2024-01-0{i % 2 + 1}"
        )
    put_all(root, files | {"t.csv": "\n".join(lines), "src/images/twin.jpg": b""})
    options = {"labels": root / "t.csv", "label_col": "tags", "field": ["weight:number", "site:class"]}
    options |= {"masks": root / "masks", "pair": [f"depth={root}/depth"], "keep_cols": ["day"]}
    return stages(root / "src", root / "work", split={"folds": 2}, **options)


def held(listed):
    return [[row.get(name) for name in HELD] for row in listed.values() if row["status"] == "kept"]


@pytest.mark.parametrize(("format", "place"), [("wds", "memory://shown/data"), ("lmdb", "data")])
def test_it_is_listed_and_drawn_as_its_workspace_is(work, tmp_path, monkeypatch, format, place):
    monkeypatch.chdir(tmp_path)
    prep.shard(work, "data", format=format, workers=1)
    if place != "data":
        fsspec.filesystem("memory").put("data", "/shown/data", recursive=True)
    before = digests("data")
    assert held(rows(place)) == held(rows(work))
    assert len(held(rows(place))) == 12
    ours, theirs = page(place), page(work)
    for wanted in ("img", "rect"):
        shown = ([node.attributes for node in one["#classes"].all(wanted)] for one in (ours, theirs))
        assert next(shown) == next(shown) != []
    assert len(ours["#sheets"].all(".follower")) == 2 * len(ours["#sheets"].all("figure")) > 0
    assert "2024-01-01" in ours["#columns"].table
    monkeypatch.chdir("data")
    assert Path(prep.report(".").out).samefile(tmp_path / "data.report.html")
    assert digests(".") == before


def test_an_export_is_listed_and_other_folders_are_refused(work, tmp_path):
    stages(
        put_all(tmp_path / "src", {f"{'ab'[i % 2]}/{i}.jpg": i for i in range(6)}),
        tmp_path / "work",
        split={},
    )
    prep.shard(tmp_path / "work", tmp_path / "tree", format="folder", workers=1)
    assert held(rows(tmp_path / "tree")) == held(rows(tmp_path / "work"))
    with pytest.raises(prep.PrepError, match="folder export"):
        prep.report(tmp_path / "tree", out=tmp_path / "page.html")
    with pytest.raises(prep.PrepError, match="not a workspace or a dataset"):
        rows(tmp_path / "src")


def test_the_datasets_of_a_release_open(tmp_path):
    with tarfile.open(Path(__file__).parent.parent / "released/0.2.0.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    manifests = [path for path in tmp_path.rglob("manifest.json") if not read_manifest(path.parent).is_tree]
    assert {read_manifest(path.parent).container for path in manifests} == {"wds", "lmdb"}
    for path in manifests:
        samples = sum(split.samples for split in read_manifest(path.parent).splits.values())
        report = page(path.parent, out=tmp_path / "page.html")
        assert len(rows(path.parent)) == int(report[".lead"].text.split()[0]) == samples
        assert report["#sheets"].all("img")


def test_a_leak_that_was_kept_and_a_damaged_shard_are_shown(tmp_path, caplog):
    files = {f"train/a/p{i}_0.jpg": i for i in range(10)} | {"test/a/p0_1.jpg": 20, "test/a/p11_0.jpg": 21}
    options = {"group_pattern": r"(p\d+)_", "on_leak": "keep"}
    prep.shard(stages(put_all(tmp_path / "src", files), tmp_path / "work", split=options), tmp_path / "data")
    shard = tmp_path / "data/test-000000.tar"
    put(shard, shard.read_bytes().replace(b"JFIF", b"JFIX"))
    report = page(tmp_path / "data", out=tmp_path / "page.html")
    assert report["#leaks"].paths == ["test/a/p0_1.jpg", "train/a/p0_0.jpg"]
    assert ("thumbnails are missing" in report["footer"].text, shard.name in caplog.text) == (True, True)
