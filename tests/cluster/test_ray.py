"""`--executor ray`, on a real cluster of one node."""

import errno
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import time
import types
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

from prep.errors import PrepError, UsageError
from prep.executors.ray import map_on_ray
from tests.cluster.support import daemon, freeze_worker, output, started, until
from tests.helpers import PREP, command, digests, put, put_pictures

RAY = Path(sys.executable).with_name("ray")
ADDRESS = "127.0.0.1:6379"
ON_RAY = ["--executor", "ray"]


@pytest.fixture(scope="module")
def cluster(ray_home):
    """Yields a folder whose content the cluster's node cannot see."""
    import ray

    hidden = ray_home / "hidden"
    hidden.mkdir()
    output(RAY, "get-auth-token", "--generate")  # Into the scratch home.
    blind = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs "$0" && exec "$@"', hidden]
    start = [RAY, "start", "--head", "--block", "--num-cpus=2", "--object-store-memory=100000000"]
    quiet = ["--node-ip-address=127.0.0.1", "--include-dashboard=false", "--disable-usage-stats"]
    log = ray_home / "head.log"
    with (
        daemon(*blind, *start, *quiet, log=log, ready=lambda: "Ray runtime started" in log.read_text()),
        ray.init(address=ADDRESS),
    ):
        yield hidden


def error_of(done):
    """The one sentence of a command that failed."""
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    error = done.stderr.splitlines()[-1]
    assert error.startswith("Error: "), done.stderr
    return error


def freeze_writer(folder):
    """Stop the worker that is in the middle of a file in `folder`, if there is one, and return its id."""
    for temporary in folder.glob(".*.tar.*.tmp"):
        for link in Path("/proc").glob("[0-9]*/fd/*"):
            with suppress(OSError):
                if link.readlink() == temporary:
                    pid = int(link.parts[2])
                    assert Path(f"/proc/{pid}/cmdline").read_bytes().startswith(b"ray::")
                    os.kill(pid, signal.SIGSTOP)
                    time.sleep(0.1)
                    if temporary.exists():
                        return pid
                    os.kill(pid, signal.SIGCONT)
    return None


def test_stages_give_the_bytes_of_a_local_run_though_a_worker_is_killed(cluster, source, expected, tmp_path):
    work, out = tmp_path / "work", tmp_path / "out"
    with started("resize", source, work, "--size", 96, "--json", *ON_RAY) as resize:
        os.kill(until(lambda: freeze_writer(work / "parts"), pause=0.005), signal.SIGKILL)
        summary, notices = resize.communicate(timeout=300)
    assert resize.returncode == 0, notices
    assert (json.loads(summary)["kept"], json.loads(summary)["rejected"]) == (510, 1)

    named = {**os.environ, "RAY_ADDRESS": ADDRESS}
    for stage in (
        ["dedupe", "work", *ON_RAY],
        ["split", "work"],
        ["shard", "work", "out", "--shard-size", "300KB", *ON_RAY],
    ):
        done = command(*stage, cwd=tmp_path, env=named)
        assert done.returncode == 0, done.stderr
    assert digests(out) == expected


def test_dedupe_gives_the_same_though_a_worker_is_killed_during_the_search(cluster, source, tmp_path):
    import prep

    local, work = tmp_path / "local", tmp_path / "work"
    for each in (local, work):
        prep.resize(source, each, size=96, workers=1)
    prep.dedupe(local, workers=1)
    with started("dedupe", work, *ON_RAY) as dedupe:
        until(lambda: list(work.glob("cache/dedupe/*/neighbours-outline-*")), pause=0.005)
        until(lambda: freeze_worker(psutil.Process()), 60, pause=0.001).kill()
        _, notices = dedupe.communicate(timeout=300)
    assert dedupe.returncode == 0, notices
    assert digests(work / "tables") == digests(local / "tables")


def test_sigterm_stops_the_workers_and_the_same_command_finishes(cluster, source, expected, tmp_path):
    run = ["run", source, tmp_path / "out", "--size", 96, "--shard-size", "300KB", *ON_RAY]
    with started(*run) as first:
        worker = until(lambda: freeze_writer(tmp_path / "out.work/parts"), pause=0.005)
        first.terminate()
        time.sleep(1)
        os.kill(worker, signal.SIGCONT)
        _, notices = first.communicate(timeout=60)
    assert (first.returncode, "Traceback" in notices) == (128 + signal.SIGTERM, False), notices
    done = command(*run)
    assert done.returncode == 0, done.stderr
    assert digests(tmp_path / "out") == expected


@pytest.mark.parametrize(
    ("stage", "unseen"), [("resize", "src"), ("resize", "work"), ("dedupe", "work"), ("shard", "out")]
)
def test_a_folder_that_a_node_cannot_see_is_named(cluster, stage, unseen, tmp_path):
    import prep

    paths = {name: tmp_path / name for name in ("src", "work", "out")} | {unseen: cluster / tmp_path.name}
    src, work, out = paths.values()
    put_pictures(src, [f"a/{number}.jpg" for number in range(4)])
    arguments = {"resize": (src, work), "dedupe": (work,), "shard": (work, out)}[stage]
    if stage != "resize":
        prep.resize(src, work)
    with pytest.raises(PrepError, match=f"node {socket.gethostname()} cannot see {paths[unseen]};"):
        getattr(prep, stage)(*arguments, executor="ray")


