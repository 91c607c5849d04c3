"""The README's commands and snippets, taken from the file and run in its order on made-up data.

`make` and `pip` would install packages and run these tests again, so their lines are only checked.
"""

import re
import shlex
import subprocess
import tomllib

import pytest

from tests.docs.pages import README, ROOT, blocks, lines, python, spans
from tests.helpers import command, put_pictures, tar_samples

TEXT = README.read_text()
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

# Every line of a block that is not Python is a command, and so is code of several words in the prose.
COMMANDS = [
    *(line for language, block in blocks(TEXT) if language != "python" for line in lines(block)),
    *(span for span in spans(TEXT) if " " in span),
]
SNIPPETS = [block for language, block in blocks(TEXT) if language == "python"]
RULES = ("make ", "pip install ", "prep ")
MAKE, PIP, PREP = (
    [shlex.split(line, comments=True) for line in dict.fromkeys(COMMANDS) if line.startswith(start)]
    for start in RULES
)

# What the reader's script has already, and what it then finds.
BEFORE = """
from torchvision import transforms as T
my_transform = T.Compose([T.RandomResizedCrop(32), T.RandomHorizontalFlip(), T.ToTensor()])
"""
AFTER = """
images, labels = next(iter(loader))
print(tuple(images.shape), sorted(set(labels.tolist())), train.classes)
"""


def test_a_rule_covers_every_command_and_every_rule_has_one():
    assert [line for line in COMMANDS if not line.startswith(RULES)] == []
    assert all([MAKE, PIP, PREP, SNIPPETS])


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


def test_the_commands_and_the_snippet_lead_from_a_folder_to_a_batch(tmp_path):
    put_pictures(tmp_path / "photos", [f"{('cat', 'dog')[i % 2]}/{i}.jpg" for i in range(40)])
    dry, real = (words[1:] for words in PREP)
    assert "40 images" in command(*dry, cwd=tmp_path).stdout
    assert [path.name for path in tmp_path.iterdir()] == ["photos"]
    assert command(*real, cwd=tmp_path).returncode == 0
    assert len(tar_samples(tmp_path / "data")) == 40

    printed = python(tmp_path, "-c", "\n".join([BEFORE, *SNIPPETS, AFTER]))
    assert printed == "(32, 3, 32, 32) [0, 1] ['cat', 'dog']\n"
