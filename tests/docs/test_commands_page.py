"""The manual names all that is public, and its reference says what the code does."""

import re
import runpy

import loaders
import prep
from prep.cli.commands import COMMANDS
from prep.commands.listing import FIELDS
from tests.docs.pages import PAGES, ROOT, spans

SCRIPT = runpy.run_path(str(ROOT / "docs/update_commands.py"))
PAGE = SCRIPT["PAGE"].read_text()


def test_the_generated_parts_are_up_to_date():
    assert SCRIPT["updated"](PAGE) == PAGE, (
        "Run `python docs/update_commands.py` and commit docs/commands.md."
    )


def test_every_option_is_listed_and_no_entry_twice():
    entries = re.findall(r"^- `(--[\w-]+)(.*)", PAGE, re.MULTILINE)
    flags = {option.opts[0] for command in COMMANDS for option in command.params}
    assert {flag for flag, _ in entries} == {flag for flag in flags if flag.startswith("--")} - {"--json"}
    assert len(set(entries)) == len(entries)


def test_every_public_name_is_described():
    code = " ".join(span for page in PAGES for span in spans(page.read_text()))
    assert [name for name in prep.__all__ if f"prep.{name}" not in PAGE] == []
    assert [name for name in loaders.__all__ if name not in code] == []


def test_every_field_of_a_row_is_described():
    section = (ROOT / "docs/report.md").read_text().partition("## Listing every image")[2]
    assert spans("".join(re.findall(r"^- .*", section, re.MULTILINE))) == list(FIELDS)
