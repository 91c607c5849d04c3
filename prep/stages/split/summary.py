"""Measure the balance that a placement reached, and say why wherever it falls short."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from prep.columns import Floats, Ints, Mask
from prep.options.base import StageSummary
from prep.quality.findings import Findings
from prep.splits import SPLITS
from prep.stages.split.model import NOTABLE_MISS, TRAIN, VAL, Earlier, Placement, Samples, Settings
from prep.stages.split.placing.search import WELL_SPREAD
from prep.stages.split.placing.sums import spread, sum_by_group, sum_by_part
from prep.stages.split.steering.balanced import Balance, balances
from prep.stages.split.steering.put import warn_of_cuts
from prep.wording import counted, some

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Part:
    """One split or fold."""

    samples: int
    groups: int
    classes: int
    share: float
    """Of all the samples, or for a fold, of train."""
    target: float | None
    """None for a split that the source gave, or that is put or frozen."""


@dataclass(frozen=True)
class SplitSummary(StageSummary):
    splits: dict[str, Part]
    folds: list[Part]
    classes: int
    size_error: float
    """Percentage points between a split's share and its target, at worst."""
    class_error: float | None
    """The same for a class, among those in 20 groups or more; None if there is no such class."""
    new: int
    """Samples placed by this run for the first time."""
    leaks: int
    withheld: int
    without_id: int
    """Samples whose declared ids are all blank, so that only their pictures can tie them to others."""
    has_ranges: bool
    """Whether the quantiles of numbers count among the classes."""
    put: list[str]
    frozen: list[str]
    """The splits that `--put` and `--freeze` name."""
    turned_away: int
    """Newcomers withheld from a frozen split. They do not count as `leaks` or `withheld`."""
    balance: dict[str, Balance]
    """For each column of `--balance-by`."""
    findings: Findings | None = None
    """Shortcuts, and the counts of mask ids and captions. None for a table, which has no images."""

    def lines(self) -> Iterator[str]:
        total = sum(part.samples for part in self.splits.values())
        groups = counted(sum(part.groups for part in self.splits.values()), "group")
        new = f", {self.new:,} newly placed" if self.new < total else ""
        yield f"split: {counted(total, 'sample')} in {groups}{new}"
        all_classes = counted(self.classes, *_nouns(self.has_ranges))
        folds = {f"fold {i}": part for i, part in enumerate(self.folds)}
        width = max(7, *map(len, self.splits))
        for name, part in (self.splits | folds).items():
            notes = [] if part.target is None else [f"target {part.target:.1%}"]
            notes += ["put"] * (name in self.put) + ["frozen"] * (name in self.frozen)
            target = ", ".join(notes) or "given"
            classes = f", {part.classes:,} of {all_classes}" if self.classes else ""
            yield (
                f"  {name:<{width}} {part.samples:>{len(f'{total:,}')},} {part.share:>6.1%} ({target}), "
                f"{counted(part.groups, 'group')}{classes}"
            )
        if self.class_error is not None:
            scope = "folds aside, " if self.folds else ""
            yield (
                f"  {scope}sizes within {self.size_error:.2f} points of target, and classes in {WELL_SPREAD} "
                f"groups or more within {self.class_error:.2f}"
            )
        for column, balance in self.balance.items():
            yield balance.line(column)
        if self.without_id:
            yield f"  no group id for {counted(self.without_id, 'sample')}"
        if self.leaks:
            fate = "withheld" if self.withheld else "kept"
            yield f"  {fate} {counted(self.leaks, 'sample')} that would join two splits"
        if self.turned_away:
            yield f"  withheld {counted(self.turned_away, 'new sample')} that would enter a frozen split"
        yield from self.findings.lines() if self.findings else ()


def summarise(placement: Placement, earlier: Earlier) -> SplitSummary:
    """Also logs a warning for each way in which the result is not what was asked for."""
    samples, settings, stays = placement.samples, placement.settings, placement.stays
    tally = _Tally(placement, settings.split_of(placement.served), settings.splits)
    shares = settings.thawed_shares(samples.given)
    dealt = np.flatnonzero(shares)
    targets: list[float | None] = [None] * len(settings.splits)
    size_error, class_error = 0.0, None
    bound = stays & earlier.bound
    if len(dealt) > 1 or (samples.given < 0).all():
        for split in dealt:
            targets[split] = float(shares[split] * tally.sizes[dealt].sum() / max(stays.sum(), 1))
        size_error, class_error = tally.errors(shares)
        tally.explain(shares, bound, "splits")
    folds = []
    if settings.folds:
        names = settings.place_names[: settings.folds]
        by_fold = _Tally(placement, settings.fold_of(placement.served), names)
        by_fold.explain(np.full(settings.folds, 1 / settings.folds), bound, "folds")
        folds = [by_fold.part(i, 1 / settings.folds) for i in range(settings.folds)]
    _warn_of_gaps(samples, tally)
    _note_given(samples, settings)
    warn_of_cuts(placement)
    return SplitSummary(
        splits={
            tally.names[i]: tally.part(i, targets[i]) for i in np.flatnonzero(tally.sizes + shares).tolist()
        },
        folds=folds,
        classes=int((tally.classes.sum(axis=0) > 0).sum()),
        size_error=size_error,
        class_error=class_error,
        new=int((stays & ~bound).sum()),
        leaks=int((samples.kept & placement.leaks).sum()),
        withheld=int((samples.kept & placement.withheld).sum()),
        without_id=int((stays & ~samples.links.has_id).sum()) if samples.ids else 0,
        has_ranges=samples.has_ranges,
        put=list(settings.put_splits),
        frozen=list(settings.freeze),
        turned_away=int((samples.kept & placement.late & ~placement.withheld).sum()),
        balance=dict(balances(placement, dealt)),
    )


