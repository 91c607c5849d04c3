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
HELD_OUT = SPLITS[1:]

HOLDOUT = "holdout"
"""What a name says that holds images out, but not for which split."""
HOLDOUT_SPELLINGS = frozenset({HOLDOUT, "heldout", "eval", "evaluation"})
HINTS_OF_HOLDOUT = HOLDOUT_SPELLINGS | {"dev", "out", "pred", "predict", "query", "unseen"}
"""Words that say as much only beside a folder for training."""
MAY_BE_A_CLASS = "valid"

_NAMES = {spelling: name for name, others in _SPELLINGS.items() for spelling in (name, *others)}
_WITH_YEAR = re.compile(r"([a-z]+)[-_ ]?(?:(?:19|20)\d\d)?")


def split_name(text: str) -> str | None:
    """The split that `Training`, `valid` or `val2017` stands for. None if it is no usual spelling."""
    match = _WITH_YEAR.fullmatch(text.strip().lower())
    return _NAMES.get(match[1]) if match else None


def split_in(name: str) -> str | None:
    """The split that a longer name mentions once, as `train_images` and `val-000012` do."""
    found = {split for word in words(name) if (split := split_name(word))}
    return found.pop() if len(found) == 1 else None


def words(name: str) -> list[str]:
    """The words of `train_set` or `TrainSet`, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def in_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=SPLITS.index)
