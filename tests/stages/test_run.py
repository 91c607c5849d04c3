"""What `prep run` adds to its stages: the report."""

from pathlib import Path

import pytest

import prep
from tests.helpers import put_pictures


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put_pictures(
        tmp_path / "src", [f"{split}/{i % 2}/p{i}_.jpg" for split in ("train", "test") for i in range(6)]
    )


def test_the_summary_names_the_report():
    done = prep.run("src", "out")
    assert "<html" in Path(done.report).read_text()
    assert any(done.report in line for line in done.lines())


def test_a_report_that_cannot_be_written_costs_only_a_warning(caplog):
    prep.resize("src", "out.work")
    Path("out.work/report.html").mkdir()
    done = prep.run("src", "out")
    assert done.report is None
    assert "browser" not in "".join(done.lines())
    assert "report was not written" in caplog.text
    assert prep.verify("out").problems == []


def test_a_split_that_stops_leaves_the_report_to_decide_by():
    with pytest.raises(prep.PrepError, match="would withhold"):
        prep.run("src", "out", group_pattern=r"(p\d+)_")
    assert Path("out.work/report.html").exists()
