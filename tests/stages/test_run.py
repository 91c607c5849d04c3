"""What `prep run` adds to its stages: the report."""

from pathlib import Path

import pytest

import prep
from prep.commands.run import RunSummary
from tests.helpers import put_pictures


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put_pictures(
        tmp_path / "src", [f"{split}/{i % 2}/p{i}_.jpg" for split in ("train", "test") for i in range(6)]
    )


def test_the_summary_names_the_report_and_can_be_made_without_one():
    done = prep.run("src", "out")
    assert "<html" in Path(done.report).read_text()
    assert any(done.report in line for line in done.lines())
    bare = RunSummary(done.work, done.resize, done.dedupe, done.split, done.shard)
    assert len(list(bare.lines())) == len(list(done.lines())) - 1


def test_a_report_that_cannot_be_written_costs_only_a_warning(caplog):
    prep.resize("src", "out.work")
    Path("out.work/report.html").mkdir()
    assert prep.run("src", "out").report is None
    assert "report was not written" in caplog.text
    assert prep.verify("out").problems == []


def test_a_split_that_stops_leaves_the_report_to_decide_by():
    with pytest.raises(prep.PrepError, match="would withhold"):
        prep.run("src", "out", group_pattern=r"(p\d+)_")
    assert Path("out.work/report.html").exists()
