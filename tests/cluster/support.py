"""What the cluster tests share."""

import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import yaml

from tests.helpers import PREP

ROOT = Path(__file__).parents[2]
MANIFEST = ROOT / "docker/kubernetes.yaml"


def output(*args, **options):
    """The stdout of a program that must succeed."""
    done = subprocess.run(list(map(str, args)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def until(condition, seconds=180, pause=0.1):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)
    return value


@contextmanager
def daemon(*args, log, ready):
    """Keep a program running, from the moment that `ready()` is true."""
    with log.open("wb") as file, subprocess.Popen(list(map(str, args)), stdout=file, stderr=file) as process:
        try:
            with suppress(AssertionError):
                until(lambda: process.poll() is not None or ready(), 60)
            assert ready(), log.read_text()
            yield
        finally:
            process.terminate()


def started(*args):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([PREP, *map(str, args)], **pipes)


def freeze_worker(ancestor):
    """Stop and return a Ray worker under this process that is in the middle of a part, if there is one."""
    for process in ancestor.children(recursive=True):
        with suppress(psutil.Error):
            if "ray::_attempt" in process.cmdline():
                process.suspend()
                if "ray::_attempt" in process.cmdline():
                    return process
                process.resume()
    return None


def kubernetes_jobs():
    return list(yaml.safe_load_all(MANIFEST.read_text()))


def containers(job):
    """A Job's containers, in the order in which they run."""
    pod = job["spec"]["template"]["spec"]
    return [*pod.get("initContainers", []), *pod["containers"]]
