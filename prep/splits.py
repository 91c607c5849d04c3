"""The splits: their names, their order and their usual spellings. No other file lists them."""

import re
from collections.abc import Iterable

_SPELLINGS = {
    "train": ("training",),
    "val": ("valid", "validation"),
    "test": ("testing",),
}
SPLITS = tuple(_SPELLINGS)
"""Each is held out from those before it."""
TRAIN, VAL, TEST = SPLITS

_NAMES = {spelling: name for name, others in _SPELLINGS.items() for spelling in (name, *others)}
_WITH_YEAR = re.compile(r"([a-z]+)[-_ ]?(?:(?:19|20)\d\d)?")


def split_name(text: str) -> str | None:
    """The split that `Training`, `valid` or `val2017` stands for. None if it is no usual spelling."""
    match = _WITH_YEAR.fullmatch(text.strip().lower())
    return _NAMES.get(match[1]) if match else None


def in_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=SPLITS.index)
