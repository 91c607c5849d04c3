"""A workspace remembers its whole command, and a refused command changes nothing."""

import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import prep
from prep.commands.steps import step
from prep.format import read_manifest
from prep.options.dedupe import DedupeOptions
from prep.options.memory import merged
from prep.text import without_secrets
from prep.workspace import Workspace
from tests.helpers import command, digests, put, put_pictures, rows, tar_samples

NAMES = [f"{'mn'[i % 2]}/p{i // 2}_{i}.jpg" for i in range(20)]


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put_pictures(tmp_path / "src", NAMES)


def run(source="src", **options):
    return prep.run(source, "out", workers=1, **options)


def table(names=NAMES, labels="xy"):
    return put(Path("t.csv"), "file,label\n" + "".join(f"{n},{labels[i % 2]}\n" for i, n in enumerate(names)))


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
    assert read_manifest("out").schema.label.classes == ("m", "n")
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
        (lambda: table(NAMES[:8]), {"labels": "t.csv"}, "12 of 20 images"),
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
    content = {"cut": path.read_bytes()[:20], "garbled": path.read_bytes().replace(b"o", b"u", 3)}.get(how)
    path.unlink() if content is None else path.write_bytes(content)
    return path.name


@pytest.mark.parametrize("how", ["lost", "cut", "garbled"])
def test_what_can_be_made_again_is(how):
    run(size=24, group_pattern=r"(p\d+)_", labels=table(labels="01"), exclude="p9_*")
    before = state()
    records = (f"{name}.json" for name in ("resize", "dedupe", "command", "command.spare", "workspace"))
    for pattern in (*records, "tables/resize-*", "tables/dedupe-rows-*"):
        spoil(pattern, how)
        run()
        assert (digests("out"), rows("out.work")) == before[::2]


def test_the_cached_copy_of_a_benchmark_is_made_again(tmp_path):
    put(tmp_path / "benchmark/0.jpg", (tmp_path / "src" / NAMES[0]).read_bytes())
    run(against="benchmark")
    spoil("cache/against/*/history.json", "cut")
    assert run().dedupe.withheld == 1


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


@pytest.mark.parametrize(("name", "word"), [("history.json", '"m"'), ("split.json", '"seed": 0')])
def test_a_promise_that_is_garbled_and_still_json_is_named(name, word):
    run()
    record = Path("out.work", name)
    record.write_text(record.read_text().replace(word, word.replace("m", "k").replace("0", "1")))
    with pytest.raises(prep.PrepError, match=f"{name} is damaged"):
        run()


def as_version_1():
    for path in Path("out.work").glob("command*.json"):
        path.unlink()
    for stage in ("resize", "dedupe", "split"):
        record = json.loads(Path(f"out.work/{stage}.json").read_text())
        del record["checksum"]
        record["details"].pop("annotated_by", None)
        put(Path(f"out.work/{stage}.json"), json.dumps(record))


def test_version_1_asks_at_once_for_the_options_that_it_did_not_store(tmp_path):
    put_pictures(tmp_path / "other", ["1.jpg"], 50)
    options = {"include": "p[1-9]*", "exclude": "p9_*", "labels": table(labels="01"), "against": "other"}
    run(size=24, **options)
    before = digests("out")
    as_version_1()
    with pytest.raises(prep.UsageError, match="--include and --exclude and --labels and --against"):
        run()
    run(**options)
    run()
    assert digests("out") == before


def test_version_1_keeps_its_other_sources(tmp_path):
    for seed, split in enumerate(("val", "test"), 1):
        put_pictures(tmp_path / f"my-{split}", ["m/1.jpg", "n/1.jpg"], 50 * seed)
    run(val="my-val", test="my-test")
    before = digests("out")
    as_version_1()
    run(val="my-val")
    assert digests("out") == before


