"""A dry run foretells the real run, and leaves no trace."""

import json
import shutil
import tarfile
import tempfile
from pathlib import Path

import pytest

import prep
from prep.commands.dryrun.disks import disk_bytes
from prep.workspace import Workspace
from tests.helpers import command, put, put_pictures, texture

GROUPS = r"(p\d+)_"


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return put_pictures(tmp_path / "src", [f"{'ab'[i % 3 > 0]}/p{i // 3}_{i}.jpg" for i in range(30)])


def state():
    """Every file and folder, with its time of change. The temporary folder need only be empty again."""
    return {path: path.lstat().st_mtime_ns for path in Path().rglob("*") if path != Path("tmp")}


def test_nothing_is_created_or_changed_at_any_point_in_a_workspaces_life(source):
    for step in (
        lambda: None,
        lambda: Workspace.create("out.work"),
        lambda: prep.resize("src", "out.work", task="0/2"),
        lambda: prep.run("src", "out"),
        lambda: put_pictures(source, ["a/p99_new.jpg"], 99),
        lambda: (source / "a/p0_0.jpg").unlink(),  # which a real run erases from its part
        lambda: put(Path("out.work/dedupe.json"), "damaged"),  # which a real run discards
    ):
        step()
        before = state()
        assert prep.run("src", "out", dry_run=True).warnings == []
        assert state() == before


def test_what_is_found_is_counted(source):
    names = sorted(path.name for path in source.glob("*/*.jpg"))
    lines = [f"{name},{'xy'[i < 5]},{i}" for i, name in enumerate([*names[2:], "gone.jpg"])]
    put(Path("t.csv"), "\n".join(["file,label,age", *lines]))
    put(source / "a/p9_27.txt", "a caption")
    put(source / "a/skip.jpg", texture(77))
    found = prep.resize(
        "src", "work", labels="t.csv", exclude="skip.jpg", keep_cols="all", dry_run=True
    ).found
    assert (found.images, found.classes, found.columns) == (31, {"x": 23, "y": 5}, ["age"])
    assert (found.join.rows_matched, found.join.rows_without_file, found.join.images_without_row) == (
        28,
        1,
        2,
    )
    assert found.left_out == {"no row in the label table": 2, "matched by --exclude": 1}
    assert (found.captions, found.boxes, found.masks, found.skipped) == (1, 0, 0, {"sidecar": 1})
    assert "t.csv" in found.layout


@pytest.mark.parametrize("format", ["wds", "lmdb", "tfrecord", "folder"])
def test_a_source_that_is_tried_whole_gets_the_real_disk_and_splits(source, format):
    for i, path in enumerate(sorted(source.glob("*/*.jpg"))):
        put(path, texture(i, 300, 200 + 9 * i))
        put(Path("masks", path.stem + ".png"), texture(i, 300, 200 + 9 * i).convert("1").convert("L"))
    options = {"format": format, "group_pattern": GROUPS, "masks": "masks"}
    dry, real = prep.run("src", "out", dry_run=True, **options), prep.run("src", "out", **options)
    Path(real.report).unlink()
    assert (dry.groups.groups, dry.groups.largest, dry.groups.samples) == (10, 3, real.shard.samples)
    assert dry.disk["out"].bytes == pytest.approx(disk_bytes(Path("out")), rel=0.03)
    # The estimate passes over the records and other small files, which take a block each.
    assert dry.disk["work"].bytes == pytest.approx(disk_bytes(Path("out.work")), abs=32 * 4096)


def test_a_few_large_files_among_many_small_ones_are_weighed_rightly(source):
    put_pictures(source, [f"a/{i}.jpg" for i in range(700)])
    for i in range(5):
        put(source / f"b/large{i}.jpg", texture(i, 1600, 1200))
    dry = prep.resize("src", "work", size=0, dry_run=True)
    prep.resize("src", "work", size=0)
    assert dry.sample.files < dry.sample.to_read == 735
    assert dry.disk["work"].bytes == pytest.approx(disk_bytes(Path("work")), rel=0.05)


