"""An update writes only what changed, says what that is, and keeps the version before it."""

import glob
import json
import os
import pickle
import shutil
from pathlib import Path

import pytest

import prep
from prep.format import ShardError, SplitReader, read_manifest
from prep.format.storage import LocalStore
from prep.format.versions import drop_kept_version
from prep.stages.shard import plan
from tests.helpers import digests, put, put_pictures, tar_samples, texture

LABELS = {f"{i}.jpg": "ab"[i % 2] for i in range(24)}


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    put_pictures(tmp_path / "src", LABELS)


def publish(out="out", labels=LABELS, notes=None, work="work", **options):
    lines = (f"{path},{label},{(notes or {}).get(path, '')}\n" for path, label in labels.items())
    table = put(Path("t.csv"), "file,label,note\n" + "".join(lines))
    prep.resize("src", work, labels=table, keep_cols="note", workers=1, allow_loss=True)
    return prep.shard(work, out, shard_size="30KB", workers=1, **options)


def files(out="out"):
    """What changes when a shard is written again, even with the same bytes."""
    shards = (path for path in Path(out).rglob("train-*") if path.is_file())
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in shards}


def contents(reader):
    return [(reader.read(row), reader.read(row, "meta")) for row in range(len(reader))]


@pytest.mark.parametrize(("format", "url"), [("wds", False), ("lmdb", True)])
def test_a_reader_keeps_to_its_version_through_one_update_and_fails_after_two(tmp_path, format, url):
    out = f"file://{tmp_path}/out" if url else "out"
    assert publish(out, format=format).update is None
    truth, before = contents(SplitReader(out, "train")), files()
    unread, late = SplitReader(out, "train"), SplitReader(out, "train")
    pickled, first = pickle.dumps(unread), unread.manifest.id

    summary = publish(out, LABELS | {"0.jpg": "b"})
    assert (summary.written, summary.update.relabelled, summary.update.kept) == (1, 1, True)
    assert len(files().items() - before.items()) == 1 < len(before) == len(files())
    assert len(glob.glob("out/**/train-*", recursive=True, include_hidden=True)) == summary.shards
    others = [
        pickle.loads(pickled),
        SplitReader(out, "train", first),
        SplitReader(f"{out}/.previous", "train"),
    ]
    assert all(contents(reader) == truth for reader in [unread, *others])
    assert contents(SplitReader(out, "train")) != truth
    assert prep.verify(out, workers=1).problems == prep.verify(f"{out}/.previous", workers=1).problems == []
    prep.shard("work", "fresh", format=format, shard_size="30KB", workers=1)
    assert digests("fresh") == digests("out")

    publish(out, LABELS | {"0.jpg": "b", "1.jpg": "a"})
    for use in (lambda: contents(late), lambda: pickle.loads(pickled), lambda: read_manifest(out, first)):
        with pytest.raises(ShardError, match=f"no version {first}"):
            use()
    assert (drop_kept_version(out), prep.verify(out, workers=1).problems) == (True, [])
    assert not list(Path("out").glob(".previous/*"))


@pytest.mark.parametrize("format", ["wds", "parquet"])
def test_an_addition_spares_shards_and_the_workspace_gives_the_same_bytes_anywhere(tmp_path, format):
    first = publish(format=format)
    before = {shard.checksum for shard in read_manifest("out").splits["train"].shards}
    put_pictures(tmp_path / "src", ["new.jpg"], 99)
    publish("fresh", LABELS | {"new.jpg": "a"}, format=format)
    for task in ("1/2", "0/2"):
        prep.shard("work", "out", task=task, workers=1)
    summary = prep.shard("work", "out", commit_only=True)
    after = {shard.checksum for shard in read_manifest("out").splits["train"].shards}
    assert (summary.update.added, summary.shards) == (1, first.shards + 1)
    assert len(after - before) <= 3 < len(after)
    assert digests("fresh") == digests("out")
    assert prep.verify("out", workers=1).problems == []
    assert not os.path.exists("work/cache/shard")


def test_a_version_is_found_where_a_missing_file_is_denied(monkeypatch):
    def read(store, name, real=LocalStore.read):
        if not os.path.exists(store.path(name)):
            raise PermissionError(13, "Forbidden")
        return real(store, name)

    publish()
    first = read_manifest("out").id
    publish(labels=LABELS | {"0.jpg": "b"})
    monkeypatch.setattr(LocalStore, "read", read)
    assert read_manifest("out", first).id == first


def test_only_the_first_task_plans(monkeypatch):
    publish("whole")
    prep.shard("work", "out", task="0/2", shard_size="30KB", workers=1)
    with monkeypatch.context() as patch:
        patch.setattr(plan, "survey", None)
        assert prep.shard("work", "out", task="1/2", workers=1).written
    assert prep.shard("work", "out", commit_only=True).written == 0
    assert digests("whole") == digests("out")


