"""When the page is written, where, and what it does with a workspace that is not in order."""

import shutil
import tarfile
from pathlib import Path

import pytest

import prep
from prep.workspace import Workspace
from tests.helpers import digests, put
from tests.report.support import page, put_all, stages

FILES = {f"{'ab'[i % 2]}/{i}.jpg": i for i in range(10)} | {"a/twin.jpg": 0}


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return put_all(tmp_path / "src", FILES)


def test_it_follows_the_stages_and_never_shows_a_stale_verdict(source):
    def shown():
        report = page("work")
        counts = {name: cells[0] for name, cells in report["#totals"].table.items()}
        states = [stage.attributes["class"] for stage in report[".stages"].all("li")]
        return states, counts["duplicate"], "train" in counts, len(report.all(".notice"))

    prep.resize("src", "work", workers=1)
    assert shown() == (["done", "missing", "missing"], "0", False, 0)
    prep.split("work", no_dedupe=True)
    assert shown() == (["done", "missing", "done"], "0", True, 0)
    prep.dedupe("work", workers=1)
    assert shown() == (["done", "done", "stale"], "1", False, 1)
    prep.split("work")
    assert shown() == (["done", "done", "done"], "1", True, 0)
    Workspace.open("work").begin("dedupe")
    assert shown() == (["done", "unfinished", "stale"], "0", False, 2)
    prep.dedupe("work", workers=1)
    prep.resize(put_all(source, {"a/new.jpg": 50}), "work", workers=1)
    assert shown() == (["done", "stale", "stale"], "0", False, 2)
    Workspace.open("work").begin("resize")
    report = page("work")
    assert ("resize stage is unfinished" in report.text, report.all("table")) == (True, [])


def test_a_workspace_gives_the_same_bytes_anywhere_and_without_its_source(tmp_path, monkeypatch):
    first = Path(prep.report(stages("src", "work", split={})).out).read_bytes()
    shutil.rmtree("src")
    before = digests(shutil.move("work", "moved"))
    monkeypatch.setattr("prep.spill.PIECE", 2)  # and as a long table
    monkeypatch.setattr("prep.workspace.files.BATCH_ROWS", 4)
    summary = prep.report("moved", out="new/page.html")
    assert Path("new/page.html").read_bytes() == first
    assert (summary.images, summary.bytes) == (11, len(first))
    assert digests("moved") == before
    assert str(tmp_path).encode() not in first


def test_a_released_workspace_opens():
    with tarfile.open(Path(__file__).parent.parent / "released/0.1.0.tar.xz") as tar:
        tar.extractall("old", filter="data")
    report = page("old/work")
    assert report["#totals"].table["All inputs"][0] == "14"
    assert (len(report["#clusters"].all("img")), report["#rejects"].paths) == (2, ["b/p0_empty.jpg"])


def test_nothing_but_a_report_is_overwritten(tmp_path):
    stages("src", "work")
    put(tmp_path / "thesis.html", "years of work")
    (tmp_path / "folder.html").mkdir()
    (tmp_path / "door").symlink_to("src")
    (tmp_path / "link.html").symlink_to("work/resize.json")
    before = digests(tmp_path)
    refusals = {
        "inside the source": ["src/page.html", "door/new/page.html"],
        "local .html file": [next(tmp_path.glob("work/tables/*")), "work/split.json", "memory://a/page.html"],
        "is not a report": ["thesis.html", "folder.html", "link.html"],
    }
    for words, names in refusals.items():
        for name in names:
            with pytest.raises(prep.PrepError, match=words):
                prep.report("work", out=name)
    assert digests(tmp_path) == before


def test_a_damaged_part_costs_only_thumbnails_and_is_named(tmp_path, caplog):
    stages("src", "work")
    (part,) = tmp_path.glob("work/parts/*.tar")
    part.write_bytes(bytes(part.stat().st_size))
    report = page("work")
    assert (len(report["#clusters"].all("figure")), report.all("img")) == (2, [])
    assert "thumbnails are missing" in report["footer"].text
    assert caplog.text.count(part.name) == 1


def test_run_writes_the_page_but_does_not_depend_on_it(tmp_path, source, monkeypatch, caplog):
    assert Path(prep.run("src", "out", work="work", workers=1).report).samefile("work/report.html")

    def fail(*_):
        raise MemoryError

    monkeypatch.setattr("prep.commands.report.stage.render", fail)
    assert prep.run(put_all(source, {"a/new.jpg": 50}), "out", work="work", workers=1).report is None
    assert (prep.verify("out").samples, "report was not written" in caplog.text) == (11, True)
    assert not Path("work/report.html").exists()  # it described the earlier run

    put(tmp_path / "work/report.html", "my own notes")
    prep.run("src", "out", work="work", workers=1)
    assert Path("work/report.html").read_text() == "my own notes"


def test_a_place_that_cannot_be_written_is_named_with_the_way_out(tmp_path, source):
    prep.resize(source, tmp_path / "work", workers=1)
    with pytest.raises(prep.PrepError, match=r"lock/page\.html \(a file is in the way\).*--out"):
        prep.report(tmp_path / "work", out=tmp_path / "work/lock/page.html")
