"""The README's commands and snippets, taken from the file and run in its order on made-up data.

`make` and `pip` would install packages and run these tests again, so their lines are only checked.
"""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.docs.pages import README, ROOT, blocks, lines, spans
from tests.helpers import command, put, put_pictures, rows, tar_samples

TEXT = README.read_text()
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

# Every line of a block that is not Python is a command, and so is code of several words in the prose.
COMMANDS = [
    *(line for language, block in blocks(TEXT) if language != "python" for line in lines(block)),
    *(span for span in spans(TEXT) if " " in span),
]
SNIPPETS = [block for language, block in blocks(TEXT) if language == "python"]
RULES = ("make ", "pip install ", "prep ", "python -m loaders bench ")
MAKE, PIP, PREP, BENCH = (
    [shlex.split(line, comments=True) for line in dict.fromkeys(COMMANDS) if line.startswith(start)]
    for start in RULES
)

# What the reader's script has already, and what it then finds.
BEFORE = """
from torchvision import transforms as T
my_transform = T.Compose([T.RandomResizedCrop(32), T.RandomHorizontalFlip(), T.ToTensor()])
"""
AFTER = "print(tuple(images.shape), sorted(set(labels.tolist())), train.classes)"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The inputs that the README names."""
    root = tmp_path_factory.mktemp("readme")
    put_pictures(root / "photos", [f"{('cat', 'dog')[i % 2]}/{i}.jpg" for i in range(40)])
    put_pictures(root / "scans", [f"{i}.png" for i in range(40)])
    put(
        root / "train.csv",
        "file,target,patient_id\n" + "".join(f"{i}.png,{i % 2},p{i // 4}\n" for i in range(40)),
    )
    put_pictures(root / "dataset", [f"{('train', 'test')[i // 8]}/{i % 2}/{i}.jpg" for i in range(12)])
    (root / "recipes").symlink_to(ROOT / "recipes")
    return root


@pytest.fixture(scope="module")
def printed(folder):
    """What each `prep` command printed, and the folder's names after it."""
    results = []
    for words in PREP:
        done = command(*words[1:], cwd=folder)
        assert done.returncode == 0, (words, done.stderr)
        results.append((words, done.stdout, {path.name for path in folder.iterdir()}))
    return results


def result_of(printed, word):
    return next(result for words, *result in printed if word in words)


def python(folder, *arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_rule_covers_every_command_and_every_rule_has_one():
    assert [line for line in COMMANDS if not line.startswith(RULES)] == []
    assert all([MAKE, PIP, PREP, BENCH, SNIPPETS])


@pytest.mark.parametrize("words", MAKE, ids=shlex.join)
def test_make_knows_the_target_its_variables_and_its_scripts(words):
    planned = subprocess.run([*words, "--dry-run"], cwd=ROOT, capture_output=True, text=True)
    assert planned.returncode == 0, planned.stderr
    # `make demo` would succeed with no rule at all, since there is a folder of that name.
    scripts = re.findall(r"(\S+\.py|tests/\S+)\s", planned.stdout)
    scripts += [name.replace(".", "/") for name in re.findall(r"-m (benchmarks\S+)", planned.stdout)]
    assert scripts
    assert [name for name in scripts if not (ROOT / name).exists()] == []
    for variable in (word.partition("=")[0] for word in words if "=" in word):
        assert f"$(value {variable})" in (ROOT / "Makefile").read_text()


@pytest.mark.parametrize("words", PIP, ids=shlex.join)
def test_pip_is_given_this_project_and_its_extras(words):
    (requirement,) = words[2:]
    name, extras = re.fullmatch(r"([\w.]+)\[(.+)\](?: @ git\+URL)?", requirement).groups()
    assert name in (".", PROJECT["name"])
    assert set(extras.split(",")) <= set(PROJECT["optional-dependencies"])


def test_every_extra_for_users_is_named():
    others = re.findall(r"`(\w+)`", re.search(r"The other extras are (.*?)\.", TEXT)[1])
    assert {"torch", "dev", *others} == set(PROJECT["optional-dependencies"])


def test_the_prep_commands_do_what_is_said_of_them(folder, printed):
    forecast, names = result_of(printed, "--dry-run")
    assert "40 images" in forecast
    assert not names & {"data", "data.work"}
    assert len(tar_samples(folder / "data")) == 40
    assert len(result_of(printed, "list")[0].splitlines()) == 1 + 40
    assert "shardprep report" in (folder / "review.html").read_text()
    assert "no leak" in result_of(printed, "audit")[0].lower()

    scans = rows(folder / "scan-data.work")
    assert {row["split"] for row in scans.values()} == {"train", "val", "test"}
    assert len({(int(Path(path).stem) // 4, row["split"]) for path, row in scans.items()}) == 10


@pytest.mark.usefixtures("printed")
def test_the_snippets_load_an_epoch_and_print_its_stats(folder):
    stats, batch = python(folder, "-c", "\n".join([BEFORE, *SNIPPETS, AFTER])).splitlines()
    assert "step" in stats
    assert batch == "(32, 3, 32, 32) [0, 1] ['cat', 'dog']"


@pytest.mark.usefixtures("printed")
@pytest.mark.parametrize("words", BENCH, ids=shlex.join)
def test_the_bench_ends_with_settings(folder, words):
    briefly = ["--seconds", "0.5", "--max-workers", "1"]
    assert "ShardLoader(dataset, batch_size=256" in python(folder, *words[1:], *briefly)
