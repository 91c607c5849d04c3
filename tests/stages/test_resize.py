import json
import os
import shutil

import pytest

import prep
from prep.stages.resize import plan, receipts
from prep.workspace import Workspace
from tests.helpers import digests, put, put_pictures, rows, texture

NAMES = [f"{'ab'[i % 2]}/{i}.jpg" for i in range(12)]


@pytest.fixture(autouse=True)
def small_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "_MOST_COST", 50_000)
    monkeypatch.chdir(tmp_path)
    put_pictures(tmp_path / "src", NAMES)


def resize(work="work", **options):
    return prep.resize("src", work, **{"workers": 1, **options})


def dataset(work):
    prep.shard(work, f"{work}-out")
    return digests(f"{work}-out")


def test_workers_and_task_slices_change_no_byte():
    resize("one")
    resize("two", workers=2)
    for task in ("2/3", "0/3", "2/3"):
        resize("sliced", task=task)
    with pytest.raises(prep.PrepError, match="unfinished"):
        prep.shard("sliced", "early")
    with pytest.raises(prep.PrepError, match=r"lacks 2 of \d parts \(1, 4;"):
        resize("sliced", commit_only=True)
    assert resize("sliced", task="1/3").written == 2
    assert resize("sliced", commit_only=True).decoded == 0
    assert dataset("one") == dataset("two") == dataset("sliced")
    assert resize("sliced", task="1/3").parts == 0  # a late task undoes nothing
    assert len(rows("sliced")) == len(NAMES)


def test_tasks_share_the_first_listing_and_its_options(tmp_path):
    resize(task="0/2")
    put_pictures(tmp_path / "src", ["a/late.jpg"], 99)
    with pytest.raises(prep.PrepError, match="other options"):
        resize(task="1/2", size=32)
    assert resize().images == len(NAMES)
    assert resize().images == len(NAMES) + 1


def test_a_file_removed_after_the_freeze_does_not_block_the_workspace():
    resize(task="0/9")
    os.remove(f"src/{max(NAMES)}")
    with pytest.raises(prep.PrepError, match="Cannot read"):
        resize()
    assert resize().kept == len(NAMES) - 1


def test_only_new_content_is_decoded_and_the_result_is_that_of_a_fresh_run(tmp_path):
    resize()
    put(tmp_path / "src/a/0.jpg", texture(100))
    put(tmp_path / "src/a/new.jpg", texture(101))
    os.utime("src/a/2.jpg", (0, 0))
    os.rename("src/a/4.jpg", "src/b/4.jpg")
    os.remove("src/a/6.jpg")
    assert resize().decoded == 2
    assert resize().decoded == 0
    resize("fresh")
    assert dataset("work") == dataset("fresh")


def test_a_copied_source_is_not_decoded_again_and_leaves_later_stages_current():
    resize()
    prep.split("work", no_dedupe=True)
    shutil.copytree("src", "copy")
    assert prep.resize("copy", "work", workers=1).decoded == 0
    assert Workspace.open("work").problem("split") is None


def test_a_replacement_of_the_same_size_and_date_is_noticed(tmp_path):
    status = put(tmp_path / "src/x.bmp", texture(50)).stat()
    resize()
    os.utime(put(tmp_path / "src/x.bmp", texture(51)), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert resize().decoded == 1


def test_other_settings_replace_the_parts():
    resize()
    before = set(os.listdir("work/parts"))
    assert resize(size=24).decoded == len(NAMES)
    assert before.isdisjoint(os.listdir("work/parts"))
    assert {row["height"] for row in rows("work").values()} == {24}


def test_min_size_filters_without_decoding_again(tmp_path):
    put(tmp_path / "src/a/tiny.jpg", texture(0, 64, 8))
    resize()
    summary = resize(min_size=9)
    assert (summary.filtered, summary.decoded) == (1, 0)
    assert "--min-size" in rows("work")["a/tiny.jpg"]["reason"]


@pytest.mark.parametrize(
    ("limit", "passes"), [(None, True), (3, True), (2, False), ("20%", True), ("19%", False)]
)
def test_rejects_are_rows_up_to_the_limit(tmp_path, limit, passes):
    for i in range(3):
        put(tmp_path / f"src/a/bad{i}.jpg", b"\xff\xd8" * i)
    if not passes:
        for _ in range(2):  # also when the rejects are known from the first run
            with pytest.raises(prep.PrepError, match=r"bad\d.*--max-rejects"):
                resize(max_rejects=limit)
        with pytest.raises(prep.PrepError, match="no images yet"):
            prep.shard("work", "out")
    assert resize(max_rejects=limit if passes else 3).rejected == 3
    assert all(row["reason"] for row in rows("work").values() if row["status"] == "rejected")


def test_another_imaging_build_retries_rejects_alone(tmp_path, monkeypatch):
    put(tmp_path / "src/a/bad.heic", b"no decoder for this")
    resize()
    assert resize().decoded == 0
    for module in (plan, receipts):
        monkeypatch.setattr(module, "imaging_build", lambda: "with a new decoder")
    assert resize().decoded == 1


def test_a_source_of_rejects_alone_is_an_error(tmp_path):
    put(tmp_path / "junk/1.jpg", b"junk")
    with pytest.raises(prep.PrepError, match=r"No image is left.*1\.jpg"):
        prep.resize("junk", "work")


def test_a_failed_listing_leaves_the_last_result_usable(tmp_path):
    resize()
    (tmp_path / "empty").mkdir()
    with pytest.raises(prep.PrepError, match="holds no images"):
        prep.resize("empty", "work")
    assert len(rows("work")) == len(NAMES)


def test_two_runs_never_share_a_workspace():
    resize()
    with (
        Workspace.open("work").locked(shared=True),
        pytest.raises(prep.PrepError, match="Another prep command"),
    ):
        resize()


def test_a_newer_workspace_is_refused(tmp_path):
    resize()
    marker = tmp_path / "work/workspace.json"
    marker.write_text(json.dumps({**json.loads(marker.read_text()), "version": 99}))
    for stage in (resize, lambda: rows("work"), lambda: prep.shard("work", "out")):
        with pytest.raises(prep.PrepError, match=r"version 99.*upgrade"):
            stage()


def test_a_part_made_again_by_another_encoder_takes_another_name(tmp_path, monkeypatch):
    def parts_made_afresh():
        for part in tmp_path.glob("work/parts/*.tar"):
            part.unlink()
        resize()
        return set(tmp_path.glob("work/parts/*.tar"))

    first = parts_made_afresh()
    assert parts_made_afresh() == first
    monkeypatch.setattr(plan, "_ENCODING", plan._ENCODING + 1)
    assert parts_made_afresh().isdisjoint(first)
