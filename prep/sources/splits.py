"""The names that sources give their splits."""

import re

_NAMES = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
_WITH_YEAR = re.compile(r"([a-z]+)[-_ ]?(?:(?:19|20)\d\d)?")


def split_name(text: str) -> str | None:
    """`train`, `val` or `test` for the usual spellings (`Training`, `valid`, `val2017`), else None."""
    match = _WITH_YEAR.fullmatch(text.strip().lower())
    return _NAMES.get(match[1]) if match else None
