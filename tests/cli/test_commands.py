"""The `prep` command, run as a user would."""

import csv
import io
import json
import os
import pty
import re
import resource
import shlex
import signal
import subprocess
import sys
import termios
import time
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

import prep
from prep.cli.commands import COMMANDS
from tests.helpers import PREP, command, digests, put, put_pictures

NAMES = [f"{'ab'[i % 2]}/p{i // 2}_{i}.jpg" for i in range(20)]


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put_pictures(tmp_path / "src", NAMES)


def the_error(done, status=1):
    assert done.returncode == status, done.stderr
    assert done.stdout == ""
    assert done.stderr.splitlines()[-1].startswith("Error: ")
    return done.stderr.splitlines()[-1]


@pytest.mark.parametrize("subcommand", COMMANDS, ids=lambda subcommand: subcommand.name)
def test_the_examples_in_each_help_parse(subcommand):
    examples = re.findall(
        rf"^ +prep {subcommand.name} (.*?)(?: [|>] |$)", command(subcommand.name, "-h").stdout, re.M
    )
    assert len(examples) >= 2
    for example in examples:
        subcommand.make_context(subcommand.name, shlex.split(example))


def test_help_imports_no_heavy_library():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "prep", "run", "--help"], capture_output=True
    )
    loaded = {line.split(b"|")[-1].strip().decode() for line in imports.stderr.splitlines()}
    assert "click" in loaded
    assert loaded.isdisjoint({"numpy", "pyarrow", "PIL", "torch", "tqdm", "scipy"})


def test_run_equals_the_four_commands_and_the_functions():
    before = digests("src")
    pattern = r"(p\d+)_"
    summary = json.loads(command("run", "src", "a", "--group-pattern", pattern, "--seed", 3, "--json").stdout)
    assert summary["shard"]["samples"] == {"train": 16, "val": 2, "test": 2}
    for arguments in (
        ["resize", "src", "work"],
        ["dedupe", "work"],
        ["split", "work", "--group-pattern", pattern, "--seed", 3],
        ["shard", "work", "b", "--seed", 3],
        ["verify", "b"],
    ):
        done = command(*arguments)
        assert (done.returncode, done.stdout.split(":")[0]) == (0, arguments[0])
    prep.run("src", "c", group_pattern=pattern, seed=3)
    assert digests("a") == digests("b") == digests("c")
    assert digests("src") == before


def test_flags_override_a_recipe_and_unknown_keys_are_errors(tmp_path):
    put(tmp_path / "recipe.toml", 'size = 24\nformat = "lmdb"\ngroup-by = "none"\n')
    assert command("run", "src", "out", "--config", "recipe.toml", "--size", 16).returncode == 0
    settings = json.loads((tmp_path / "out/manifest.json").read_text())["settings"]
    assert (settings["resize"]["size"], settings["shard"]["format"]) == (16, "lmdb")
    put(tmp_path / "recipe.toml", "qualty = 80")
    assert "'quality'" in the_error(command("run", "src", "out", "--config", "recipe.toml"), 2)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("run nowhere out", 1, "nowhere does not exist"),
        ("run empty out", 1, "empty holds no images"),
        ("run src theirs", 1, "theirs holds files that are not a dataset"),
        ("run src out --work theirs", 1, "theirs holds files that are not a workspace"),
        ("run src theirs/thesis.tex", 1, "is a file"),
        ("run src src/out", 1, "inside the source"),
        ("run src out --work out/work", 1, "keep them apart"),
        ("run src out --group-by patient", 2, "patient"),
        ("run src out --labels nothing.csv", 1, "nothing.csv"),
        ("resize theirs/thesis.tex work", 1, "neither a zip nor a tar"),
        ("dedupe theirs", 1, "not a workspace"),
        ("verify theirs", 1, "no manifest.json"),
        ("run src out --shard-size lots", 2, "--shard-size"),
        ("run src out --quality 0", 2, "--quality"),
        ("resize src work --task 3/3", 2, "--task"),
    ],
)
def test_bad_input_is_one_sentence_and_harms_nothing(tmp_path, arguments, status, words):
    (tmp_path / "empty").mkdir()
    put(tmp_path / "theirs/thesis.tex", "years of work")
    before = digests(tmp_path)
    assert words in the_error(command(*arguments.split()), status)
    after = digests(tmp_path)
    assert before.items() <= after.items()
    assert not any(name.endswith((".tar", "manifest.json", "resize.json")) for name in after)


