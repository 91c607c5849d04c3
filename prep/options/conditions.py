"""A condition as it is typed: `COLUMN OP VALUE`. `prep.conditions` finds the rows that meet it."""

import re
from dataclasses import dataclass

from prep.errors import UsageError

# The operators of other languages are recognised, or `age=>9` would look for the age ">9".
_SPELLINGS = {"==": "=", "=>": ">=", "=<": "<=", "<>": "!=", "=~": "~"}
_CONDITION = re.compile(r"(.*?)(==|=>|=<|<>|=~|<=|>=|!=|[=<>~])(.*)", re.DOTALL)
_TIME = r"(?:[T ]\d\d:\d\d(?::\d\d)?)?"

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
DATE = rf"\d\d\d\d-(?:0[1-9]|1[0-2])(?:-(?:0[1-9]|[12]\d|3[01]){_TIME})?"


@dataclass(frozen=True)
class Condition:
    column: str
    operator: str
    """One of `=`, `!=`, `<`, `<=`, `>`, `>=` and `~`."""
    value: str
    flag: str = "--where"
    """The option that gave it, for messages."""

    def __str__(self) -> str:
        return f"{self.column}{self.operator}{self.value}"

    @property
    def orders(self) -> bool:
        return self.operator[0] in "<>"


def read_condition(text: str, flag: str = "--where") -> Condition:
    parts = _CONDITION.fullmatch(text)
    if not parts or not parts[1].strip():
        raise UsageError(
            f"{flag} '{text}' is not COLUMN OP VALUE, with one of = != < <= > >= ~; write it as in "
            "'age>=18', in quotes, or the shell takes < and > for itself."
        )
    condition = Condition(_unquoted(parts[1]), _SPELLINGS.get(parts[2], parts[2]), _unquoted(parts[3]), flag)
    if condition.orders and not re.fullmatch(f"{NUMBER}|{DATE}", condition.value, re.ASCII):
        raise UsageError(
            f"{flag} '{text}': {condition.operator} compares with one number, or with a date written as "
            "2024-03-31; for text use =, != or ~."
        )
    return condition


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