def test_a_node_with_other_libraries_is_refused(cluster, source, tmp_path):
    put(cluster / "site/pillow_heif-0.1.dist-info/METADATA", "Name: pillow-heif\nVersion: 0.1\n")
    older = {**os.environ, "PYTHONPATH": str(cluster / "site")}
    done = command("resize", source, tmp_path / "work", *ON_RAY, env=older)
    assert "where this machine has pillow-heif 0.1" in error_of(done)
    assert not list(tmp_path.glob("work/parts/*.tar"))


def test_a_node_that_cannot_import_the_package_is_reported(cluster, monkeypatch):
    # As when shardprep is not installed there, the task names a module that only this side has.
    here_only = types.ModuleType("prep.here_only")
    exec("def attempt(*args): ...", vars(here_only))
    monkeypatch.setitem(sys.modules, here_only.__name__, here_only)
    monkeypatch.setattr(sys.modules["prep"], "here_only", here_only, raising=False)
    monkeypatch.setattr("prep.executors.ray._attempt", here_only.attempt)
    with pytest.raises(PrepError, match="A Ray node lacks shardprep"):
        list(map_on_ray(abs, [0], None))


def test_a_user_without_the_clusters_token_is_told_so(cluster, source, tmp_path):
    put(tmp_path / "ray_bootstrap_config.yaml", "{}")
    done = command("resize", source, tmp_path / "work", *ON_RAY, env={**os.environ, "HOME": str(tmp_path)})
    assert "token" in error_of(done)


@pytest.mark.parametrize(("workers", "in_flight"), [(1, 1), (3, 3), (None, 4)])
def test_parts_are_drawn_only_as_there_is_room(cluster, workers, in_flight):
    drawn, results, ahead = [], {}, []
    for number, result in map_on_ray(lambda n: n * n, (drawn.append(n) or n for n in range(12)), workers):
        ahead.append(len(drawn) - len(results))
        results[number] = result
    assert results == {n: n * n for n in range(12)}
    assert max(ahead) == in_flight


def test_arrays_stay_writable_both_ways(cluster):
    [(_, result)] = map_on_ray(lambda array: np.negative(array, out=array), [np.ones(100_000)], None)
    result += 1
    assert not result.any()


@pytest.mark.parametrize(
    "error",
    [
        PrepError("Mend it."),
        UsageError("Ask otherwise."),
        OSError(errno.ENOSPC, "No room", "/a/file"),
        FileNotFoundError(errno.ENOENT, "Gone", "/gone/everywhere"),
    ],
    ids=repr,
)
def test_a_workers_error_is_raised_as_itself_and_not_retried(cluster, error, tmp_path):
    def fail(_):
        (tmp_path / str(time.time_ns())).touch()
        raise error

    with pytest.raises(type(error)) as raised:
        list(map_on_ray(fail, [0], None))
    assert (raised.type, str(raised.value)) == (type(error), str(error))
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("ending", ["closed", "failed"])
def test_running_parts_are_stopped_before_control_returns(cluster, ending, tmp_path):
    pulse = tmp_path / "pulse"

    def work(number):
        while number == 0:
            with pulse.open("a") as file:
                file.write(".")
            time.sleep(0.001)
        while not pulse.exists():
            time.sleep(0.05)
        if ending == "failed":
            raise PrepError("Stop.")

    with closing(map_on_ray(work, itertools.count(), 2)) as results, suppress(PrepError):
        assert next(results) == (1, None)
    last = pulse.stat().st_size
    time.sleep(2)
    assert pulse.stat().st_size == last


@pytest.mark.parametrize("death", [signal.SIGALRM, signal.SIGSEGV], ids=["hang", "crash"])
def test_a_part_is_tried_again_after_the_deaths_that_a_decoder_can_cause(cluster, death, tmp_path):
    def die_once(_):
        if not (tmp_path / "tried").exists():
            (tmp_path / "tried").touch()
            signal.raise_signal(death)
            return "survived"
        return "retried"

    assert list(map_on_ray(die_once, [0], None)) == [(0, "retried")]


def test_a_part_that_kills_every_worker_ends_the_run(cluster, tmp_path):
    def die(_):
        (tmp_path / str(os.getpid())).touch()
        os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(PrepError, match="Ray could not finish a part"):
        list(map_on_ray(die, [0], None))
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ({}, "No Ray cluster is running"),
        ({"RAY_ADDRESS": "local"}, "does not name a running Ray cluster"),
        ({"RAY_ADDRESS": "127.0.0.1:port"}, "does not name a running Ray cluster"),
        ({"RAY_ADDRESS": "127.0.0.1:9"}, "No Ray cluster answers at 127.0.0.1:9"),
        ({"RAY_TMPDIR": "crashed"}, "No Ray cluster answers at 127.0.0.1:9"),
        ({"RAY_ADDRESS": ADDRESS}, "This machine is not a node"),
        ({"PYTHONPATH": "without-ray"}, "pip install 'shardprep[ray]'"),
    ],
    ids=str,
)
def test_without_a_cluster_to_join_none_is_started(cluster, setting, complaint, tmp_path):
    put_pictures(tmp_path / "src", ["a.jpg"])
    put(tmp_path / "crashed/ray/ray_current_cluster", "127.0.0.1:9")
    put(tmp_path / "without-ray/ray.py", "raise ModuleNotFoundError('ray')")
    # In a process namespace of its own, the command finds no Ray on "its machine".
    elsewhere = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    done = subprocess.run(
        [*elsewhere, PREP, "resize", "src", "work", *ON_RAY],
        env={**os.environ, "RAY_TMPDIR": str(tmp_path), **setting},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert complaint in error_of(done)
    assert not list(tmp_path.rglob("session_*"))
