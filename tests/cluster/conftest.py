"""These tests build images and start daemons, so only `make test-cluster` (run.sh) collects them."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.helpers import command, digests, put, texture

if "SHARDPREP_TEST_CACHE" not in os.environ:
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="session")
def isolated():
    """Let no daemon start where it could reach another machine, or outlive the tests."""
    links = json.loads(subprocess.check_output(["ip", "-json", "address"]))
    addressed = {link["ifname"] for link in links if link["addr_info"]}
    if addressed != {"lo"} or os.getppid() != 1:
        pytest.fail("Ray and Slurm start only in the namespaces that tests/cluster/run.sh makes.")


@pytest.fixture(scope="module")
def ray_home(isolated):
    """Ray's home. A head that finds no bootstrap file there asks cloud metadata addresses about its host."""
    # Socket paths are short, which rules out pytest's folders.
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        pytest.MonkeyPatch.context() as patch,
    ):
        put(Path(folder, "ray_bootstrap_config.yaml"), "{}")
        patch.setenv("HOME", folder)
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_USAGE_STATS_REPORT_URL", "http://127.0.0.1:9")  # It reports that they are off.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("RAY_worker_niceness", "0")  # At Ray's 15, workers starve on a busy machine.
        patch.delenv("RAY_ADDRESS", raising=False)
        yield Path(folder)


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """Enough pictures for four parts, with copies for dedupe to find and a file to reject."""
    root = tmp_path_factory.mktemp("source") / "my $photos 'a' *"
    for seed in range(500):
        put(root / f"class{seed % 3}" / f"{seed}.jpg", texture(seed, 160, 120))
    for seed in range(10):
        put(root / f"class{seed % 3}" / f"copy{seed}.png", texture(seed, 128, 96))
    put(root / "class0" / "broken.jpg", b"no picture")
    return root


@pytest.fixture(scope="session")
def expected(source, tmp_path_factory):
    """The digests of the dataset that one process makes with `--size 96` and `--shard-size 300KB`."""
    folder = tmp_path_factory.mktemp("local")
    options = ["--size", 96, "--shard-size", "300KB", "--workers", 1]
    done = command("run", source, folder / "out", *options)
    assert done.returncode == 0, done.stderr
    assert len(list(folder.glob("out.work/parts/*.tar"))) >= 4
    assert len(list(folder.glob("out/*.tar"))) >= 6
    return digests(folder / "out")
