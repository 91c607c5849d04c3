"""A workspace keeps its reading of the source, so one that 0.2.0 made runs on as it did."""

import json
import tarfile
from pathlib import Path

import pytest

import prep
from tests.helpers import rows, tar_samples
from tests.released.store_readings import ADDED, OPTIONS, picture


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    def unpacked(case):
        with tarfile.open(Path(__file__).with_name("0.2.0-readings.tar.xz")) as tar:
            tar.extractall(tmp_path, filter="data")
        monkeypatch.chdir(tmp_path / case)
        return lambda **more: prep.run("src", "out", work="work", workers=1, **OPTIONS[case], **more)

    return unpacked


def verdicts(listed):
    return {path: (row["status"], row["label"], row["split"]) for path, row in listed.items()}


@pytest.mark.parametrize("case", OPTIONS)
def test_it_asks_nothing_and_changes_nothing_even_as_it_grows(unpack, case):
    run = unpack(case)
    before, samples = verdicts(json.loads(Path("rows.json").read_text())), tar_samples("out")
    assert run().resize.decoded == 0
    assert (verdicts(rows("work")), tar_samples("out")) == (before, samples)
    if case in ADDED:
        picture(ADDED[case])
        assert run().resize.decoded == 1
        after = verdicts(rows("work"))
        assert after.pop(ADDED[case])[1] in {label for _, label, _ in before.values()}
        assert after == before


def test_it_says_what_a_new_workspace_would_ask_and_still_asks_about_what_is_new(unpack, caplog):
    run = unpack("deep")
    run()
    assert "two or more folders deep" in caplog.text
    assert "--group-pattern" in caplog.text
    picture("test/a/1.jpg")
    with pytest.raises(prep.PrepError, match="test looks held out"):
        run()


def test_a_layout_replaces_its_reading(unpack):
    run = unpack("deep")
    summary = run(layout="{label}/{patient}/*", group_by="patient", resplit=True)
    assert (summary.resize.decoded, sum(part.groups for part in summary.split.splits.values())) == (0, 3)
