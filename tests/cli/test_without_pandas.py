"""The command keeps Arrow from loading pandas, which must not change what it reads."""

import json

import pyarrow as pa
import pyarrow.parquet as pq

from tests.helpers import command, put_pictures, tar_samples


def test_parquet_times_keep_their_nanoseconds(tmp_path):
    spelt = {
        1_700_000_000_123_456_009: "2023-11-14 22:13:20.123456009+00:00",
        1_700_000_000_000_000_000: "2023-11-14 22:13:20+00:00",
        -1: "1969-12-31 23:59:59.999999999+00:00",
        0: "1970-01-01",
        None: "",
    }
    names = [f"{number}.jpg" for number in range(len(spelt))]
    put_pictures(tmp_path / "src", names)
    taken = pa.array(list(spelt), pa.timestamp("ns", "UTC"))
    pq.write_table(pa.table({"file": names, "label": list("ababa"), "taken": taken}), tmp_path / "t.parquet")
    for arguments in (
        ["resize", "src", "work", "--labels", "t.parquet", "--keep-cols", "all"],
        ["shard", "work", "out"],
    ):
        done = command(*arguments, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    samples = tar_samples(tmp_path / "out")
    assert [json.loads(samples[name]["json"])["taken"] or "" for name in names] == list(spelt.values())


def test_times_that_python_cannot_hold_are_refused_by_their_column(tmp_path):
    put_pictures(tmp_path / "src", ["a.jpg"])
    for taken in (pa.array([[1]], pa.list_(pa.timestamp("ns"))), pa.array([10**15], pa.timestamp("ms"))):
        pq.write_table(pa.table({"file": ["a.jpg"], "taken": taken}), tmp_path / "t.parquet")
        done = command("resize", "src", "work", "--labels", "t.parquet", cwd=tmp_path)
        assert done.returncode == 1
        assert "t.parquet has values in 'taken'" in done.stderr
