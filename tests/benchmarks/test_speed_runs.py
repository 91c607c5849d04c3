"""The speed benchmark runs, at a tiny scale and with no peer installed. No figure is judged here."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from benchmarks.speed import install, photos
from benchmarks.speed.inputs import Input, Store
from benchmarks.speed.process import ROOT, Missing
from benchmarks.speed.runner import Runner
from tests.helpers import encoded, put, texture


@pytest.fixture(scope="module")
def messy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench") / 'Ann\'s "photos" $(x) `y` |'
    for seed in range(3):
        put(folder / f"trip {seed}" / "day [1]" / "it's.JPG", texture(seed, 300, 280))
    put(folder / "grey", encoded(texture(3).convert("L")))
    put(folder / "large.jpg", texture(4, 3264, 2448))
    put(folder / "cut.jpg", encoded(texture(5, 300, 280))[:3000])
    put(folder / "cmyk.jpg", texture(6).convert("CMYK"))
    put(folder / "png.jpg", encoded(texture(7), "PNG"))
    put(folder / ".hidden" / "a.jpg", texture(8))
    put(folder / "notes.txt", "not a photo")
    os.mkfifo(folder / "pipe.jpg")
    return folder


def make_bench(tmp_path, *variables, arguments=""):
    venv = Path(sys.executable).parent.parent
    tiny = f"--scale 0.001 --rounds 1 --workers 1 --no-install --peers {tmp_path} {arguments}"
    command = ["make", "-s", f"VENV={venv}", "-o", f"{venv}/installed-torch", "bench", *variables]
    done = subprocess.run([*command, f"ARGS={tiny}"], cwd=ROOT, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def test_only_sound_jpegs_are_picked_and_each_by_its_size(messy):
    large, ordinary = (photos.pick(messy, kind, 10) for kind in (photos.LARGE, photos.ORDINARY))
    assert [photo.path.name for photo in large] == ["large.jpg"]
    assert sorted(photo.path.name for photo in ordinary) == ["grey", "it's.JPG", "it's.JPG", "it's.JPG"]
    assert len(photos.pick(messy, photos.ORDINARY, 2)) == 2


def test_any_folder_gives_our_figures_with_the_peers_missing(messy, tmp_path):
    done = make_bench(tmp_path, f"PHOTOS={messy}", arguments="--only resize,shard,run,load-preload")
    assert done.returncode == 0, done.stdout + done.stderr
    measured = re.findall(r"^\| ([^|:]+) \| [\d.,]+ \| [\d.,]+ \|", done.stdout, re.MULTILINE)
    assert measured == [
        *("prep resize", "1/8 decode alone", "prep resize", "Pillow loop"),
        *("prep shard, tar", "prep shard, LMDB", "cp", "cp and sync", "prep run", "ShardLoader, preload"),
    ]
    for peer in ("pyvips", "img2dataset", "ShardWriter", "usual script", "FFCV, raw"):
        assert f"- {peer} is missing: not installed" in done.stdout
    assert "≥ 44 dB: met" in done.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["logs"]


def test_a_row_without_photos_says_so(tmp_path):
    put(tmp_path / "small" / "a.jpg", texture(0))
    done = make_bench(tmp_path, f"PHOTOS={tmp_path}/small", arguments="--only resize")
    assert re.search(r"Not run: .*small' has no sound JPEGs of 8 MP and more", done.stdout)
    assert "| Pillow loop | " in done.stdout


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ((), "name a folder of photos"),
        (("PHOTOS=-absent",), "is not a folder"),
        (("LARGE=docker",), "Nothing"),
    ],
)
def test_no_photos_is_a_clear_error(tmp_path, variables, message):
    done = make_bench(tmp_path, *variables)
    assert done.returncode
    assert message in done.stderr


def test_a_kept_input_is_made_again_exactly_when_what_it_came_from_changes(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.speed.inputs.ROOT", tmp_path)
    code, photo, made = put(tmp_path / "prep/a.py", "v1"), put(tmp_path / "a.jpg", texture(0)), []

    def make(store, item, folder):
        made.append(item.name)
        put(folder / "file", code.read_text()[:2])

    files = Input("files", "load", photos.ORDINARY, make)
    ours = Input("ours", "load", files, make, by_prep=True, by_content=True)
    theirs = Input("theirs", "load", ours, make)

    def remade(amount=1):
        made.clear()
        found = {photos.ORDINARY: [photos.Photo(photo, 1)]}
        Store(tmp_path / "kept", found, {"load": amount}, Runner(tmp_path, False, 1)).path(theirs)
        return made

    assert remade() == ["files", "ours", "theirs"]
    assert remade() == []
    code.write_text("v1, with the same output")
    assert remade() == ["ours"]
    code.write_text("v2")
    assert remade() == ["ours", "theirs"]
    put(photo, Image.new("RGB", (8, 8)))
    assert remade() == ["files", "ours"]
    shutil.rmtree(tmp_path / "kept/theirs")
    assert remade() == ["theirs"]
    assert remade(amount=2) == ["files", "ours", "theirs"]


def test_a_peer_that_lacks_a_library_names_its_package(tmp_path):
    peer = install.Peer("peer", (), libraries=(("no-such-library", "libnone-dev"),))
    with pytest.raises(Missing, match=r"apt-get install .*libnone-dev"):
        install.interpreter(peer, tmp_path, install=True)


def run_apart(script, log):
    """In a process of its own, since `run` makes its caller adopt orphans for good."""
    caller = (
        "import pathlib, sys; from benchmarks.speed.process import Missing, run\n"
        "try: print(run([sys.executable, '-c', sys.argv[1]], pathlib.Path(sys.argv[2])).cpu)\n"
        "except Missing as missing: print(missing)"
    )
    return subprocess.check_output([sys.executable, "-c", caller, script, log], cwd=ROOT, text=True).strip()


def test_a_worker_that_outlives_its_command_is_counted_and_ended(tmp_path):
    script = (
        "import os, time\n"
        "ready, done = os.pipe()\n"
        "if os.fork(): os.read(ready, 1); os._exit(0)\n"
        "while time.process_time() < 0.3: pass\n"
        "print(os.getpid(), time.process_time(), flush=True); os.write(done, b'.'); time.sleep(600)"
    )
    counted = float(run_apart(script, tmp_path / "log"))
    worker, spent = (tmp_path / "log").read_text().split()
    assert counted >= float(spent)
    assert not Path("/proc", worker).exists()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("import absent", "ModuleNotFoundError: No module named 'absent'"),
        ("import os; os.abort()", "Aborted"),
    ],
)
def test_a_crash_gives_its_cause_and_its_log(tmp_path, script, cause):
    assert run_apart(script, tmp_path / "log") == f"failed: {cause}; see {tmp_path}/log"