def test_version_1_does_not_pass_to_another_label_column_unasked():
    put(
        Path("t.csv"), "file,label,grade\n" + "".join(f"{n},{i % 2},{i // 10}\n" for i, n in enumerate(NAMES))
    )
    run(labels="t.csv", label_col="grade")
    as_version_1()
    with pytest.raises(prep.PrepError, match=r"10 with another label.*--label-col"):
        run(labels="t.csv")


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_project_that_is_moved_or_copied_reads_its_own_files(carry, tmp_path, monkeypatch):
    put_pictures(tmp_path / "benchmark", ["1.jpg"], 50)
    shutil.move("src", "old/src")
    monkeypatch.chdir("old")
    run(labels=table(), against="../benchmark", format="lmdb")
    shutil.rmtree("out")
    carry(tmp_path / "old", tmp_path / "deeper/new")
    monkeypatch.chdir(tmp_path / "deeper/new")
    table(NAMES[:18])
    again = run()
    assert (again.changed, again.resize.kept, again.shard.format) == ([], 18, "lmdb")


def test_corrections_whose_file_was_away_are_read_again_when_it_is_back():
    run(overrides=put(Path("o.csv"), f"action,path\ndrop,{NAMES[0]}\n"))
    os.remove("o.csv")
    assert (run().changed, len(tar_samples("out"))) == ([], 19)
    put(Path("o.csv"), f"action,path\ndrop,{NAMES[0]}\ndrop,{NAMES[1]}\n")
    run()
    assert len(tar_samples("out")) == 18


def test_an_exclusion_that_only_a_task_has_seen_holds_back_the_later_stages():
    run()
    prep.resize("src", "out.work", exclude="p9_*", task="0/1", workers=1)
    with pytest.raises(prep.PrepError, match=r"resize stage .* is unfinished"):
        prep.shard("out.work", "out")
    assert prep.resize("src", "out.work", commit_only=True).kept == 18


def test_an_unset_argument_leaves_an_option_to_the_recipe():
    recipe = put(Path("r.toml"), 'exclude = "p9_*"')
    assert run(config=recipe, exclude=None).resize.kept == 18
    assert prep.resize("src", "work", config=recipe, exclude=None, workers=1).kept == 18


def test_a_dataset_that_cannot_be_written_costs_the_workspace_nothing():
    run()
    before = state()
    os.symlink("unmounted", "elsewhere")
    with pytest.raises(OSError, match="elsewhere"):
        prep.run("src", "elsewhere/out", work="out.work", resplit=True, seed=4, workers=1)
    with pytest.raises(prep.UsageError, match="web server"):
        prep.run("src", "http://127.0.0.1:1/out", work="out.work", resplit=True, workers=1)
    assert state() == before


def test_no_report_outlasts_an_image_that_it_may_show():
    run()
    shutil.copy("out.work/report.html", "out.work/refused.html")
    prep.resize("src", "out.work", exclude="p9_*", workers=1)
    assert not list(Path("out.work").glob("*.html"))


def test_a_caption_leaves_the_workspace_with_its_image():
    for name in NAMES:
        put(Path("src", name).with_suffix(".txt"), name)
    run(labels=table(NAMES[1:]))
    workspace = Workspace.open("out.work")
    assert set(workspace.table(workspace.resized())["text"].to_pylist()) == {None, *NAMES[1:]}


def test_a_changed_url_is_reported_without_its_secrets():
    run()
    changed = step(DedupeOptions, {"work": "out.work"}, {"against": "https://me:pw@host/b.zip?t=1"}).changed
    assert changed == ["--against 'https://host/b.zip' (was --against none)"]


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
        ("https://host/bob's data.zip?a='x'&sig=1 is gone.", "https://host/bob's data.zip is gone."),
        ("s3://KEY:a/b c@bucket/x and http:/me:pw@host/x?t=1", "s3://bucket/x and http:/host/x"),
        ("http://host:80/a@b, or s3://b: did me@host mean 'a?.jpg'?",) * 2,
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