def _nouns(has_ranges: bool) -> tuple[str, str]:
    return ("class or range", "classes or ranges") if has_ranges else ("class", "classes")


class _Tally:
    """The samples, groups and classes in each part."""

    def __init__(self, placement: Placement, parts: Ints, names: Sequence[str]) -> None:
        self.samples, self.groups, self.parts, self.names = placement.samples, placement.groups, parts, names
        self.sizes = np.bincount(parts[parts >= 0], minlength=len(names))
        self.classes = sum_by_part(self.samples.classes, parts, len(names))

    def part(self, part: int, target: float | None) -> Part:
        size, groups = int(self.sizes[part]), len(np.unique(self.groups[self.parts == part]))
        classes = int((self.classes[part] > 0).sum())
        return Part(size, groups, classes, size / max(int(self.sizes.sum()), 1), target)

    def errors(self, shares: Floats) -> tuple[float, float | None]:
        """Points off target: of the sizes, and of the worst class that can be divided finely."""
        dealt = shares > 0
        classes = self.classes[dealt][:, self._spread(shares) >= WELL_SPREAD]
        columns = np.column_stack([self.sizes[dealt], classes])
        off = abs(columns / np.maximum(columns.sum(axis=0), 1) - shares[dealt, None]).max(axis=0) * 100
        return float(off[0]), float(off[1:].max()) if len(off) > 1 else None

    def explain(self, shares: Floats, bound: Mask, noun: str) -> None:
        """Warn, with the likeliest cause, if a part is empty or far from its share."""
        dealt: list[int] = np.flatnonzero(shares).tolist()
        rows = np.isin(self.parts, dealt)
        total = int(rows.sum())
        empty = [self.names[part] for part in dealt if not self.sizes[part]]
        misses = abs(self.sizes - shares * total)[dealt]
        if not empty and misses.max() <= max(NOTABLE_MISS * total, 1):
            return
        worst = dealt[misses.argmax()]
        group_sizes = np.unique(self.groups[rows], return_counts=True)[1]
        everywhere = int((self._spread(shares) >= len(dealt)).sum())
        if (count := len(group_sizes)) < len(dealt):
            cause = f"there {'is' if count == 1 else 'are'} only {counted(count, 'group')}"
            cause += f" for {len(dealt)} {noun}"
        elif group_sizes.max() > shares.max() * total:
            cause = f"one group holds {group_sizes.max() / total:.0%} of the samples"
        elif everywhere * np.median(group_sizes) > shares[dealt].min() * total >= np.median(group_sizes):
            cause = f"each of the {noun} got a group of each of {everywhere:,} classes"
        elif (bound & rows).any() and (empty or misses.max() > 2 * group_sizes.max()):
            cause = "samples placed earlier do not move without --resplit"
        else:
            span = " to ".join(f"{size:,}" for size in np.unique([group_sizes.min(), group_sizes.max()]))
            cause = f"the {count:,} groups, of {span} samples, cannot be divided more finely"
        if empty:
            log.warning("No samples are left for %s, as %s.", " or ".join(empty), cause)
        else:
            among = f" in {some([self.names[part] for part in dealt])}" if total < self.sizes.sum() else ""
            reached = f"{self.sizes[worst] / total:.1%} of the samples{among} instead of {shares[worst]:.1%}"
            log.warning("The ratios are not met: %s has %s, as %s.", self.names[worst], reached, cause)

    def _spread(self, shares: Floats) -> Ints:
        """The number of groups that have each class, in the parts that have a share."""
        groups = np.where(np.isin(self.parts, np.flatnonzero(shares)), self.groups, -1)
        return spread(sum_by_group([self.samples.classes], groups, len(groups)))


def _warn_of_gaps(samples: Samples, tally: _Tally) -> None:
    anywhere = tally.classes.sum(axis=0) > 0
    for split, name in enumerate(tally.names):
        missing = np.flatnonzero(anywhere & (tally.classes[split] == 0))
        if len(missing) and tally.classes[split].any():
            names = some(sorted(samples.class_names[i] for i in missing))
            log.warning(
                "The %s split lacks %s (%s).", name, counted(len(missing), *_nouns(samples.has_ranges)), names
            )


def _note_given(samples: Samples, settings: Settings) -> None:
    train, val, test = SPLITS
    if (settings.pooled(samples.given[samples.kept]) > TRAIN).all():
        log.info("The source gives no image to %s; --resplit would divide them all afresh.", train)
    if settings.folds and (samples.given == VAL).any():
        log.info("The given %s split is divided among the folds, along with %s.", val, train)
    if settings.ignore_given and (samples.given >= 0).any():
        log.info("The given %s split lacks the annotations of %s, so it stays as it is.", test, train)
