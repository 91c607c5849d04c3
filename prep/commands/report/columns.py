"""Each split by the source's columns: those that were balanced or kept, since the others are private."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from prep.columns import Ints
from prep.commands.report.page.model import Excerpt
from prep.commands.report.state import State
from prep.conditions import Named, named
from prep.errors import UsageError
from prep.options.conditions import NUMBER
from prep.stages.split.placing.sums import sum_by_group
from prep.stages.split.steering.balanced import balanced_values
from prep.vocabulary import fold
from prep.workspace.schema import COLUMN_PREFIX

MOST_COLUMNS = 24
MOST_VALUES = 12
_LOW_END = f"{NUMBER}(?= to |$)"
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
    """By the values or ranges that `--balance-by` goes by, of which a blank is the last."""
    found = balanced_values(state.rows, column, state.kept)
    counts = sum_by_group([found.values], state.parts.of_rows, len(state.parts.sizes))
    totals, blanks = counts.sum(axis=0)[:-1], counts[:, [-1]].toarray()[:, 0].astype(np.int64)
    if len(totals) > max(MOST_VALUES, totals.sum() / 2):
        return Spread(column.name, is_balanced, Excerpt([], len(totals)), [], blanks.tolist(), False)
    commonest = np.argsort(-totals, kind="stable")[:MOST_VALUES]
    shown = counts[:, commonest].toarray().T.astype(np.int64)
    others = counts.sum(axis=1).astype(np.int64) - shown.sum(axis=0) - blanks
    listed = list(zip(found.names.take(commonest).to_pylist(), shown.tolist(), strict=True))
    listed.sort(key=lambda value: float(low[0]) if (low := re.match(_LOW_END, value[0])) else math.inf)
    is_uneven = not _is_apart(state, column) and _is_uneven(np.vstack([shown, others, blanks]))
    values = Excerpt(listed, len(totals))
    return Spread(column.name, is_balanced, values, others.tolist(), blanks.tolist(), is_uneven)


def _is_apart(state: State, column: Named) -> bool:
    """Whether its values lie in different splits on purpose, as it groups the images."""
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
