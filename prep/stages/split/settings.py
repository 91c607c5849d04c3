"""Settle what a split goes by: the options, held against an earlier split's settings and the given splits."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np

from prep.columns import Ints
from prep.errors import UsageError
from prep.options.split import NO_GROUPS, SplitOptions
from prep.splits import SPLITS
from prep.stages.split.model import NOTABLE_MISS, TRAIN, VAL, Settings
from prep.workspace import Workspace
from prep.workspace.marker import MARKER
from prep.workspace.pieces import gathered, stored


def check_settings(options: SplitOptions) -> Settings:
    """The settings that split would go by, raising if they contradict those of the workspace's last split."""
    asked = Settings.of(options)
    if options.resplit or not Path(options.work, MARKER).is_file():
        return asked
    workspace = Workspace.open(options.work)
    if (record := workspace.last("split")) is None:
        return asked
    before = Settings.from_json(record.settings).including(asked.splits)
    given = gathered(stored(workspace, record, "placements"), "given", before.codes)
    return continued(before, asked, given, options.work)


def continued(before: Settings, asked: Settings, given: Ints, result: object) -> Settings:
    """The settings with which to go on from an earlier split, which the options must not contradict.

    `given` is numbered by the splits of `before`, which include those of `asked`.
    """

    def refuse(old: str, new: str, otherwise: str = "") -> UsageError:
        return UsageError(
            f"{result} was split with {old}, and placed samples never move; give --resplit to start over "
            f"with {new}{otherwise}, or go on with {old}."
        )

    then, now = before, replace(before, ratios=asked.ratios)
    if now.predicts != then.predicts or not np.allclose(now.shares(given), then.shares(given)):
        raise refuse(_ratios(before), _ratios(asked))
    if asked.folds != before.folds:
        old, new = (f"--folds {each.folds}" if each.folds else "no --folds" for each in (before, asked))
        raise refuse(old, new)
    if asked.seed != before.seed:
        raise refuse(f"--seed {before.seed}", f"--seed {asked.seed}")
    declares = bool(asked.group_by) or asked.group_pattern is not None
    if grouping(asked) != grouping(before) and not (declares and asked.on_leak):
        mend = ", --on-leak withhold to mend the splits by it" if declares else ""
        raise refuse(grouping(before), grouping(asked), mend)
    return replace(
        asked,
        group_by=asked.group_by if declares else before.group_by,
        ignore_given=before.ignore_given,
        splits=before.splits,
        is_first=False,
        named=asked.named if asked.ratios != before.ratios else (),
    )


def with_source_groups(asked: Settings, workspace: Workspace) -> Settings:
    """A dataset of ours has its groups in it, and they hold unless the user names others."""
    column = workspace.resized().details.get("group_column")
    is_declared = asked.group_by or asked.group_pattern
    return replace(asked, group_by=(column,)) if column and not is_declared else asked


def refuse_idle_ratios(given: Ints, settings: Settings) -> None:
    """Stop unless new `--ratios` take effect. `given` has the given split of each sample that is to be split.

    They size the splits that the source lacks. For one that it has, they must be right or say nothing.
    """
    if settings.ratios is None or not settings.named:
        return
    asked, names, (train, val, test) = settings.by_split(settings.ratios), settings.splits, SPLITS
    is_put = settings.among(settings.put_splits) & (np.arange(len(names)) > TRAIN)
    if asked[is_put].any():
        add = ["--ratios", _shares_of(settings, np.flatnonzero(asked * ~is_put))]
        raise UsageError(
            f"--put decides the size of {names[(asked * is_put).argmax()]}, which contradicts "
            f"{_ratios(settings)}; give {shlex.join(add)} to divide the rest.",
            add=add,
        )
    holds_out = asked[VAL + 1 :].any() or (given > VAL).any() or is_put.any()
    if settings.folds and asked[VAL] and not holds_out:
        add = ["--ratios", f"{train}={asked[TRAIN] * 100:g},{test}={asked[VAL] * 100:g}"]
        raise UsageError(
            f"The folds take {val}'s share, so {_ratios(settings)} would hold nothing out; give "
            f"{shlex.join(add)} for a {test} split, or --ratios {train}=1.",
            add=add,
        )
    sizes = np.bincount(np.maximum(given, TRAIN), minlength=len(names))
    fixed = [split for split in range(VAL + bool(settings.folds), len(names)) if sizes[split]]
    has_rest = sizes[fixed].sum() < len(given)
    decides = has_rest and (VAL not in fixed or np.delete(asked, [TRAIN, *fixed]).any())
    spoken_of = [split for split in fixed if names[split] in settings.named or not decides]
    misses = abs(sizes - asked * len(given))[spoken_of]
    if not (misses > np.where(asked[spoken_of] > 0, max(NOTABLE_MISS * len(given), 1), 0)).any():
        return
    owned = " and ".join(f"{names[split]} ({sizes[split] / len(given):.0%})" for split in fixed)
    rest = _shares_of(settings, np.setdiff1d(np.flatnonzero(asked), fixed))
    add = ["--ratios", rest if decides else "none"]
    keep = f"give {shlex.join(add)} to {'divide the rest' if decides else 'keep that'}"
    cause, remedy = f"The source has its own {owned}", "--resplit to divide all the samples afresh"
    if settings.ignore_given:
        cause = f"The source's {owned} lacks the annotations of {train} and is never dealt out"
        remedy = "leave its images out"
    raise UsageError(f"{cause}, which contradicts {_ratios(settings)}; {keep}, or {remedy}.", add=add)


def grouping(settings: Settings) -> str:
    """The options that declare these groups."""
    words = [word for column in settings.group_by for word in ("--group-by", column)]
    if settings.group_pattern is not None:
        words += ["--group-pattern", settings.group_pattern]
    return shlex.join(words or ["--group-by", NO_GROUPS])


def _shares_of(settings: Settings, splits: Ints) -> str:
    shares = settings.by_split(settings.ratios or {})
    return ",".join(f"{settings.splits[split]}={shares[split] * 100:g}" for split in splits)


def _ratios(settings: Settings) -> str:
    if settings.ratios is None:
        return "the default ratios"
    if tuple(settings.ratios) == SPLITS:
        return "--ratios " + "/".join(f"{share * 100:.10g}" for share in settings.ratios.values())
    named = (f"{name}={share * 100:.10g}" for name, share in settings.ratios.items() if share)
    return "--ratios " + ",".join(named)