def test_damage_is_neither_shared_nor_a_reason_to_lose_the_kept_version():
    publish()
    first = read_manifest("out").id
    for path in Path("out").glob("*.tar"):
        path.write_bytes(path.read_bytes()[:-1] + b"X")
    summary = publish(labels=LABELS | {"0.jpg": "b"})
    assert summary.written == summary.shards
    os.remove("out/train-000001.tar")
    summary = prep.shard("work", "out")
    assert (summary.written, summary.update, prep.verify("out").problems) == (1, None, [])
    assert read_manifest("out/.previous").id == first

    for path in Path("out").glob("[!.]*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    prep.shard("work", "out")
    assert not os.path.exists("out/.previous")
    assert len(tar_samples("out")) == 24


def test_a_damaged_layout_costs_only_its_order(caplog):
    publish()
    (layout,) = Path("work/layouts").iterdir()
    sound = layout.read_bytes()
    layout.write_bytes(sound[:300] + bytes(8) + sound[308:])
    assert (prep.shard("work", "out").written, layout.read_bytes()) == (0, sound)
    assert f"{layout.name} is damaged" in caplog.text


def test_a_shared_shard_that_is_lost_before_the_commit_is_written():
    publish()
    publish(labels=LABELS | {"0.jpg": "b"}, task="0/1")
    shared = {path.name for path in Path("out").glob("*.tar")} - set(os.listdir("out/.unfinished/next"))
    os.remove(f"out/{min(shared)}")
    summary = prep.shard("work", "out")
    assert (summary.written, summary.update.kept, prep.verify("out").problems) == (1, False, [])


def test_an_update_and_diff_tell_the_same_story(tmp_path):
    publish()
    put_pictures(tmp_path / "src", ["new.jpg"], 99)
    put(tmp_path / "src/3.jpg", texture(98))
    os.remove("src/4.jpg")
    labels = {path: label for path, label in LABELS.items() if path != "4.jpg"} | {
        "0.jpg": "0",
        "new.jpg": "a",
    }
    summary = publish(labels=labels, notes={"5.jpg": "late"})
    expected = {
        "added": ["new.jpg"],
        "removed": ["4.jpg"],
        "relabelled": ["0.jpg"],
        "moved": [],
        "changed": ["3.jpg", "5.jpg"],
    }
    found = vars(prep.diff("out/.previous", "out"))
    assert {kind: found[kind] for kind in expected} == expected
    assert {kind: vars(summary.update)[kind] for kind in expected} == {k: len(v) for k, v in expected.items()}
    assert "1 added, 1 removed, 1 relabelled, 0 moved, 2 changed" in "\n".join(summary.lines())
    assert summary.update.class_ids == found["class_ids"] == {"label": {"0": [None, 2]}}

    # Another workspace numbers the same classes otherwise, and is split and stored in another way.
    publish("unsplit", labels, {"5.jpg": "late"}, "other")
    prep.split("other", no_dedupe=True)
    prep.shard("other", "split", format="folder", workers=1)
    diff = prep.diff("out", "split")
    held_out = [json.loads(path.read_text())["path"] for path in Path("split").glob("[tv][ea]*/*/*.json")]
    assert diff.moved == sorted(held_out) != []
    assert diff.added == diff.removed == diff.relabelled == diff.changed == []
    assert diff.class_ids == {"label": {"a": [0, 1], "b": [1, 2], "0": [2, 0]}}


def test_objects_and_lists_of_labels_are_compared_by_name(tmp_path):
    def made(name, boxes, tags):
        lines = (f"{i}.jpg,{kind},{left},5,40,40\n" for i, (kind, left) in enumerate(boxes))
        table = put(tmp_path / "boxes.csv", "file,class,xmin,ymin,xmax,ymax\n" + "".join(lines))
        lines = (f"{i}.jpg,{own}\n" for i, own in enumerate(tags))
        for kind, labels in (
            ("boxes", table),
            ("tags", put(tmp_path / "tags.csv", "file,label\n" + "".join(lines))),
        ):
            prep.resize("src", f"{name}-{kind}.work", labels=labels, include="[0-3].jpg", workers=1)
            prep.shard(f"{name}-{kind}.work", f"{name}-{kind}", workers=1)

    made("old", [("m", 1), ("m", 1), ("n", 1), ("n", 1)], ["x|y", "x", "y", "y|z"])
    made("new", [("a", 1), ("m", 2), ("n", 1), ("m", 1)], ["y|x", "a|x", "y", "z"])
    boxes, tags = prep.diff("old-boxes", "new-boxes"), prep.diff("old-tags", "new-tags")
    assert (boxes.relabelled, boxes.changed) == (["0.jpg", "3.jpg"], ["1.jpg"])
    assert (tags.relabelled, tags.changed) == (["1.jpg", "3.jpg"], [])
