"""Where the samples cannot be split as asked, stop and name the cause and the way out."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_mask, splits_in
from prep.conditions import SIZES, columns_for, named
from prep.errors import PrepError
from prep.format import Schema
from prep.sources.scan import Facts
from prep.stages.split.groups.ids import Ids, declared_ids
from prep.stages.split.groups.links import Links
from prep.stages.split.groups.suspects import refuse_undeclared
from prep.stages.split.model import TRAIN, Placement, Settings
from prep.stages.split.rows import given_splits
from prep.stages.split.settings import grouping, refuse_idle_ratios
from prep.stages.split.steering.balanced import FLAG as BALANCE_FLAG
from prep.stages.split.steering.frozen import refuse_emptied, refuse_unknown_splits
from prep.stages.split.steering.put import read_puts
from prep.wording import counted, some
from prep.workspace.schema import KEPT

_HANDFUL = 10
"""So few images are a trial, in which nobody counts on every split having some."""


def check_grouping(table: pa.Table, schema: Schema, facts: Facts, options: Settings) -> None:
    """Raise what split will, by `check_settings` and resize's table from before any decoding."""
    settings = options.including(splits_in(table["given_split"]))
    wanted = as_mask(pc.equal(table["status"], KEPT))
    ids = declared_ids(table, settings, wanted)
    given, _ = given_splits(table, schema, wanted, settings)
    if not facts.group_column:
        refuse_undeclared(
            table, settings, ids, settings.sides(given, wanted), () if settings.is_first else facts.settled
        )
    _check_steering(table, given, wanted, settings)
    if settings.is_first:
        refuse_idle_ratios(given[wanted], settings)
        refuse_unknown_splits(given[wanted], settings)
    if settings.is_first and ids and wanted.any():
        parts = settings.asked_places(given).sum()
        groups = Links.of(ids, np.full(len(table), -1)).groups()[wanted & (settings.pooled(given) == TRAIN)]
        if len(np.unique(groups)) < parts:
            _refuse_too_few(groups, f"{parts} {'parts' if settings.folds else 'splits'}", ids, settings)


def _check_steering(table: pa.Table, given: Ints, wanted: Mask, settings: Settings) -> None:
    """The names of the columns, and the conditions too unless one needs the images' sizes."""
    available = [*table.column_names, *SIZES]
    for name in settings.balance_by:
        named(name, available, BALANCE_FLAG)
    columns = columns_for([one.condition for one in settings.puts], available)
    if columns and set(columns) <= set(table.column_names):
        read_puts(table, given, wanted, settings, warn=False)


def refuse_shortfalls(placement: Placement, source: object) -> None:
    """Stop if the placement loses much, or lacks a split or fold, without the user having chosen that."""
    samples, settings = placement.samples, placement.settings
    refuse_emptied(placement)
    if settings.on_leak is None:
        _refuse_heavy_mending(placement, source)
    if not settings.is_first:
        return  # placed samples never move, whatever becomes of the balance
    dealt = placement.stays & ~samples.placeholder & (samples.assigned(settings) == TRAIN)
    asked = np.flatnonzero(settings.asked_places(samples.given))
    if len(empty := asked[~np.isin(asked, placement.served)]):
        names = some((settings.place_names[place] for place in empty), 5)
        _refuse_too_few(placement.groups[dealt], names, samples.ids, settings)


def moved_by_source(given: Ints, was_given: Ints, places: Ints, settings: Settings) -> Mask:
    """The placed samples that the source has come to give to another split. One of the two must be broken."""
    now, then = settings.pooled(given), settings.pooled(was_given)
    binds = (given >= 0) & ((now != then) | (now > TRAIN))
    return np.asarray((places >= 0) & binds & (now != settings.split_of(places)))


def _refuse_too_few(groups: Ints, parts: str, ids: list[Ids], settings: Settings) -> None:
    """`groups` has the group of each sample that is free to be dealt."""
    count, is_declared = len(np.unique(groups)), bool(ids)
    is_implied = is_declared and not settings.group_by and settings.group_pattern is None
    is_tied = count < len(groups)
    if len(groups) <= _HANDFUL and not (is_declared and is_tied) and not settings.folds:
        return
    cause, remedies = f"There {'is' if count == 1 else 'are'} only {counted(count, 'sample')} to deal", []
    if is_tied:
        ties = grouping(settings) if is_declared else "their copies and variants"
        ties = " and ".join(kind.kind for kind in ids) if is_implied else ties
        cause = f"By {ties}, the {len(groups):,} samples to deal form only {counted(count, 'group')}"
        remedies = ["group by something finer" if is_declared else "tie fewer with --tie"]
        remedies = ["divide even those with --group-by none"] if is_implied else remedies
    remedies += ["lower --folds"] if settings.folds else []
    remedies += [f"ask for fewer splits, as with --ratios {settings.splits[TRAIN]}=1"]
    raise PrepError(f"{cause}, too few to fill {parts}; {', or '.join(remedies)}.")


def _refuse_heavy_mending(placement: Placement, source: object) -> None:
    """More than a quarter of train, or all of another split."""
    samples, settings = placement.samples, placement.settings
    is_assigned = np.maximum(samples.given, samples.put) >= 0
    splits = np.where(is_assigned, samples.assigned(settings), settings.split_of(placement.places))
    afresh = "change --put" if settings.puts else "give --resplit to split afresh"
    for split, name in enumerate(settings.splits):
        inside = samples.kept & (np.maximum(splits, TRAIN) == split)
        lost, total = (inside & placement.withheld).sum(), inside.sum()
        if 4 * lost > total if split == TRAIN else lost == total > 0:
            raise PrepError(
                f"Mending the leaks in {source} would withhold {lost:,} of {total:,} {name} samples "
                f"({lost / total:.0%}); {afresh}, or choose with "
                "--on-leak withhold or --on-leak keep.",
                add=["--resplit"]
                if settings.is_first and not (settings.ignore_given or settings.puts)
                else [],
            )
