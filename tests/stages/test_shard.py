import dataclasses
import json
import os
import shutil
import threading
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import prep
from prep.format import Schema, ShardError, SplitReader, read_manifest, remote
from prep.format.index import record_type
from prep.format.manifest import Shard
from prep.format.storage import open_store
from prep.format.writer import WrittenShard
from prep.stages.shard import copy, copying
from prep.stages.shard.destination import Destination
from prep.stages.shard.layout import cut
from prep.workspace import PartReader, parts
from tests.helpers import digests, put, put_pictures, tar_samples

NAMES = [f"{'mn'[i // 20]}/{i}.jpg" for i in range(40)]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put_pictures(tmp_path / "src", NAMES)
    prep.resize("src", "work", workers=1)


def shard(out="out", work="work", **options):
    return prep.shard(work, out, **{"shard_size": "50KB", **options})


@given(st.lists(st.integers(1, 9000), min_size=1), st.integers(1, 40_000))
def test_cuts_cover_every_sample_within_the_limit(sizes, limit):
    runs = cut(np.array(sizes), limit)
    assert [i for start, stop in runs for i in range(start, stop)] == list(range(len(sizes)))
    assert all(stop - start == 1 or sum(sizes[start:stop]) + 1024 <= limit for start, stop in runs)


def test_shards_are_even_within_their_size_and_mix_the_classes(tmp_path):
    shard()
    sizes = [path.stat().st_size for path in (tmp_path / "out").glob("*.tar")]
    assert len(sizes) > 3
    assert 30_000 < min(sizes) <= max(sizes) <= 50_000
    assert {path[0] for path in list(tar_samples("out"))[:10]} == {"m", "n"}


def test_the_seed_changes_the_order_alone():
    shard("a")
    shard("b", seed=1)
    assert tar_samples("a") == tar_samples("b")
    assert list(tar_samples("a")) != list(tar_samples("b"))


@pytest.mark.parametrize("container", ["wds", "lmdb", "tfrecord", "folder", "parquet"])
def test_workers_and_task_slices_change_no_byte(container, monkeypatch):
    shard("whole", format=container, workers=1)
    shard("threads", format=container, workers=2)
    monkeypatch.setattr(copying, "BYTES_WORTH_WORKERS", 0)
    shard("parallel", format=container, workers=3)
    shard("sliced", format=container, task="1/2", workers=1)
    with pytest.raises(ShardError, match="unfinished"):
        SplitReader("sliced", "train")
    with pytest.raises(prep.PrepError, match=r"lacks .*\(0, 2"):
        shard("sliced", format=container, commit_only=True)
    shard("sliced", format=container, task="0/2", workers=1)
    assert shard("sliced", format=container, commit_only=True).written == 0
    assert shard("sliced", format=container, task="0/2").written == 0
    assert digests("whole") == digests("threads") == digests("parallel") == digests("sliced")


def test_the_manifest_holds_no_path_of_the_machine(tmp_path):
    prep.run(tmp_path / "src", tmp_path / "out", workers=1)
    assert tmp_path.name not in (tmp_path / "out/manifest.json").read_text()


def test_an_update_replaces_our_files_and_no_others(tmp_path):
    shard()
    put(tmp_path / "out/NOTES.md", "mine")
    shard(format="lmdb", shard_size="none")
    assert sorted(digests("out")) == ["NOTES.md", "__index__/train.npy", "manifest.json", "train-000000.lmdb"]
    put(tmp_path / "out/train-000000.tar", "mine too")
    before = digests("out")
    with pytest.raises(prep.PrepError, match="not part of the dataset"):
        shard(format="wds")
    assert digests("out") == before


def test_another_workspaces_dataset_needs_overwrite_unless_it_is_the_same():
    shard()
    before = digests("out")
    prep.resize("src", "other", workers=1)
    with pytest.raises(prep.PrepError, match="--overwrite"):
        shard(work="other", seed=1)
    assert digests("out") == before
    assert shard(work="other").written == 0
    prep.resize("src", "third", workers=1, size=16)
    assert shard(work="third", overwrite=True).written > 0


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json", "train-000000.tar"])
def test_a_strangers_folder_is_refused_even_with_overwrite(tmp_path, name):
    put(tmp_path / "out" / name, "{}")
    with pytest.raises(prep.PrepError, match="new or empty"):
        shard(overwrite=True)
    assert os.listdir("out") == [name]


def test_running_again_mends_damage(tmp_path):
    shard()
    before = digests("out")
    with open("out/train-000001.tar", "r+b") as file:
        file.write(b"X")
    assert ["train-000001.tar" in problem for problem in prep.verify("out").problems] == [True]
    shard()
    assert digests("out") == before


