"""What release 0.1.0 stored must open in every later one.

Its archive holds a source, its workspace, a dataset in both containers, and `expected.json`: the rows of
`prep list`, and a loader state with the paths that follow it.
"""

import json
import tarfile
from pathlib import Path

import pytest

import prep
from loaders import EvalTransform, ShardDataset, ShardLoader
from tests.helpers import put_pictures, rows

HERE = Path(__file__).parent


def loader(out):
    dataset = ShardDataset(out, transform=EvalTransform(16), fields=("image", "path"))
    return ShardLoader(dataset, 3, num_workers=0, seed=7)


def paths(batches):
    return [path for _, batch in batches for path in batch]


@pytest.fixture
def expected(tmp_path, monkeypatch):
    with tarfile.open(HERE / "0.1.0.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads((tmp_path / "expected.json").read_text())


def test_datasets_and_loader_states_open(expected):
    train = sorted(path for path, row in expected["rows"].items() if row["split"] == "train")
    for out in ("wds", "lmdb"):
        assert prep.verify(out).problems == []
        assert sorted(paths(loader(out))) == train
    resumed = loader("wds")
    resumed.load_state_dict(expected["state"])
    assert paths(resumed) == expected["rest"]


def test_a_workspace_opens_and_grows_without_moving_a_sample(tmp_path, expected):
    before = {path: {**row, "source_path": path} for path, row in expected["rows"].items()}

    def listed():
        """Without the columns that were added since."""
        names = before["b/p0_1.jpg"]
        return {path: {name: row[name] for name in names} for path, row in rows("work").items()}

    assert listed() == before
    put_pictures(tmp_path / "src", ["0/p99_new.jpg"], 99)
    assert (
        prep.run("src", "wds", work="work", workers=1).resize.decoded <= 2
    )  # the new file, and perhaps the reject
    assert listed().items() > before.items()
    assert ShardDataset("wds").classes == ["a", "b", "0"]
