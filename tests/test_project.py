"""The package as a whole: its layers, its wheel and its demo."""

import ast
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.helpers import put_pictures

ROOT = Path(__file__).parent.parent
BASE = {"errors", "wording", "text", "progress", "locks", "options", "format"}
MAY_IMPORT = {
    "prep/cli": {*BASE, "stages", "images"},
    "prep/stages": {*BASE, "workspace", "images", "sources", "executors", "report"},
    "prep/report": BASE,
    "prep/sources": {*BASE, "images"},
    "prep/workspace": BASE,
    "prep/executors": BASE,
    "prep/images": set(),
    "prep/options": {"errors"},
    "prep/format": {"errors"},
    "loaders": {"format"},
}


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_point_one_way(folder):
    used = {name.split(".")[1] for name in imports(folder) if name.startswith("prep.")}
    assert used - {Path(folder).name} <= MAY_IMPORT[folder]


def test_the_wheel_runs_outside_the_checkout_and_without_torch(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    (site / "torch.py").write_text("raise SystemExit('torch was imported')")
    put_pictures(tmp_path / "src", [f"{i % 2}/{i}.jpg" for i in range(20)])
    script = (
        "import loaders, prep; prep.run('src', 'out'); prep.report('out.work'); loaders.batch_generator\n"
        "print(prep.__file__, loaders.__file__, prep.verify('out').samples)"
    )
    environment = {**os.environ, "PYTHONPATH": str(site)}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stdout.split() == [f"{site}/prep/__init__.py", f"{site}/loaders/__init__.py", "20"], (
        done.stderr
    )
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
