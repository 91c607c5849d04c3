"""Each split by the source's columns: those that were balanced or kept, since the others are private."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, as_mask, numbered, ranges_of
from prep.commands.report.page.model import Excerpt
from prep.commands.report.state import State
from prep.conditions import Named, named, values_of
from prep.errors import UsageError
from prep.options.conditions import NUMBER
from prep.vocabulary import fold
from prep.workspace.schema import COLUMN_PREFIX

MOST_COLUMNS = 24
MOST_VALUES = 12
# Two splits are unlike if a value's share differs by this much, and chance would seldom do that.
_NOTABLE_GAP, _SELDOM = 0.1, 0.01


@dataclass(frozen=True)
class Spread:
    """How the values of one column lie across the splits."""

    name: str
    is_balanced: bool
    values: Excerpt[tuple[str, list[int]]]
    """The commonest, with their images by split. None are shown if most images have one of their own."""
    others: list[int]
    """How often the remaining values occur in each split."""
    blanks: list[int]
    is_uneven: bool


def spreads(state: State) -> Excerpt[Spread]:
    """The uneven columns first, and then the balanced ones."""
    found = [_spread(state, column, is_balanced) for column, is_balanced in _public(state).items()]
    found.sort(key=lambda one: (not one.is_uneven, not one.is_balanced, not one.values.shown))
    return Excerpt(found[:MOST_COLUMNS], len(found))


def _public(state: State) -> dict[Named, bool]:
    """With whether each was balanced. A finished dataset has only those that were kept."""
    columns = dict.fromkeys((Named(name, (COLUMN_PREFIX + name,)) for name in state.kept_columns), False)
    for name in state.settings.get("split", {}).get("balance_by", ()):
        with suppress(UsageError):
            columns[named(name, state.rows.column_names)] = True
    return columns


def _spread(state: State, column: Named, is_balanced: bool) -> Spread:
    part_of, sizes = state.parts.of_rows, np.array(list(state.parts.sizes.values()), np.int64)
    rows, cells = values_of(state.rows, column)
    rows, cells = rows[state.kept[rows]], cells.filter(state.kept[rows])
    codes, values = numbered(cells)
    is_number = pc.match_substring_regex(values, f"^{NUMBER}$")
    in_ranges = len(values) > MOST_VALUES and is_number.true_count >= 0.9 * len(values)
    if in_ranges:  # where `NA` and the like are blanks
        numbers = pc.if_else(is_number, values, None).cast(pa.float64()).take(codes)
        rows = rows[as_mask(numbers.is_valid())]
        codes, values = numbered(ranges_of(numbers).flatten())
    is_filled = np.zeros_like(state.kept)
    is_filled[rows] = True
    blanks = np.bincount(part_of[state.kept & ~is_filled], minlength=len(sizes))
    if len(values) > max(MOST_VALUES, len(rows) / 2):
        return Spread(column.name, is_balanced, Excerpt([], len(values)), [], blanks.tolist(), False)

    counts = np.bincount(codes * len(sizes) + part_of[rows], minlength=len(values) * len(sizes))
    counts = counts.reshape(len(values), len(sizes))
    order = np.argsort(-counts.sum(axis=1), kind="stable")
    shown, others = order[:MOST_VALUES], counts[order[MOST_VALUES:]].sum(axis=0)
    names = values.take(shown).to_pylist()
    listed = list(zip(names, counts[shown].tolist(), strict=True))
    if in_ranges or is_number.false_count == 0:
        listed.sort(key=lambda value: float(value[0].split()[0]))
    # A column that groups the images is in different splits on purpose.
    is_uneven = not _groups_by(state, column) and _is_uneven(np.vstack([counts[shown], others, blanks]))
    values_shown = Excerpt(listed, len(values))
    return Spread(column.name, is_balanced, values_shown, others.tolist(), blanks.tolist(), is_uneven)


def _groups_by(state: State, column: Named) -> bool:
    return fold(column.name) in map(fold, state.settings.get("split", {}).get("group_by", ()))


def _is_uneven(counts: Ints) -> bool:
    """By Pearson's test on values by splits, which alone would mind any difference among a million images."""
    from scipy.special import chdtrc  # late, as most datasets have no columns to show

    counts = counts[counts.any(axis=1)]
    if min(counts.shape) < 2:
        return False
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    chance = chdtrc(freedom, ((counts - expected) ** 2 / expected).sum())
    return bool(chance < _SELDOM and np.ptp(counts / counts.sum(axis=0), axis=1).max() >= _NOTABLE_GAP)
