"""docs/commands.md says what the code does."""

import re
import runpy
from pathlib import Path

import prep
from prep.commands.listing import FIELDS

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "docs/update_commands.py"))
PAGE = SCRIPT["PAGE"].read_text()


def test_the_option_tables_are_up_to_date():
    assert SCRIPT["updated"](PAGE) == PAGE, (
        "Run `python docs/update_commands.py` and commit docs/commands.md."
    )


def test_every_public_name_and_every_field_of_a_row_is_described():
    assert [name for name in prep.__all__ if f"`prep.{name}" not in PAGE] == []
    table = PAGE.partition("### Rows of `prep list`")[2].partition("\n## ")[0]
    assert re.findall(r"`(\w+)`", "".join(re.findall(r"^\|(.*?)\|", table, re.MULTILINE))) == list(FIELDS)
