"""A training job reads its own version through an update, and can be restarted on it."""

import re

import pytest

import prep
from loaders import EvalTransform, ShardDataset, ShardError
from prep.format import remote
from tests.helpers import put_pictures
from tests.loaders.support import INDEXED, loader, seen


@pytest.fixture
def publish(tmp_path):
    def add(out, first, count):
        put_pictures(tmp_path / "src", [f"{'ab'[i % 2]}/{i}.jpg" for i in range(first, first + count)], first)
        prep.resize(tmp_path / "src", tmp_path / "work", workers=1)
        return prep.shard(tmp_path / "work", out, shard_size="40KB", workers=1)

    return add


def opened(out, **options):
    return ShardDataset(out, "train", EvalTransform(16), fields=INDEXED, **options)


def test_workers_that_start_after_an_update_and_a_restarted_job_read_the_old_version(tmp_path, publish):
    out = tmp_path / "out"
    publish(out, 0, 24)
    truth, waiting, stopped = seen(loader(opened(out))), opened(out), loader(opened(out))
    next(passing := iter(stopped)), next(passing)
    state = stopped.state_dict()
    publish(out, 24, 12)
    assert seen(loader(waiting, num_workers=2, multiprocessing_context="fork")) == truth
    assert len(opened(out)) == 36

    with pytest.raises(ValueError, match="version='") as refusal:
        loader(opened(out)).load_state_dict(state)
    (version,) = re.findall(r"version='(\w+)'", str(refusal.value))
    restarted = loader(opened(out, version=version))
    restarted.load_state_dict(state)
    assert seen(restarted) == truth[state["offset"] :] != truth

    publish(out, 36, 12)
    with pytest.raises(ShardError, match="replaced while in use"):
        seen(loader(waiting))
    with pytest.raises(ShardError, match=f"no version {version}"):
        opened(out, version=version)


def test_in_object_storage_shared_shards_are_not_touched_and_reading_ahead_follows(
    s3, tmp_path, publish, monkeypatch, caplog
):
    monkeypatch.setattr(remote, "_PAUSES", ())
    out = f"{s3.bucket()}/data"
    publish(out, 0, 40)
    truth = seen(loader(opened(out), read="blocks"))
    waiting = [opened(out), opened(out, cache_dir=tmp_path / "cache")]
    s3.reset()
    summary = publish(out, 40, 1)
    touched = {one.path for one in s3.requests if one.method in ("PUT", "DELETE")}
    assert sum(bool(re.search(r"/data/train-\d+\.tar$", path)) for path in touched) == summary.written
    assert 0 < summary.written < summary.shards
    for dataset in waiting:
        s3.reset()
        assert seen(loader(dataset, read="blocks")) == truth
        assert len(s3.requests) < len(truth)
    assert "Cannot read ahead" not in caplog.text
