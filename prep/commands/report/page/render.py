"""Fill the template.

Every value passes `_as_text` and then Jinja's escaping, so the template cannot forget either. The page's
policy admits nothing but its own style sheet, its own script and embedded images.
"""

import base64
import functools
import hashlib
import re
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from prep.commands.report.page.thumbnails import Thumbnails
from prep.text import harmless
from prep.wording import counted

SIGNATURE = '<!doctype html>\n<html lang="en" data-generator="shardprep report">\n'
"""How every report begins, and so how a file is known to be safe to replace. It must never change."""

_LONGEST = 400
_HEADING = re.compile(r'<section id="(\w+)">\s*<h2>([^<]*)')


def render(report: object, thumbnails: Thumbnails) -> str:
    """`report` is a `prep.commands.report.findings.Report`."""
    style, script = (
        files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "marks.js")
    )
    page = _environment().get_template("page.html")
    return SIGNATURE + page.render(
        report=report, thumbnails=thumbnails, style=Markup(style), script=Markup(script)
    )


@functools.cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters.update(n="{:,}".format, counted=counted, share=_share, cut=_cut, whole=_whole)
    environment.filters.update(digest=_digest, headings=_HEADING.findall)
    environment.globals.update(zip=zip, as_dict=vars)
    return environment


def _as_text(value: object) -> object:
    is_plain = isinstance(value, str) and not isinstance(value, Markup)
    return harmless(_cut(str(value), _LONGEST)) if is_plain else value


def _whole(text: str) -> Markup:
    """A path or a label that a correction is made of, and so must not be cut short."""
    return Markup.escape(harmless(text))


def _digest(text: str) -> str:
    """By which the policy admits it."""
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _cut(text: str, most: int) -> str:
    """Names differ at either end, so the middle goes."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2) :]}"


def _share(part: int, whole: int) -> str:
    """A percentage that reads 0 or 100 only when it is."""
    text = f"{part / max(whole, 1):.1%}"
    return {"0.0%": "<0.1%", "100.0%": ">99.9%"}.get(text, text) if 0 < part < whole else text