def test_finished_work_is_not_counted_again(source):
    put(source / "a/p0_twin.jpg", (source / "a/p0_0.jpg").read_bytes())
    first = prep.run("src", "out", dry_run=True)
    real = prep.run("src", "out")
    again = prep.run("src", "out", dry_run=True)
    assert (again.sample.known, again.sample.files, again.groups.samples) == (31, 0, real.shard.samples)
    assert again.time["resize"].seconds == again.time["dedupe"].seconds == again.disk["work"].bytes == 0

    shutil.move(source / "b", source / "c")  # to be read again, but not decoded or stored
    moved = prep.resize("src", "out.work", dry_run=True)
    resized = prep.resize("src", "out.work", dry_run=True, quality=91)
    assert (moved.sample.to_read, resized.sample.to_read) == (20, 31)
    assert moved.disk["work"].bytes < resized.disk["work"].bytes / 5 < first.disk["work"].bytes


@pytest.mark.parametrize(
    "options",
    [
        {"source": "missing"},
        {"out": "src/out"},
        {"out": "busy"},
        {"work": "busy"},
        {"work": "busy/file"},
        {"work": "memory://work"},
        {"labels": "missing.csv"},
        {"labels": "t.csv"},
        {"group_by": "ward"},
        {"group_pattern": "(p1)_"},
        {"include": "*.png"},
        {"against": "missing"},
        {"overrides": "missing.csv"},
    ],
    ids=str,
)
def test_it_refuses_what_the_real_run_refuses_in_the_same_words(source, options):
    put(Path("busy/file"), "mine")
    lines = [f"{path.name},a,{i % 4}" for i, path in enumerate(source.glob("*/*.jpg"))]
    put(Path("t.csv"), "\n".join(["file,label,patient_id", *lines]))
    before, errors = state(), []
    for dry_run in (True, False):
        assert state() == before
        with pytest.raises(prep.PrepError) as error:
            prep.run(**{"source": "src", "out": "out", **options}, dry_run=dry_run)
        errors.append(repr(error.value))
    assert errors[0] == errors[1]


def test_a_workspace_in_use_and_task_slices_are_refused():
    with Workspace.create("work").locked(), pytest.raises(prep.PrepError, match="Another prep command"):
        prep.resize("src", "work", dry_run=True)
    with pytest.raises(prep.UsageError, match="leave out --task"):
        prep.resize("src", "work", dry_run=True, task="0/2")


def test_what_would_stop_the_run_later_is_a_warning(source):
    prep.run("src", "out", work="other")
    shutil.copytree(source, "held")
    put(source / "a/p0_bad.jpg", "not a picture")
    dry = prep.run("src", "out", test="held", group_pattern=GROUPS, max_rejects=0, dry_run=True)
    assert list(dry.sample.rejects) == ["a/p0_bad.jpg"]
    for warning, remedy in zip(dry.warnings, ("--max-rejects", "--resplit", "--overwrite"), strict=True):
        assert remedy in warning
        assert "prep-dry-run" not in warning
        assert f"Warning: {warning}" in dry.lines()


def test_work_and_out_on_one_disk_must_fit_together(monkeypatch):
    sizes = [disk.bytes for disk in prep.run("src", "out", dry_run=True).disk.values()]
    usage = shutil.disk_usage(".")
    for free, fits in ((max(sizes) + 10_000, False), (sum(sizes) + 10_000, True)):
        monkeypatch.setattr(shutil, "disk_usage", lambda _, free=free: usage._replace(free=free))
        assert ["will not fit" in w for w in prep.run("src", "out", dry_run=True).warnings] == [True] * (
            not fits
        )


def test_a_source_with_nothing_to_keep_gets_no_estimate():
    dry = prep.run("src", "out", min_size=100, dry_run=True)
    assert (dry.sample.expected_too_small, dry.time, dry.disk) == (30, {}, {})
    assert "kept no image" in "".join(dry.lines())


def test_a_compressed_tar_is_unpacked_elsewhere_and_its_room_is_counted():
    with tarfile.open("src.tgz", "w:gz") as tar:
        tar.add("src")
    before = state()
    dry = prep.resize("src.tgz", "work", dry_run=True)
    assert state() == before
    assert dry.found.classes == {"a": 10, "b": 20}
    assert dry.disk["work"].temporary > dry.found.bytes


def test_a_recipe_can_ask_for_it_and_json_has_the_whole_summary():
    put(Path("r.toml"), "dry_run = true")
    summary = json.loads(command("run", "src", "out", "--config", "r.toml", "--json").stdout)
    assert summary["dry_run"]
    assert list(summary["time"]) == ["resize", "dedupe", "split", "shard"]
    assert not list(Path().glob("out*"))
