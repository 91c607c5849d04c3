"""What a release stored must open in every later one.

Each archive holds a source, its workspace, a dataset in both containers, and `expected.json`: the rows of
`prep list`, and a loader state with the paths that follow it. Never rewrite one. When a format changes, add
another with `python -m tests.released.test_released NAME`.
"""

import json
import sys
import tarfile
import tempfile
from itertools import islice
from pathlib import Path

import pytest

import prep
from loaders import EvalTransform, ShardDataset, ShardLoader
from tests.helpers import put, put_pictures, rows

HERE = Path(__file__).parent
GROUPS = r"(p\d+)_"


def loader(out):
    dataset = ShardDataset(out, transform=EvalTransform(16), fields=("image", "path"))
    return ShardLoader(dataset, 3, num_workers=0, seed=7)


def paths(batches):
    return [path for _, batch in batches for path in batch]


@pytest.fixture(params=sorted(HERE.glob("*.tar.xz")), ids=lambda archive: archive.name)
def expected(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as tar:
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
    assert rows("work") == expected["rows"]
    put_pictures(tmp_path / "src", ["0/p99_new.jpg"], 99)
    assert prep.run("src", "wds", work="work").resize.decoded <= 2  # the new file, and perhaps the reject
    assert rows("work").items() > expected["rows"].items()
    assert ShardDataset("wds").classes == ["a", "b", "0"]


def store(name):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        put_pictures(root / "src", [f"{'ab'[i % 2]}/p{i // 2}_{i}.jpg" for i in range(12)])
        put(root / "src/a/p0_twin.jpg", (root / "src/a/p0_0.jpg").read_bytes())
        put(root / "src/a/p0_0.txt", "a caption")
        put(root / "src/b/p0_empty.jpg", b"")
        prep.run(root / "src", root / "wds", work=root / "work", group_pattern=GROUPS)
        prep.shard(root / "work", root / "lmdb", format="lmdb")
        history = root / "work/history.json"
        history.write_text(json.dumps({**json.loads(history.read_text()), "sources": []}))
        stopped = loader(root / "wds")
        whole = paths(loader(root / "wds"))
        done = paths(islice(stopped, 1))
        expected = {"rows": rows(root / "work"), "state": stopped.state_dict(), "rest": whole[len(done) :]}
        put(root / "expected.json", json.dumps(expected))
        with tarfile.open(HERE / f"{name}.tar.xz", "x:xz") as tar:
            tar.add(root, ".", filter=lambda member: None if "/cache" in member.name else member)


if __name__ == "__main__":
    store(sys.argv[1])
