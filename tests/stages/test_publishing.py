"""An update is all or nothing, and what is published is whole and right."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest

import prep
from prep.format import SplitReader, read_manifest
from prep.format.storage import open_store
from prep.stages.shard import copying, samples
from prep.stages.shard.destination import Destination
from tests.helpers import command, digests, encoded, put, put_pictures, tar_samples, texture


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put_pictures(tmp_path / "src", [f"{'mn'[i % 2]}/{i}.jpg" for i in range(6)])
    prep.resize("src", "work", workers=1)


def shard(out="out", work="work", **options):
    return prep.shard(work, out, **{"shard_size": "20KB", "seed": 0, "workers": 1, **options})


class Crash(BaseException):
    pass


def crash_at(step, patch):
    """Die before a change to any name on the disk, and make no other on the way out, as a kill would not."""
    countdown = iter(range(step))
    for owner, method in ((Path, Path.replace), (os, os.unlink), (os, os.link)):

        def crashing(*args, real=method, **kwargs):
            if "work/cache" not in str(args[0]) and next(countdown, None) is None:
                raise Crash
            return real(*args, **kwargs)

        patch.setattr(owner, method.__name__, crashing)


@pytest.mark.parametrize(("old", "new"), [("wds", "wds"), ("lmdb", "folder")])
def test_a_crash_at_any_step_of_an_update_leaves_the_old_dataset_or_the_new(old, new, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr(os, "sync", lambda: None)
    shard("expected", seed=1, format=new)
    shard("old", format=old)
    seen = []
    for step in range(1000):
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree("old", "out")
        with monkeypatch.context() as patch:
            crash_at(step, patch)
            try:
                shard(seed=1, format=new)
                break
            except Crash:
                pass
        assert prep.verify("out").problems == []
        seen.append((manifest := read_manifest("out")).id)
        assert manifest.container == "folder" or SplitReader("out", "train").read(5)
        update = shard(seed=1, format=new).update
        assert SplitReader("out", "train", read_manifest("old").id).read(5)
        assert update or manifest.id == read_manifest("expected").id
        assert digests("out") == digests("expected")
        assert not os.path.exists("out/.unfinished")
    assert list(dict.fromkeys(seen)) == [read_manifest(name).id for name in ("old", "expected")]


def test_an_update_needs_no_links(monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "no links here")

    shard("expected", seed=1)
    shard()
    monkeypatch.setattr(os, "link", refuse)
    shard(seed=1)
    assert digests("out") == digests("expected")


def test_an_update_of_a_url_is_copied_into_place(tmp_path):
    shard("expected", seed=1)
    for seed in (0, 1):
        shard(f"file://{tmp_path}/out", seed=seed)
    assert digests("out") == digests("expected")


def test_tasks_leave_the_old_dataset_until_the_commit():
    shard("expected", seed=1)
    shard()
    before = tar_samples("out")
    for task in ("0/2", "1/2"):
        shard(seed=1, task=task)
        assert list(tar_samples("out")) == list(before)
    assert shard(seed=1, commit_only=True).written == 0
    assert digests("out") == digests("expected")


def test_a_missing_part_costs_neither_the_dataset_nor_its_options():
    shard()
    before = digests("out")
    shutil.move("work/parts", "parts")
    with pytest.raises(prep.PrepError, match="is missing"):
        shard(format="lmdb")
    assert digests("out") == before
    shutil.move("parts", "work/parts")
    assert prep.shard("work", "out").written == 0


def test_a_dataset_without_its_manifest_is_left_alone_and_the_file_named():
    shard()
    os.remove("out/manifest.json")
    before = digests("out")
    with pytest.raises(prep.PrepError, match=r"manifest\.json is missing"):
        shard()
    assert digests("out") == before


def test_a_second_writer_is_refused():
    prep.resize("src", "other", workers=1, size=16)
    with Destination(open_store("out")).locked(shared=False):
        done = command("shard", "other", "out", "--overwrite")
    assert (done.returncode, "Another prep command is writing" in done.stderr) == (1, True)
    assert os.listdir("out") == []


def test_without_locks_a_writer_that_loses_its_claim_stops_and_leaves_the_winner_whole(tmp_path, monkeypatch):
    prep.resize("src", "other", workers=1, size=16)
    url, real = f"file://{tmp_path}/out", copying.copy_shard

    def overtaken(function, jobs, *_):
        for job in jobs:
            written = real(job)
            assert command("shard", "other", url, "--overwrite").returncode == 0
            yield 0, written

    monkeypatch.setattr(copying, "map_parts", overtaken)
    with pytest.raises(prep.PrepError, match="Another prep command is writing"):
        shard(url)
    assert prep.verify("out").problems == []


def test_the_kept_copy_takes_over_the_captions_of_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "_ROWS_AT_ONCE", 1)  # so that the copies are in other batches
    for name, caption in {"a": "", "b": "one\n", "c": "two\none", "d": "one"}.items():
        put(tmp_path / f"copies/{name}.jpg", encoded(texture(1)))
        put(tmp_path / f"copies/{name}.txt", caption)
    put(tmp_path / "copies/e.jpg", texture(2))
    put(tmp_path / "copies/e.txt", " as it was\n")
    prep.run("copies", "out", ratios="train=1", workers=1)
    assert sorted(sample["txt"] for sample in tar_samples("out").values()) == [b" as it was\n", b"one\ntwo"]


def test_it_takes_over_the_captions_in_json_sidecars_too(tmp_path):
    for name in "ab":
        put(tmp_path / f"copies/{name}.jpg", encoded(texture(1)))
        put(tmp_path / f"copies/{name}.json", json.dumps({"caption": name, "by": name}))
    prep.run("copies", "out", ratios="train=1", keep_cols="all", workers=1)
    (meta,) = (json.loads(sample["json"]) for sample in tar_samples("out").values())
    assert (meta["caption"], meta["by"]) == ("a\nb", "a")


def leaking_source(tmp_path):
    put_pictures(
        tmp_path / "given", [f"{s}/{c}/{i}.jpg" for s in ("train", "val") for c in "ab" for i in "12"]
    )
    shutil.copy("given/val/a/1.jpg", "given/train/a/twin.jpg")


def test_given_splits_are_not_published_unchecked(tmp_path):
    leaking_source(tmp_path)
    prep.resize("given", "w", workers=1)
    with pytest.raises(prep.PrepError, match=r"prep dedupe .* and `prep split"):
        shard(work="w")


def test_verify_tells_leaks_that_were_kept_on_purpose_from_damage(tmp_path):
    leaking_source(tmp_path)
    prep.run("given", "out", on_leak="keep", drop="none", workers=1)
    found = prep.verify("out")
    assert (found.problems, len(found.kept_leaks)) == ([], 1)
    assert "no group spans" not in "".join(found.lines())
    os.truncate("out/val-000000.tar", 512)
    assert len(prep.verify("out").problems) == 1


def test_image_folder_gives_every_split_the_ids_of_the_manifest(tmp_path):
    from torchvision.datasets import ImageFolder

    names = [f"train/{c}/{i}.jpg" for c in "bcd" for i in "12"] + ["val/b/1.jpg", "val/d/1.jpg"]
    put_pictures(tmp_path / "given", names)
    for _ in range(2):  # the second time with a class that sorts first and has the last id
        prep.run("given", "out", format="folder", workers=1)
        assert prep.verify("out").problems == []
        classes = read_manifest("out").schema.label.classes
        for split in ("train", "val"):
            for file, number in ImageFolder(f"out/{split}", allow_empty=True).samples:
                assert json.loads(Path(file).with_suffix(".json").read_text())["label"] == classes[number]
        put_pictures(tmp_path / "given", ["train/a/1.jpg"], 50)
    assert classes == ("b", "c", "d", "a")
