"""Rewrite the generated parts of commands.md from the options classes: `python docs/update_commands.py`.

A part lies between `<!-- usage -->` or `<!-- options -->` and `<!-- end -->`. The rest is left alone.
"""

import re
from collections import defaultdict
from pathlib import Path

from prep.cli.commands import COMMANDS
from prep.options.base import Declared, Options, declared

PAGE = Path(__file__).with_name("commands.md")

_PART = re.compile(r"(<!-- (usage|options) -->\n).*?(<!-- end -->)", re.DOTALL)
_DEFAULT = re.compile(r"\s*\[default: (.*)\]")
_CLASSES = {cls.__name__.removesuffix("Options").lower(): cls for cls in Options.__subclasses__()}
_FIELDS = {command.name: declared(_CLASSES[command.name]) for command in COMMANDS}


def updated(page: str) -> str:
    parts = {"usage": _usage(), "options": _options()}
    return _PART.sub(lambda match: f"{match[1]}\n{parts[match[2]]}\n{match[3]}", page)


def _usage() -> str:
    return "".join(
        f"    prep {command} {' '.join(field.flag.metavar for field in fields if field.positional)}\n"
        for command, fields in _FIELDS.items()
    )


def _options() -> str:
    """Each option once, under the commands that declare it. A flag with two meanings is two options."""
    takers = defaultdict(list)
    for command, fields in _FIELDS.items():
        for field in fields:
            if not field.positional:
                takers[_item(field)].append(command)

    sections = dict.fromkeys([*_FIELDS, None], "")
    for item, commands in takers.items():
        # The audit borrows the stages' options, as the page says above this part.
        owners = [command for command in commands if command != "audit"] or commands
        if len(owners) == 1:
            sections[owners[0]] += f"{item}\n"
        else:
            sections[None] += f"{item} For {', '.join(commands[:-1])} and {commands[-1]}.\n"
    return "\n".join(
        f"### {f'prep {command}' if command else 'Shared options'}\n\n{items}"
        for command, items in sections.items()
        if items
    )


def _item(field: Declared) -> str:
    flag = field.flag
    usage = f"{field.spelling} {'|'.join(field.choices) or flag.metavar or ''}".strip()
    text = re.sub(r"--[a-z-]+", r"`\g<0>`", _DEFAULT.sub("", flag.help))
    if flag.most is not None:
        text += f" From {flag.least} to {flag.most}."
    if described := _DEFAULT.search(flag.help):
        text += f" Default: {described[1]}."
    elif field.kind is not bool and field.default not in (None, ()):
        text += f" Default: {field.default}."
    if field.repeatable:
        text += " Repeatable."
    return f"- `{usage}`: {text}"


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
