"""Columns that give splits under other names, such as `Usage` or `is_valid`."""

import re
from collections.abc import Sequence
from itertools import filterfalse
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from prep.columns import Mask
from prep.errors import PrepError
from prep.spill import pieces
from prep.splits import (
    EVERYDAY_WORDS,
    HINTS_OF_HOLDOUT,
    HOLDOUT_SPELLINGS,
    SPELLINGS,
    SPLITS,
    TEST,
    TRAIN,
    VAL,
    split_in,
    split_name,
    words,
)
from prep.vocabulary import MISSING, bare, flag

_MOST_VALUES, _MOST_CODES = 8, 4
_FLAG_NAME = re.compile(
    rf"(?:is|in|for|use)?({'|'.join([*SPELLINGS, *HOLDOUT_SPELLINGS])})(?:data|flag|image|img|set|split)?"
)
_SPLIT_WORDS = frozenset({"partition", "split", "subset"})


class Reading(NamedTuple):
    values: list[str]
    options: list[str]
    """Those that would read the column."""
    is_plain: bool
    """Whether they are more than an example."""


def is_blank(cell: str) -> bool:
    return not cell or cell.lower() in MISSING


def split_options(name: str, cells: pa.Array | pa.ChunkedArray, among: Mask | None = None) -> Reading | None:
    """None unless the column seems to hold out some of the rows `among`, by its cells or by its name."""
    seen: set[str] = set()
    for piece in pieces(
        pa.table({"cell": cells, "counts": np.ones(len(cells), bool) if among is None else among})
    ):
        seen.update(filterfalse(is_blank, piece["cell"].filter(piece["counts"]).unique().to_pylist()))
        if len(seen) > _MOST_VALUES:
            return None
    if not (values := sorted(seen)) or not (splits := _by_cells(values) or _by_name(name, values)):
        return None
    return Reading(values, ["--split-col", name, *_names(splits)], None not in splits.values())


def unknown_split(where: str, column: str, values: Sequence[str]) -> PrepError:
    example = " ".join(_names({value: _said_by(value) for value in values[:_MOST_VALUES]}))
    return PrepError(
        f"{where} has the split '{values[0]}'; say which split that is, as with {example}, or give "
        f"--split-col none if '{column}' means something else."
    )


def _said_by(value: str) -> str | None:
    return split_in(value) or (TEST if "".join(words(value)) in HOLDOUT_SPELLINGS else None)


def _by_cells(values: Sequence[str]) -> dict[str, str | None]:
    """`test_tube` among many words is none, nor is `valid` beside `invalid`."""
    splits = {value: _said_by(value) for value in values}
    held_out = [value for value, split in splits.items() if split not in (None, TRAIN)]
    if TRAIN in splits.values():
        return splits if held_out or any(HINTS_OF_HOLDOUT.intersection(words(one)) for one in values) else {}
    sure = [value for value in held_out if EVERYDAY_WORDS.isdisjoint(words(value))]
    return splits if 2 * len(sure) >= len(values) else {}


def _by_name(name: str, values: Sequence[str]) -> dict[str, str | None]:
    if (found := _FLAG_NAME.fullmatch(bare(name))) and None not in map(flag, values):
        own = split_name(found[1]) or TEST
        other = TEST if own == TRAIN else TRAIN
        splits: dict[str, str | None] = {value: own if flag(value) == 1 else other for value in values}
        return splits if set(splits.values()) != {TRAIN} else {}
    is_named = _SPLIT_WORDS.intersection(words(name)) or {TRAIN, TEST} <= set(map(split_name, words(name)))
    return dict.fromkeys(values) if is_named and 1 < len(values) <= _MOST_CODES else {}


def _names(splits: dict[str, str | None]) -> list[str]:
    """As `--split-names`. Values that say nothing get the splits that are left, in order, as an example."""
    left = [split for split in (SPLITS if len(splits) > 2 else (TRAIN, TEST)) if split not in splits.values()]
    named = (
        f"{value}={split or (left.pop(0) if left else VAL)}"
        for value, split in splits.items()
        if not split_name(value)
    )
    return ["--split-names", text] if (text := ",".join(named)) else []