def test_classes_keep_their_ids_as_others_come_and_go(tmp_path):
    shard()
    shutil.rmtree("src/m")
    put_pictures(tmp_path / "src", ["a/1.jpg"], 99)
    prep.resize("src", "work", workers=1, allow_loss=True)
    shard()
    assert read_manifest(tmp_path / "out").schema.label.classes == ("m", "n", "a")
    assert {path[0]: sample["cls"] for path, sample in tar_samples("out").items()} == {"n": b"1", "a": b"2"}


def test_labels_of_another_kind_start_afresh(tmp_path):
    shard()
    table = put(
        tmp_path / "t.csv", "file,label\n" + "".join(f"{name},{i % 2}\n" for i, name in enumerate(NAMES))
    )
    prep.resize("src", "work", labels=table)
    shard()
    assert read_manifest(tmp_path / "out").schema.label.classes == ("0", "1")


def test_verify_reports_every_fault_at_once(tmp_path):
    shard()
    assert prep.verify("out").problems == []
    os.remove("out/train-000000.tar")
    os.truncate("out/train-000002.tar", 1024)
    put(tmp_path / "out/sizes.json", "{}")
    put(tmp_path / "out/val-000000.tar", "left over")
    named = [os.path.basename(problem.split()[0]) for problem in prep.verify("out").problems]
    assert named == ["sizes.json", "train-000000.tar", "train-000002.tar", "val-000000.tar"]


def test_verify_finds_a_group_in_two_splits(tmp_path):
    from tests.datasets import Sample, publish, write_shard, writer_for

    layout = writer_for("wds", {"image": "jpg", "meta": "json"}, ())
    (tmp_path / "leaky").mkdir()
    written = {}
    for split, groups in (("train", "ab"), ("val", "cb"), ("test", "d")):
        metas = [json.dumps({"path": f"{split}/{group}", "group": group}).encode() for group in groups]
        samples = [
            Sample(f"{split}{i}", {"image": b"x", "meta": meta}, None, 1, 1) for i, meta in enumerate(metas)
        ]
        written[split] = [write_shard(tmp_path / "leaky", layout, split, 0, samples)]
    publish(tmp_path / "leaky", "id", layout, written, {})
    (problem,) = prep.verify("leaky").problems
    assert "train/b and val/b" in problem


def test_a_source_inside_out_is_never_replaced():
    shard(format="folder")
    before = digests("out")
    with pytest.raises(prep.PrepError, match="holds the source"):
        prep.run("out/train", "out", work="work", format="folder")
    prep.resize("out", "other", size=16, workers=1)
    with pytest.raises(prep.PrepError, match="the source"):
        shard(work="other", overwrite=True)
    assert digests("out") == before


def test_numbers_that_cannot_keep_their_values_earn_a_warning(tmp_path, caplog):
    for labels in ("02", "012"):
        lines = [f"{name},{labels[i % len(labels)]}\n" for i, name in enumerate(NAMES)]
        prep.resize("src", "work", labels=put(tmp_path / "t.csv", "file,label\n" + "".join(lines)))
        shard()
    assert "2 is 1, 1 is 2" in caplog.text


def test_shards_written_to_another_disk_are_never_published(monkeypatch):
    def elsewhere(job, parts, copy=copying.copy_shard):
        return copy(dataclasses.replace(job, out=open_store("a-nodes-own-disk")), parts)

    monkeypatch.setattr(copying, "copy_shard", elsewhere)
    with pytest.raises(ShardError, match="is missing"):
        shard()
    assert not os.path.exists("out/manifest.json")


def test_only_a_run_that_changed_nothing_says_up_to_date():
    shard(task="0/1")
    assert "up to date" not in next(shard(commit_only=True).lines())
    assert "up to date" in next(shard(commit_only=True).lines())


def test_the_size_of_a_folder_export_counts_its_files():
    size = sum(path.stat().st_size for path in Path(shard(format="folder").out).rglob("train*/*/*"))
    assert size < shard(format="folder").bytes < 2 * size


@pytest.mark.parametrize("container", ["wds", "lmdb", "tfrecord", "folder", "parquet"])
def test_verify_fetches_each_remote_byte_once(tmp_path, monkeypatch, container):
    shard(format=container)
    fetched = Counter()

    def counting(url, offset, length, real=remote.read_range):
        fetched[url.removeprefix("file://")] += length
        return real(url, offset, length)

    monkeypatch.setattr(remote, "read_range", counting)
    assert prep.verify(f"file://{tmp_path}/out", workers=1).problems == []
    assert fetched == {str(path): path.stat().st_size for path in tmp_path.glob("out/**/*") if path.is_file()}


