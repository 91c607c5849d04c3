"""Templates of paths, as `--layout` and `--masks` take them.

    {name}          as much as it can of one folder's or file's name, and the same text wherever it recurs
    {name:REGEX}    what the pattern allows; `{:REGEX}` captures nothing
    *               anything within one name
    **/             any folders, or none
    {{ and }}       a brace

A template is matched against a path to get captures, or filled with captures to get the path of another file.
"""

import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from prep.errors import UsageError
from prep.options.base import AnyPath
from prep.options.splits import read_split

SPLIT, LABEL = "split", "label"
"""The captures that are no columns."""

_TOKEN = re.compile(
    r"(?P<folders>(?<![^/])\*\*/)|(?P<any>\*+)|(?P<slash>/)|(?P<brace>\{\{|\}\})|(?P<text>[^{}*/]+)"
    r"|\{(?P<name>[^\W\d_]\w*)?(?::(?P<regex>(?:\\.|\{\d*,?\d*\}|[^\\{}])+))?\}",
    re.DOTALL,
)
_FOR_A_SPLIT = re.compile(r"(\w+)=(.*)", re.DOTALL)
_IN_A_CONTAINER = r"(?:#[^/]*)?"


class Piece(NamedTuple):
    text: str
    """As it stands in a path; for a wildcard, as it was typed."""
    regex: str | None = None
    """None for a capture that may be anything."""
    name: str | None = None
    is_open: bool = False
    """Whether it is `*` or `**/`."""


@dataclass(frozen=True)
class Template:
    text: str
    split: str | None
    """Of `SPLIT=TEMPLATE`."""
    steps: tuple[tuple[Piece, ...], ...]
    """The folders, each with its slash, and last the file."""
    has_regex: bool

    @classmethod
    def of_layout(cls, text: str) -> "Template":
        """A first folder with `=` in its name is written `./a=b`."""
        found = _FOR_A_SPLIT.fullmatch(text)
        split = (
            read_split(found[1], f"--layout '{text}' (begin with ./ if = is in a name)") if found else None
        )
        template = cls._read(text, found[2] if found else text, split, "--layout")
        if split and SPLIT in template.captures:
            raise UsageError(f"--layout '{text}' gives the split twice; keep {split}= or {{{SPLIT}}}.")
        return template

    @classmethod
    def of_files(cls, text: str, flag: str) -> "Template":
        return cls._read(text, text, None, flag)

    @classmethod
    def _read(cls, text: str, path: str, split: str | None, flag: str) -> "Template":
        path = re.sub(r"(?<![^/])\*\*$", "**/*", path.removeprefix("./"))
        steps: list[list[Piece]] = [[]]
        at, has_regex = 0, False
        while at < len(path):
            if not (token := _TOKEN.match(path, at)) or token[0] == "{}":
                raise UsageError(
                    f"{flag} '{text}' cannot be read from '{path[at:]}' on; write {{name}} or "
                    f"{{name:REGEX}}, "
                    "and {{ or }} for a brace."
                )
            steps[-1].append(_piece(token))
            steps += [[]] if token["folders"] or token["slash"] else []
            at, has_regex = token.end(), has_regex or bool(token["regex"])
        if not steps[-1]:
            raise UsageError(f"{flag} '{text}' must match files, not folders; end it with * or a name.")
        template = cls(text, split, tuple(map(tuple, steps)), has_regex)
        try:
            template.compiled()
        except re.error as error:
            raise UsageError(f"{flag} '{text}' has a faulty regular expression: {error.msg}.") from None
        return template

    @property
    def pieces(self) -> Iterator[Piece]:
        return (piece for step in self.steps for piece in step)

    @cached_property
    def captures(self) -> list[str]:
        return list(dict.fromkeys(piece.name for piece in self.pieces if piece.name))

    @property
    def takes_any_name(self) -> bool:
        """Whether the folder alone decides what it makes of a path."""
        return [piece.text for piece in self.steps[-1]] == ["*"] and not self.has_regex

    def compiled(self, patterns: Mapping[str, str] | None = None) -> re.Pattern[str]:
        """For `fullmatch`. `patterns` are for the captures that have none of their own.

        The folders that it does not spell out are in groups whose names begin with `_`. A file's template
        also matches the pictures inside it, as `*.avi` does `a.avi#3`.
        """
        seen, steps = set(), []
        for number, step in enumerate(self.steps, 1):
            regex = ""
            for piece in step:
                own = piece.regex or (patterns or {}).get(piece.name or "", "[^/]+")
                if piece.name:
                    own = f"(?P={piece.name})" if piece.name in seen else f"(?P<{piece.name}>{own})"
                    seen.add(piece.name)
                regex += own
            varies = any(piece.is_open or piece.name not in (None, SPLIT) for piece in step)
            steps.append(f"(?P<_{number}>{regex})" if varies and number < len(self.steps) else regex)
        return re.compile("".join(steps) + _IN_A_CONTAINER, re.DOTALL)

    def filled(self, captures: Mapping[str, str]) -> str:
        """The path with these captures. Its wildcards stay as they were typed."""
        return "".join(captures[piece.name] if piece.name else piece.text for piece in self.pieces)


def _piece(token: re.Match[str]) -> Piece:
    if token["folders"] or token["any"]:
        return Piece(token[0], "(?:[^/]+/)*" if token["folders"] else "[^/]*", is_open=True)
    if token["name"] or token["regex"]:
        return Piece(token[0], token["regex"] and f"(?:{token['regex']})", token["name"])
    text = token[0][0] if token["brace"] else token[0]
    # macOS stores accents apart from their letters.
    forms = dict.fromkeys([text, *(unicodedata.normalize(form, text) for form in ("NFC", "NFD"))])
    return Piece(text, f"(?:{'|'.join(map(re.escape, forms))})")


def literal(text: str) -> str:
    """The template that matches this text alone."""
    return re.sub(r"[{}*]", lambda found: r"{:\*}" if found[0] == "*" else 2 * found[0], text)


def for_split(split: str | None, template: str) -> str:
    """As `--layout` takes it."""
    if split:
        return f"{split}={template}"
    return f"./{template}" if _FOR_A_SPLIT.fullmatch(template) else template


def is_template(value: AnyPath) -> bool:
    """Of an option that takes a folder or a template."""
    return isinstance(value, str) and "{" in value and not os.path.isdir(value)
