"""The manual's pages, and as much of Markdown as it takes to find their code, links and headings."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, ROOT / "recipes/README.md", *sorted(ROOT.glob("docs/*.md"))]
OTHER_PAGES = [ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/contributing/*.md"))]

_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_INDENTED = re.compile(r"(?<=\n\n)(?:    .*\n)+")
_SPAN = re.compile(r"`([^`]+)`")


def blocks(text):
    """The language and the content of each block of code. Indented ones come last, and have no language."""
    return _FENCED.findall(text) + [("", block) for block in _INDENTED.findall(_FENCED.sub("", text))]


def spans(text):
    return [" ".join(span.split()) for span in _SPAN.findall(_prose(text))]


def lines(block):
    """The lines that are not blank, with those that end in a backslash joined to the next."""
    return [line.strip() for line in block.replace("\\\n", " ").splitlines() if line.strip()]


def links(text):
    return re.findall(r"\]\(([^)]+)\)", _SPAN.sub("", _prose(text)))


def anchors(text):
    """As GitHub makes them from the headings: a repeated one is numbered."""
    headings = re.findall(r"^#+ (.*)", _prose(text), re.MULTILINE)
    slugs = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}


def python(folder, *arguments):
    """What a page's code prints."""
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def _prose(text):
    return _INDENTED.sub("", _FENCED.sub("", text))
