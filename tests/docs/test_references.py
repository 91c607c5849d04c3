"""Whatever the manual points to is there: files, headings, commands and flags."""

import re

import pytest

from loaders.cli import commands
from prep.cli.commands import COMMANDS
from tests.docs.pages import OTHER_PAGES, PAGES, README, ROOT, anchors, blocks, lines, links, spans

PROGRAMS = {f"prep {command.name}": command for command in COMMANDS}
PROGRAMS |= {f"python -m loaders {name}": command for name, command in commands.commands.items()}

every_page = pytest.mark.parametrize(
    "page", [*PAGES, *OTHER_PAGES], ids=lambda page: str(page.relative_to(ROOT))
)


def broken_links(page):
    for link in links(page.read_text()):
        if "://" in link:
            continue
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target.read_text())):
            yield link


def unknown_usage(text):
    """The commands and flags that do not exist, in code that begins with one of our programs."""
    for code in [*spans(text), *(line for _, block in blocks(text) for line in lines(block))]:
        if called := re.match(r"(?:\$ )?((?:prep|python -m loaders) [a-z]+)([^#]*)", code):
            program, arguments = called.groups()
            if program not in PROGRAMS:
                yield program
                continue
            known = {
                flag for option in PROGRAMS[program].params for flag in option.opts + option.secondary_opts
            }
            for flag in re.findall(r"(?<![\w-])--[\w-]+", arguments):
                if flag not in {*known, "--help"}:
                    yield f"{program} {flag}"


@every_page
def test_every_relative_link_and_anchor_resolves(page):
    assert list(broken_links(page)) == []


@every_page
def test_every_command_and_flag_exists(page):
    assert list(unknown_usage(page.read_text())) == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((.*?)\)", README.read_text().partition("## Manual")[2], re.MULTILINE)
    assert sorted(ROOT / name for name in listed) == sorted(set(PAGES) - {README})


def test_a_wrong_link_is_noticed(tmp_path):
    (tmp_path / "other.md").write_text("# Rows of `prep list`\n\n```sh\n# a comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n\n[a](#top) [b](other.md#rows-of-prep-list) `[c](code)` [d](https://example.org)\n"
        "[e](#bottom) [`f`](gone.md) [g](other.md#a-comment)\n"
    )
    assert list(broken_links(page)) == ["#bottom", "gone.md", "other.md#a-comment"]


def test_a_wrong_command_or_flag_is_noticed():
    text = (
        "`prep run a b --size 1 --no-ignore-exif`, `prep shrink` and `prep dedupe\n--size`\n\n"
        "    prep list work \\\n        --wide  # --comment\n\n"
        "```console\n$ python -m loaders bench data [--fast]\n```\n"
    )
    assert list(unknown_usage(text)) == [
        "prep shrink",
        "prep dedupe --size",
        "python -m loaders bench --fast",
        "prep list --wide",
    ]
