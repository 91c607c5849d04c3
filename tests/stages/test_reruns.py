"""A workspace remembers its whole command, and a refused command changes nothing."""

import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import prep
from prep.format import read_manifest
from prep.options.memory import merged
from prep.text import without_secrets
from tests.helpers import command, digests, put, put_pictures, rows, tar_samples

NAMES = [f"{'mn'[i % 2]}/p{i // 2}_{i}.jpg" for i in range(20)]


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put_pictures(tmp_path / "src", NAMES)


def run(source="src", **options):
    return prep.run(source, "out", workers=1, **options)


def table(names=NAMES, file="t.csv"):
    return put(Path(file), "file,label\n" + "".join(f"{n},{'xy'[i % 2]}\n" for i, n in enumerate(names)))


def state():
    records = {name: digest for name, digest in digests("out.work").items() if name.endswith(".json")}
    return digests("out"), records, rows("out.work")


@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.sampled_from([1, 2, None, "none"]))))
def test_each_option_has_the_last_value_that_it_was_given(commands):
    remembered, said = {}, {}
    for options in commands:
        remembered = merged(remembered, options)
        said |= {name: value for name, value in options.items() if value is not None}
        assert remembered == {name: value for name, value in said.items() if value != "none"}


def test_options_that_are_left_out_keep_their_values_from_any_folder(tmp_path, monkeypatch):
    put(tmp_path / "benchmark/0.jpg", (tmp_path / "src" / NAMES[0]).read_bytes())
    options = {"size": 24, "exclude": "p9_*", "against": "benchmark", "format": "lmdb", "ignore_exif": True}
    run(labels=table(), group_pattern=r"(p\d+)_", ratios=(6, 2, 2), seed=3, **options)
    before = state()
    monkeypatch.chdir("src")
    again = prep.run(".", "../out", workers=1)
    for stage in (prep.dedupe, prep.split):
        stage("../out.work")
    monkeypatch.chdir(tmp_path)
    assert (again.changed, state()) == ([], before)


def test_an_exclusion_that_the_shell_completed_holds_from_elsewhere_and_after_its_files_go(monkeypatch):
    run(exclude=f"src/{NAMES[0]}")
    monkeypatch.chdir("out")
    assert prep.run("../src", "../out", workers=1).resize.kept == 19
    os.remove(f"../src/{NAMES[0]}")
    assert prep.run("../src", "../out", workers=1).resize.kept == 19


def test_none_clears_an_option_and_the_summary_says_what_changed():
    run(labels=table(), label_col="label", size=24, exclude="p9_*", ignore_exif=True, quality=70)
    done = command("run", "src", "out", "--labels", "none", "--size", "none", "--no-ignore-exif")
    assert "As last time: --exclude 'p9_*' --quality 70" in done.stderr
    assert "--size 256 (was --size 24), --no-ignore-exif (was --ignore-exif)" in done.stdout
    assert read_manifest("out").classes == ("m", "n")
    assert len(tar_samples("out")) == 18


def test_resplit_keeps_the_groups_and_is_not_remembered():
    run(group_pattern=r"(p\d+)_")
    run(resplit=True, seed=5)
    assert len({(path.split("_")[0][2:], row["split"]) for path, row in rows("out.work").items()}) == 10
    with pytest.raises(prep.UsageError, match="--resplit"):
        run(seed=6)


def test_each_dataset_of_a_workspace_keeps_its_own_format():
    run(format="lmdb")
    assert [prep.shard("out.work", out).format for out in ("other", "out")] == ["wds", "lmdb"]


def test_a_command_that_is_refused_at_its_last_stage_changes_nothing(tmp_path):
    run()
    put(tmp_path / "out/train-000000.lmdb", "not ours")
    before = state()
    put_pictures(tmp_path / "src", ["a/new.jpg"], 99)
    with pytest.raises(prep.PrepError, match="not part of the dataset"):
        run(size=16, format="lmdb", resplit=True)
    assert state() == before
    os.remove("src/a/new.jpg")
    assert run().resize.decoded == 0
    assert state() == before


def another_source():
    shutil.rmtree("src")
    put_pictures(Path("src"), ["x/1.jpg", "y/1.jpg"], 100)


