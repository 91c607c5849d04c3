"""Decoders that crash or hang. No real file does that on demand, so every process gets a wrapped decoder."""

import os

import pytest

import prep
from tests.helpers import command, digests, put, put_pictures, rows

SITECUSTOMIZE = """
import ctypes, os, pathlib, signal, time
import prep.images

def prepare(data, *args, real=prep.images.prepare, **kwargs):
    if data.startswith(b"crash"):
        ctypes.string_at(0)
    if data.startswith(b"hang"):
        ctypes.PyDLL(None).sleep(600)  # holding the GIL
    if data.startswith(b"oom"):
        os.kill(os.getpid(), signal.SIGKILL)
    if data.startswith(b"ctrl-c"):
        parent = os.getppid()
        pathlib.Path("reaches-child" if os.getpgrp() == parent else "spares-child").touch()
        os.killpg(parent, signal.SIGINT)
        time.sleep(600)
    if data.endswith(b"once") and not pathlib.Path("killed").exists():
        pathlib.Path("killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return real(data, *args, **kwargs)

prep.images.prepare = prepare
"""


@pytest.fixture
def resize(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put_pictures(tmp_path / "src", [f"{i}.jpg" for i in range(8)])
    put(tmp_path / "site/sitecustomize.py", SITECUSTOMIZE)
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    return lambda *options, **how: command("resize", "src", "work", *options, env=environment, **how)


@pytest.mark.parametrize("workers", [1, 2])
def test_files_that_crash_or_hang_a_decoder_are_rejected_and_cost_nothing_else(tmp_path, resize, workers):
    prep.resize("src", "clean")
    for name in ("crash1", "crash2", "hang"):
        put(tmp_path / f"src/3{name}.jpg", name)
    assert resize("--workers", workers, "--decode-timeout", 2).returncode == 0
    reasons = {path: row["reason"] for path, row in rows("work").items() if row["status"] == "rejected"}
    assert sorted(reasons) == ["3crash1.jpg", "3crash2.jpg", "3hang.jpg"]
    assert "SIGSEGV" in reasons["3crash1.jpg"]
    assert "--decode-timeout" in reasons["3hang.jpg"]
    for work in ("work", "clean"):
        prep.shard(work, f"{work}-out")
    assert digests("work-out") == digests("clean-out")
    assert prep.resize("src", "work", decode_timeout=3).decoded == 1


def test_a_worker_killed_once_is_replaced(tmp_path, resize):
    put(tmp_path / "src/5.jpg", (tmp_path / "src/5.jpg").read_bytes() + b"once")
    assert resize().returncode == 0
    assert (tmp_path / "killed").exists()
    assert {row["status"] for row in rows("work").values()} == {"kept"}


def test_running_out_of_memory_fails_the_run_and_rejects_nothing(tmp_path, resize):
    put(tmp_path / "src/big.jpg", "oom")
    done = resize()
    assert done.returncode == 1
    assert "Memory ran out while decoding big.jpg" in done.stderr


def test_ctrl_c_in_a_dry_run_reaches_only_the_command(tmp_path, resize):
    put(tmp_path / "src/stop.jpg", "ctrl-c")
    assert resize("--dry-run", start_new_session=True).returncode == 130
    assert (tmp_path / "spares-child").exists()