def test_a_stale_stage_names_the_command_to_run(tmp_path):
    prep.run("src", "out", work="work")
    put_pictures(tmp_path / "src", ["a/p0_new.jpg"], 99)
    prep.resize("src", "work")
    assert "run `prep dedupe " in the_error(command("shard", "work", "out"))
    listed = command("list", "work")
    assert ("stale" in listed.stderr, listed.stdout.count("\n")) == (True, 22)
    prep.dedupe("work")
    assert "run `prep split " in the_error(command("shard", "work", "out"))
    assert command("verify", "out").returncode == 0


@pytest.mark.parametrize("stage", ["resize", "wds", "lmdb"])
def test_no_room_to_write_leaves_nothing_that_looks_finished(tmp_path, stage):
    prep.run("src", "expected", format="wds" if stage == "resize" else stage)
    arguments = ["run", "src", "out", "--format", "wds" if stage == "resize" else stage]
    if stage != "resize":
        prep.resize("src", "out.work")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000 if stage == "resize" else 50_000,) * 2)

    if stage != "resize":
        prep.dedupe("out.work")
    assert "no room to write" in the_error(command(*arguments, preexec_fn=limit))
    assert not (tmp_path / "out/manifest.json").exists()
    assert command(*arguments).returncode == 0
    assert digests("out") == digests("expected")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_worker_and_goes_on_to_the_same_bytes(tmp_path, number):
    noise = np.random.default_rng(0).integers(0, 256, (900, 1200, 3), np.uint8)
    content = put(tmp_path / "noise.jpg", Image.fromarray(noise)).read_bytes()
    for i in range(60):
        put(tmp_path / f"src/a/noise{i}.jpg", content + bytes([i]))
    job = subprocess.Popen([PREP, "run", "src", "out", "--workers", "2"], stderr=subprocess.PIPE, text=True)
    while not list(tmp_path.glob("out.work/parts/*.parquet")):
        assert job.poll() is None
        time.sleep(0.002)
    job.send_signal(number)
    _, errors = job.communicate(timeout=60)  # returns once every worker has closed stderr
    assert job.returncode == (-number if number == signal.SIGKILL else 128 + number)
    assert "Traceback" not in errors
    assert prep.run("src", "out").resize.decoded < 80
    prep.run("src", "clean")
    assert digests("out") == digests("clean")


def test_names_stay_text_in_csv_and_on_the_terminal(tmp_path):
    put_pictures(tmp_path / "odd", ['=HYPERLINK("x"),/1.jpg', "-1/1.jpg", "\x1b[2Jé/1.jpg"])
    assert "\x1b" not in command("resize", "odd", "work").stdout
    rows = list(csv.DictReader(io.StringIO(command("list", "work").stdout)))
    assert [row["label"] for row in rows] == ["\\x1b[2Jé", "-1", '\'=HYPERLINK("x"),']
    exact = map(json.loads, command("list", "work", "--format", "jsonl").stdout.splitlines())
    assert [row["label"] for row in exact] == ["\x1b[2Jé", "-1", '=HYPERLINK("x"),']


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    subprocess.run([PREP, "resize", "src", "work"], stderr=theirs, stdout=subprocess.DEVNULL, check=True)
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    assert b"resize:" in shown
    assert b"/20" in shown


def test_python_callers_get_the_same_checks():
    for options in (
        {"fit": "fill"},
        {"size": "big"},
        {"window": (5, 1)},
        {"background": "1,2,300"},
        {"window": 4095},
        {"labels": 3},
        {"commit_only": "false"},
    ):
        with pytest.raises(prep.UsageError, match=next(iter(options)).replace("_", "-")):
            prep.resize("src", "work", **options)
