"""The splits: their names, their order and their usual spellings. No other file lists them."""

import re
from collections.abc import Iterable

_SPELLINGS = {
    "train": ("training", "trainval"),
    "val": ("valid", "validation", "dev"),
    "test": ("testing",),
}
SPLITS = tuple(_SPELLINGS)
"""The usual ones. Each is held out from those before it, and a user's own stand before the last."""
TRAIN, VAL, TEST = SPLITS
HELD_OUT = SPLITS[1:]

HOLDOUT = "holdout"
"""What a name says that holds images out, but not for which split."""
HOLDOUT_SPELLINGS = frozenset({HOLDOUT, "heldout", "eval", "evaluation"})
HINTS_OF_HOLDOUT = HOLDOUT_SPELLINGS | {"dev", "out", "pred", "predict", "query", "unseen"}
"""Words that say as much only beside a folder for training."""
EVERYDAY_WORDS = frozenset({"dev", "valid"})
"""Spellings that may well mean something else, where no other split is beside them."""

SPELLINGS = {spelling: name for name, others in _SPELLINGS.items() for spelling in (name, *others)}
ANY_SPELLING = rf"(?i:(?:{'|'.join(sorted(SPELLINGS, key=len, reverse=True))})(?:[-_ ]?(?:19|20)\d\d)?)"
"""A regular expression for all that `split_name` knows."""

_WITH_YEAR = re.compile(r"([a-z]+)[-_ ]?(?:(?:19|20)\d\d)?")


def split_name(text: str) -> str | None:
    """The split that `Training`, `valid` or `val2017` stands for. None if it is no usual spelling."""
    match = _WITH_YEAR.fullmatch(text.strip().lower())
    return SPELLINGS.get(match[1]) if match else None


def split_in(name: str) -> str | None:
    """The one split that a longer name mentions, as `train_images` and `val-000012` do.

    `train_val` is for training, and `test-dev` for testing.
    """
    found = {split for word in words(name) if (split := split_name(word))}
    if found == {TRAIN, VAL} or (found == {VAL, TEST} and "dev" in words(name)):
        found.remove(VAL)
    return found.pop() if len(found) == 1 else None


def words(name: str) -> list[str]:
    """The words of `train_set` or `TrainSet`, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def in_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: ({TRAIN: 0, VAL: 1, TEST: 3}.get(name, 2), name))


def with_the_usual(names: Iterable[str | None]) -> tuple[str, ...]:
    """The usual splits and these, in order. Code that works on arrays numbers the splits so."""
    return tuple(in_order({*SPLITS, *filter(None, names)}))