def another_folder_on_top():
    Path("src").rename("batch1")
    put_pictures(Path("src"), ["batch2/m/1.jpg"], 100)
    Path("batch1").rename("src/batch1")


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda: shutil.rmtree("src/m"), {}, "10 missing from the source"),
        (another_source, {"overwrite": True}, "20 missing from the source"),
        (lambda: table(NAMES[:8]), {"labels": "t.csv"}, "12 left out"),
        (lambda: Path("src/m").rename("src/moved"), {}, "10 losing their class"),
        (lambda: [path.unlink() for path in Path("src").glob("m/*.txt")], {}, "10 losing their caption"),
    ],
)
def test_a_large_loss_stops_until_it_is_allowed(change, options, cause):
    for name in NAMES:
        put(Path("src", name).with_suffix(".txt"), "a caption")
    run()
    before = state()
    change()
    with pytest.raises(prep.PrepError, match=f"{cause}.*--allow-loss"):
        run(**options)
    assert state() == before
    run(allow_loss=True, **options)
    assert digests("out") != before[0]


def test_a_stop_ends_with_the_command_that_goes_on():
    run()
    shutil.rmtree("src/m")
    assert command("resize", "src", "out.work").stderr.endswith("\n  prep resize src out.work --allow-loss\n")


def test_moved_files_small_losses_and_exclusions_do_not_stop():
    run()
    for path in Path("src").glob("*/*.jpg"):
        path.rename(path.with_name(f"renamed-{path.name}"))
    os.remove("src/m/renamed-p0_0.jpg")
    assert run().resize.kept == 19
    assert run(exclude="n").resize.kept == 9


def spoil(pattern, how):
    (path,) = Path("out.work").glob(pattern)
    path.unlink() if how == "lost" else path.write_bytes(path.read_bytes()[:20])
    return path.name


@pytest.mark.parametrize("how", ["lost", "cut"])
def test_what_can_be_made_again_is(how):
    run(size=24, group_pattern=r"(p\d+)_")
    before = state()
    for pattern in ("resize.json", "dedupe.json", "command.json", "tables/resize-*", "tables/dedupe-rows-*"):
        spoil(pattern, how)
        run()
        assert (digests("out"), rows("out.work")) == before[::2]


def test_a_run_makes_a_damaged_part_again_by_itself():
    run()
    before = digests("out")
    shutil.rmtree("out")
    with next(Path("out.work/parts").glob("*.tar")).open("r+b") as part:
        part.seek(600)
        part.write(b"damage")
    run()
    assert digests("out") == before


@pytest.mark.parametrize("how", ["lost", "cut"])
@pytest.mark.parametrize("pattern", ["split.json", "history.json", "tables/split-placements-*"])
def test_a_record_that_cannot_be_made_again_is_named_every_time(pattern, how):
    run()
    before, name = digests("out"), spoil(pattern, how)
    for attempt in [run, run, *[lambda: prep.shard("out.work", "out")] * pattern.endswith(".json")]:
        with pytest.raises(prep.PrepError, match=f"{name} is .*--resplit"):
            attempt()
    assert digests("out") == before
    assert run(resplit=True, overwrite=True).split.new == 20


@pytest.mark.parametrize("name", ["exclude", "include", "labels", "against", "val"])
def test_an_option_that_the_workspace_did_not_store_must_be_given_again(tmp_path, name):
    put_pictures(tmp_path / "other", ["m/1.jpg", "n/1.jpg"], 50)
    option = {name: {"exclude": "p9_*", "include": "p[0-8]*", "labels": table()}.get(name, "other")}
    run(size=24, **option)
    before = digests("out")
    os.remove("out.work/command.json")  # which version 1 did not have
    with pytest.raises(prep.UsageError, match=f"last made with --{name}"):
        run()
    run(**option)
    run()
    assert digests("out") == before


def test_a_workspace_of_a_newer_version_is_refused():
    run()
    put(Path("out.work/workspace.json"), json.dumps({"format": "shardprep-workspace", "version": 3}))
    with pytest.raises(prep.PrepError, match="upgrade shardprep"):
        run()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "See https://me:p@ss@host/a.zip?sig=1&b=2; then s3://b/c?x=1.",
            "See https://host/a.zip; then s3://b/c.",
        ),
        ("'ftp://token@host:21/a@b.csv'", "'ftp://host:21/a@b.csv'"),
        ("Is a?.jpg from me@host?", "Is a?.jpg from me@host?"),
    ],
)
def test_a_url_is_shown_without_its_secrets(text, shown):
    assert without_secrets(text) == shown


def test_a_dataset_that_is_split_anew_keeps_its_groups_whole():
    run(group_pattern=r"(p\d+)_")
    prep.run("out", "again", resplit=True, ratios="1/1", seed=1, workers=1)
    assert len({(path.split("_")[0][2:], row["split"]) for path, row in rows("again.work").items()}) == 10
    assert not prep.audit("again", workers=1).leaking
