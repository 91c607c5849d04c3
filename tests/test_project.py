"""The package as a whole: its wheel, its demo and its Slurm script."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.helpers import put, put_pictures
from tests.kernel.support import CAN_RUN

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("compiler", ["cc", "false"])
def test_the_wheel_runs_outside_the_checkout_and_without_torch(tmp_path, compiler):
    for name in ("prep", "loaders"):
        shutil.copytree(ROOT / name, tmp_path / "project" / name, ignore=shutil.ignore_patterns("*.so"))
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, tmp_path / "project")
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "wheel",
            "--no-build-isolation",
            "--no-deps",
            "--no-index",
            "./project",
        ],
        cwd=tmp_path,
        env={**os.environ, "CC": compiler, "CFLAGS": "-Wall -Wextra -Werror"},
        check=True,
    )
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    (site / "torch.py").write_text("raise SystemExit('torch was imported')")
    put_pictures(tmp_path / "src", [f"{i % 2}/{i}.jpg" for i in range(20)])
    script = (
        "import loaders, prep.kernel; prep.run('src', 'out'); prep.report('out.work')\n"
        "loaders.batch_generator\n"
        "print(prep.__file__, loaders.__file__, prep.verify('out').samples, not prep.kernel.MISSING)"
    )
    environment = {**os.environ, "PYTHONPATH": str(site)}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    files, has_kernel = (
        [f"{site}/{name}/__init__.py" for name in ("prep", "loaders")],
        compiler == "cc" and CAN_RUN,
    )
    assert done.stdout.split() == [*files, "20", str(has_kernel)], done.stderr
    assert (site / "prep/py.typed").exists()
    assert "<style>:root" in (tmp_path / "out.work/report.html").read_text()


def test_the_demo_finds_what_it_planted(tmp_path):
    done = subprocess.run(
        [sys.executable, ROOT / "demo/demo.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "129 images: 128 kept, 1 rejected" in done.stdout
    assert "7 left out" in done.stdout
    assert "122 samples" in done.stdout
    assert "(32, 3, 224, 224) torch.float32" in done.stdout


@pytest.mark.parametrize(
    ("given", "asked"),
    [([], ["--mem-per-cpu=1G"]), (["--mem=4G"], ["--mem=4G"]), (["--mem", "4G"], ["--mem"])],
)
def test_a_slurm_job_asks_for_memory_in_one_way(tmp_path, given, asked):
    put(tmp_path / "sbatch", '#!/bin/sh\necho "$@" > arguments\necho 1\n').chmod(0o755)
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    submit = [ROOT / "docker/slurm-submit.sh", "2", *given, "--", "verify", "out"]
    subprocess.run(submit, cwd=tmp_path, env=environment, check=True, capture_output=True)
    directives = re.findall(r"(?m)^#SBATCH (\S+)", (ROOT / "docker/slurm-job.sbatch").read_text())
    words = [*(tmp_path / "arguments").read_text().split(), *directives]
    assert [word for word in words if word.startswith("--mem")] == asked
