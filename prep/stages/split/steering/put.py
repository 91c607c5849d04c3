"""`--put`: a split that is chosen by a condition, and takes no other samples.

From here on such a split is like one that the source gives, so the rest of a group that the condition cuts
through is withheld. Where two splits claim a row, the one that is held out further gets it.
"""

import logging
from collections.abc import Callable

import numpy as np

from prep.columns import Ints, Mask, highest
from prep.conditions import Condition, columns_for, meeting
from prep.errors import PrepError, UsageError
from prep.stages.split.model import PLACE, TRAIN, Placement, Samples, Settings
from prep.wording import counted
from prep.workspace.pieces import Rows, pieces

log = logging.getLogger(__name__)


def read_puts(table: Rows, given: Ints, wanted: Mask, settings: Settings, *, warn: bool = True) -> Ints:
    """The split that each `wanted` row is put in, or -1."""
    put, source = np.full(len(wanted), -1, PLACE), settings.pooled(given)
    for one in sorted(settings.puts, key=lambda one: -settings.splits.index(one.split)):
        split = settings.splits.index(one.split)
        met = _meeting(table, one.condition, wanted)
        if not met.any():
            raise UsageError(f"{one} matches no image; check the value, or give --put none.")
        taken = np.maximum(put, source)[met]
        if count := int((taken > split).sum()):
            others = " or ".join(settings.splits[other] for other in np.unique(taken[taken > split]))
            if count == len(taken):
                raise UsageError(f"All that {one} matches belongs to {others}; change the condition.")
            if warn:
                log.warning("%s leaves %s that it matches to %s.", one, counted(count, "image"), others)
        put[met & (np.maximum(put, source) <= split)] = split
    return put


def _meeting(table: Rows, condition: Condition, wanted: Mask) -> Mask:
    names, met = columns_for([condition], table.column_names), wanted.copy()
    # These judge each cell alone. The others ask whether the column as a whole holds numbers or dates.
    by_cell = condition.operator in ("=", "~") or "path" in names
    for span, piece in pieces(table, *names) if by_cell else [(slice(None), table.select(names))]:
        met[span][wanted[span]] = meeting(piece.filter(wanted[span]), [condition])
    return met


def refuse_misfits(put: Ints, given: Ints, kept: Mask, settings: Settings) -> None:
    """Stop unless the rows that are put nowhere suit the other splits."""
    rest = settings.pooled(given)[kept & (put < 0)]
    for name in settings.put_splits:
        if (split := settings.splits.index(name)) > TRAIN and (count := int((rest == split).sum())):
            raise UsageError(
                f"The source gives {counted(count, 'image')} to {name} that --put does not; name a split of "
                "your own in --put, such as holdout, or give --resplit to ignore the source's splits."
            )
    free = int((rest == TRAIN).sum())
    if settings.puts_train and free and settings.shares(given)[TRAIN]:
        raise UsageError(
            f"No --put matches {counted(free, 'image')}, and no split is left for them; widen a condition, "
            "or leave them out with --where."
        )
    if settings.puts and not settings.puts_train and not free:
        raise UsageError(
            "--put leaves no image for train; narrow it, or give --put none --ratios test=1 for a set to "
            "predict on."
        )


def refuse_put_moves(samples: Samples, places: Ints, settings: Settings, name: Callable[[int], str]) -> None:
    """Stop if `--put` contradicts the `places` of earlier runs. `name` is what messages call a row."""
    if not settings.puts:
        return
    placed, put = settings.split_of(places), samples.put
    is_bound = (put >= 0) | settings.among(settings.put_splits)[placed]
    if len(moved := np.flatnonzero(samples.kept & (placed >= 0) & is_bound & (put != placed))):
        first = int(moved[0])
        now = f"gives it to {settings.splits[put[first]]}" if put[first] >= 0 else "does not match it"
        others = f" (and would move {len(moved) - 1:,} more)" if len(moved) > 1 else ""
        raise PrepError(
            f"{name(first)} was placed in {settings.splits[placed[first]]}, but --put {now}{others}, and "
            "placed samples never move; give --resplit to start over, or change --put."
        )


def warn_of_cuts(placement: Placement) -> None:
    samples = placement.samples
    if not placement.settings.puts or not (leaks := samples.kept & placement.leaks).any():
        return
    groups = samples.links.without_clusters(samples.placeholder).groups()
    if (cut := leaks & (highest(groups, samples.put, len(groups))[groups] >= 0)).any():
        log.warning(
            "--put cuts through %s, so %s %s.",
            counted(len(np.unique(groups[cut])), "group"),
            counted(int(cut.sum()), "image"),
            "that would leak had to be withheld" if placement.withheld[cut].any() else "may leak",
        )
