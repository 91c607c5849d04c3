"""The package as a whole: its layers and their page, its wheel and its demo."""

import ast
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.helpers import put, put_pictures

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs/architecture.md").read_text()
BASE = {"errors", "wording", "text", "progress", "locks", "options", "format"}
MAY_IMPORT = {
    "loaders": {"format"},
    "prep/cli": {*BASE, "stages", "images"},
    "prep/commands.py": {*BASE, "stages", "workspace"},
    "prep/stages": {*BASE, "workspace", "images", "sources", "executors", "report"},
    "prep/report": BASE,
    "prep/sources": {*BASE, "images"},
    "prep/workspace": BASE,
    "prep/executors": BASE,
    "prep/images": set(),
    "prep/options": {"errors"},
    "prep/format": {"errors", "text"},
    "prep/locks.py": {"errors"},
    "prep/errors.py": {"text"},
    "prep/progress.py": set(),
    "prep/text.py": set(),
    "prep/wording.py": set(),
}


def imports(place):
    """The full name of all that a module or package imports, so `from prep import a` gives `prep.a`."""
    for path in [ROOT / place] if place.endswith(".py") else (ROOT / place).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import, which this test cannot follow"
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def found(*patterns):
    """The packages and modules that match, as the page spells them."""
    paths = (path.relative_to(ROOT) for pattern in patterns for path in ROOT.glob(pattern))
    return {str(path.parent if path.stem == "__init__" else path) for path in paths}


def column(heading, number):
    """The names in code type in one column of the table under a heading of the page."""
    section = PAGE.partition(f"# {heading}\n")[2].partition("\n#")[0]
    cells = (line.split("|")[number] for line in section.splitlines() if line.startswith("|"))
    return [name for cell in cells for name in re.findall(r"`([a-z0-9_/]+)`", cell)]


def test_every_part_has_a_layer():
    assert set(MAY_IMPORT) == found("loaders/__init__.py", "prep/*/__init__.py", "prep/[!_]*.py")


@pytest.mark.parametrize("place", MAY_IMPORT)
def test_imports_point_one_way(place):
    names = set(imports(place))
    used = {name.split(".")[1] for name in names if name.startswith("prep.")}
    assert used - {Path(place).name} <= MAY_IMPORT[place]
    # The bare package leads to every stage.
    assert "prep" not in names or "stages" in MAY_IMPORT[place]


def test_prep_imports_neither_torch_nor_loaders():
    assert {name.split(".")[0] for name in imports("prep")}.isdisjoint({"torch", "torchvision", "loaders"})


def test_imports_point_down_the_table_of_the_architecture_page():
    rows = column("Layout", 1)
    assert sorted(rows) == sorted(place for place in MAY_IMPORT if not place.endswith(".py"))
    for number, place in enumerate(rows):
        above = tuple(row.replace("/", ".") + "." for row in rows[:number])
        assert not [name for name in imports(place) if f"{name}.".startswith(above)], place


def test_the_architecture_page_names_every_package_and_nothing_that_is_gone():
    named = set(re.findall(r"`((?:prep|loaders|benchmarks|tests)(?:/[\w./]+)?)`", PAGE))
    packages = found(*(f"{top}/**/__init__.py" for top in ("prep", "loaders", "benchmarks")))
    assert (packages | found("prep/[!_]*.py", "prep/stages/[!_]*.py")) - named == set()
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_architecture_page_maps_each_module_of_loaders_once():
    assert sorted(column("Modules of `loaders`", 2)) == sorted(
        path.stem for path in ROOT.glob("loaders/[!_]*.py")
    )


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
