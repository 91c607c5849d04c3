"""Rewrite the generated parts of commands.md from the options classes: `python docs/update_commands.py`.

A part lies between `<!-- options of COMMAND -->` and `<!-- end -->`. The rest of the page is left alone.
"""

import re
from pathlib import Path

from prep.cli.commands import COMMANDS
from prep.options.base import Declared, Options, declared

PAGE = Path(__file__).with_name("commands.md")

_PART = re.compile(r"(<!-- options of (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_DEFAULT = re.compile(r"\s*\[default: (.*)\]")


def updated(page: str) -> str:
    present = [match[2] for match in _PART.finditer(page)]
    if missing := [command.name for command in COMMANDS if command.name not in present]:
        raise SystemExit(f"Add a section to {PAGE} with <!-- options of {missing[0]} --> and <!-- end -->.")
    return _PART.sub(lambda match: f"{match[1]}\n{_part(match[2])}\n{match[3]}", page)


def _part(command: str) -> str:
    (options,) = (cls for cls in Options.__subclasses__() if cls.__name__ == f"{command.title()}Options")
    fields = declared(options)
    arguments = " ".join(field.flag.metavar or "" for field in fields if field.positional)
    rows = "".join(_row(field) for field in fields if not field.positional)
    return (
        f"    prep {command} {arguments} [OPTIONS]\n\n| Option | Default | Meaning |\n|---|---|---|\n{rows}"
    )


def _row(field: Declared) -> str:
    flag = field.flag
    usage = f"{field.spelling} {'|'.join(field.choices) or flag.metavar or ''}".strip()
    if described := _DEFAULT.search(flag.help):
        default = described[1]
    elif field.kind is bool:
        default = "off"
    else:
        default = "" if field.default in (None, ()) else f"`{field.default}`"
    meaning = re.sub(r"--[a-z-]+", r"`\g<0>`", _DEFAULT.sub("", flag.help))
    if flag.most is not None:
        meaning += f" From {flag.least} to {flag.most}."
    if field.repeatable:
        meaning += " Repeatable."
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in (f"`{usage}`", default, meaning)) + " |\n"


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