def test_verify_names_a_damaged_index_once():
    shard()
    np.load("out/__index__/train.npy", mmap_mode="r+")["label"][0] = 7
    (problem,) = prep.verify("out").problems
    assert "train.npy does not match" in problem


@pytest.mark.parametrize("container", ["wds", "lmdb"])
def test_batch_size_and_the_limit_on_open_parts_change_no_byte(tmp_path, monkeypatch, container):
    put_pictures(tmp_path / "src", ["m/later.jpg"], 99)  # in a second part
    prep.resize("src", "work", workers=1)
    shard("usual", format=container)
    monkeypatch.setattr(copy, "_BATCH_BYTES", 3000)
    monkeypatch.setattr(parts, "_MOST_OPEN", 1)
    before = len(os.listdir("/dev/fd"))
    shard("small", format=container, workers=2)
    assert len(os.listdir("/dev/fd")) <= before
    assert digests("usual") == digests("small")


def test_a_damaged_part_stops_every_thread_and_publishes_nothing(tmp_path):
    part = next(tmp_path.glob("work/parts/*.tar"))
    content = bytearray(part.read_bytes())
    content[600] ^= 1
    part.write_bytes(content)
    before = set(threading.enumerate())
    with pytest.raises(prep.PrepError, match=f"{part.name} is damaged"):
        shard(workers=2)
    assert set(threading.enumerate()) <= before
    assert not [*tmp_path.glob("out/manifest.json"), *tmp_path.glob("out/.*.tmp")]


def test_an_interruption_does_not_wait_for_whole_shards(tmp_path, monkeypatch):
    cancelled = threading.Event()

    class Reader(PartReader):
        def cancel(self):
            super().cancel()
            cancelled.set()

    def slow_after_the_first(job, parts, real=copying.copy_shard):
        assert job.number == 0 or cancelled.wait(30)
        return real(job, parts)

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(copying, "PartReader", Reader)
    monkeypatch.setattr(copying, "copy_shard", slow_after_the_first)
    monkeypatch.setattr(copying, "progress", lambda *_: nullcontext(interrupt))
    with pytest.raises(KeyboardInterrupt):
        shard(workers=2)
    assert sorted(os.listdir("out")) == [".unfinished", "train-000000.tar"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"",
        lambda data: bytes(len(data)),
        lambda data: data[: len(data) // 2],
        lambda data: data[:900] + bytes(200) + data[1100:],
    ],
    ids=["empty", "zeros", "cut", "hole"],
)
def test_a_receipt_that_a_power_cut_spoilt_costs_only_its_shard(spoil):
    shard("whole")
    shard(task="0/1")
    receipt = min(Path("out/.unfinished").glob("*.receipt"))
    receipt.write_bytes(spoil(receipt.read_bytes()))
    assert shard().written == 1
    assert digests("out") == digests("whole")


def test_shards_and_their_names_reach_the_disk_before_the_manifest(monkeypatch):
    synced, fsync = [], os.fsync

    def note(descriptor):
        synced.append((os.fstat(descriptor).st_ino, len(list(Path("out").glob("*.lmdb")))))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", note)
    count = shard(format="lmdb").shards
    before = synced[: synced.index((Path("out/manifest.json").stat().st_ino, count))]
    assert {path.stat().st_ino for path in Path("out").glob("*.lmdb")} <= {file for file, _ in before}
    assert (Path("out").stat().st_ino, count) in before


def test_a_receipt_is_whole_or_passed_over_wherever_a_lost_sector_starts():
    records = np.ones(200, record_type(Schema.undeclared({"image": "jpg"}, (), False)))
    written = WrittenShard(Shard("a.tar", 1, "f" * 16, 200), records, np.arange(3, dtype="<i4"))
    out = Destination(open_store("out"))
    out.claim("id", ["a.tar"])
    out.record("id", written)
    Path("out/a.tar").write_bytes(b"a")
    (receipt,) = Path("out/.unfinished").glob("*.receipt")
    data = receipt.read_bytes()
    assert list(out.finished("id", ["a.tar"], out))
    for start in range(0, len(data), 101):
        receipt.write_bytes(data[:start].ljust(min(start + 512, len(data)), b"\0") + data[start + 512 :])
        for found in out.finished("id", ["a.tar"], out):
            assert found.shard == written.shard
            assert np.array_equal(found.records, records)
            assert np.array_equal(found.label_ids, written.label_ids)
