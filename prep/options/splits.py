"""Readers for the option values that name splits: `--ratios`, `--put` and `--split-names`."""

import difflib
import math
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

from prep.errors import UsageError
from prep.options.conditions import Condition, read_condition
from prep.splits import (
    HOLDOUT_SPELLINGS,
    SPELLINGS,
    SPLITS,
    TEST,
    TRAIN,
    split_in,
    split_name,
    with_the_usual,
)
from prep.vocabulary import fold, whole_number

Ratios = str | tuple[float, ...] | Mapping[str, float]

_OWN_NAME = re.compile(r"[a-z][a-z0-9_]{0,39}")
_TAKEN = ("duplicate", "filtered", "fold", "kept", "label", "leak", "masks", "none", "rejected", "split")
"""They stand where a split's name may: in a template, a split table, the report or a folder export."""
_LIKENESS_OF_A_TYPO = 0.75


def read_split(text: str, flag: str) -> str:
    """A usual split in any spelling, or one of the user's own. Its name goes into the names of files."""
    name = text.strip().lower()
    if usual := split_name(name):
        return usual
    if not _OWN_NAME.fullmatch(name) or name in _TAKEN:
        raise UsageError(
            f"{flag}: a split cannot be called {text!r}; use letters, digits and _, as in holdout or test_2."
        )
    is_meant = name in HOLDOUT_SPELLINGS or split_in(name)
    if not is_meant and (close := difflib.get_close_matches(name, SPELLINGS, 1, _LIKENESS_OF_A_TYPO)):
        raise UsageError(f"{flag} has the split {text!r}; write {close[0]}, or a name that is less like it.")
    return name


def read_ratios(value: Ratios) -> dict[str, float]:
    """The shares of the splits that it names, which add up to one. Two bare numbers mean train and val."""
    try:
        numbers = _named_numbers(value)
    except (ValueError, TypeError):
        numbers = []
    shares = {read_split(name, "--ratios"): share for name, share in numbers}
    filled = [name for name, share in shares.items() if share]
    is_sound = len(shares) == len(numbers) and all(0 <= share < math.inf for share in shares.values())
    if not is_sound or not (TRAIN in filled or filled == [TEST]):
        raise UsageError(
            "--ratios must be shares of the splits with train above 0, such as 80/10/10 or "
            f"train=6,val=2,holdout=2, or else test=1 for a set to predict on; not {value!r}."
        )
    total = sum(shares.get(name, 0) for name in with_the_usual(shares))
    return {name: round(share / total, 12) for name, share in shares.items()}


def _named_numbers(value: Ratios) -> list[tuple[str, float]]:
    if isinstance(value, Mapping):
        return [(str(name), float(share)) for name, share in value.items()]
    items = re.split("[/,:]", value.replace("%", "")) if isinstance(value, str) else list(value)
    if not any("=" in str(item) for item in items):
        return list(zip(SPLITS[: max(len(items), 2)], map(float, items), strict=True))
    pairs = [str(item).partition("=") for item in items]
    return [(name, float(share)) for name, _, share in pairs]


@dataclass(frozen=True)
class Put:
    split: str
    condition: Condition

    @classmethod
    def read(cls, text: str) -> "Put":
        if not (parts := re.fullmatch(r"(?s)([^:=<>~]+):(.*)", text)):
            raise UsageError(f"--put must be SPLIT:CONDITION, as in test:site=oslo; not {text!r}.")
        return cls(read_split(parts[1], "--put"), read_condition(parts[2], "--put"))

    def __str__(self) -> str:
        return shlex.join(["--put", f"{self.split}:{self.condition}"])


@dataclass(frozen=True)
class SplitNames:
    """What a source calls its splits, besides the usual spellings."""

    splits: Mapping[str, str] = field(default_factory=dict)
    """By the source's spelling."""

    @classmethod
    def read(cls, value: str | None) -> "SplitNames":
        pairs = [item.rpartition("=") for item in value.split(",")] if value is not None else []
        spellings = {_plain(spelling) for spelling, _, _ in pairs}
        if "" in spellings or len(spellings) < len(pairs):
            raise UsageError(
                f"--split-names must give each name one split, as in 0=train,1=val,2=test; not {value!r}."
            )
        return cls({spelling.strip(): read_split(split, "--split-names") for spelling, _, split in pairs})

    def split(self, text: str) -> str | None:
        own = (split for spelling, split in self.splits.items() if _plain(spelling) == _plain(text))
        return next(own, None) or split_name(text)


def _plain(text: str) -> str:
    """Saving a table again turns `True` into `TRUE`, and `1` into `1.0`."""
    return whole_number(text.strip()) or fold(text)
