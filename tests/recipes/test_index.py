"""No recipe is left out of the tests or of the index."""

import re
from pathlib import Path

from tests.recipes.support import RECIPES

NAMES = {path.name for path in RECIPES.iterdir() if path.is_file() and path.name != "README.md"}


def test_every_recipe_has_a_test():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    assert set(re.findall(r'\brecipe\("([\w.-]+)"\)', tests)) == NAMES


def test_the_readme_links_every_recipe_and_no_missing_one():
    assert set(re.findall(r"\]\(([\w-]+\.\w+)\)", (RECIPES / "README.md").read_text())) == NAMES
