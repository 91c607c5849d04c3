"""A finished dataset's rows, read without its workspace."""

import os

import pytest

import prep
from prep.format import ShardError
from prep.format.manifest import open_dataset
from prep.format.rows import read_rows
from tests.helpers import put, put_pictures, rows


def test_every_format_gives_the_rows_of_the_workspace_and_names_damage(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put_pictures(tmp_path / "src", [f"{i}.jpg" for i in range(8)])
    lines = (f"{i}.jpg,{'ab'[i % 2]},é{i},w{i % 3}\n" for i in range(8))
    table = put(tmp_path / "t.csv", "file,label,caption,width\n" + "".join(lines))
    prep.resize("src", "work", labels=table, keep_cols="width", workers=1)
    expected = {(path, row["key"], row["label"], "train", 64) for path, row in rows("work").items()}
    for format in ("folder", "parquet", "lmdb", "wds"):
        prep.shard("work", format, format=format, shard_size="20KB", workers=1)
        for root in (format, f"file://{tmp_path}/{format}"):
            found = [row for shard in read_rows(*open_dataset(root)) for row in shard]
            assert {(r["path"], r["key"], r["label"], r["split"], r["width"]) for r in found} == expected
            assert all(row["source_width"] == f"w{int(row['path'][0]) % 3}" for row in found)
            assert format == "folder" or all(row["text"] == f"é{row['path'][0]}" for row in found)
    os.truncate("wds/train-000001.tar", 512)
    with pytest.raises(ShardError, match=r"train-000001\.tar"):
        list(read_rows(*open_dataset("wds")))
