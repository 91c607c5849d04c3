"""Split the images of a workspace, honouring what its earlier runs decided."""

import binascii
import logging
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from prep.errors import PrepError, UsageError
from prep.options.split import NO_GROUPS, SPLITS, SplitOptions
from prep.stages.split.arrays import Ints, look_up
from prep.stages.split.ledger import Ledger, place_columns
from prep.stages.split.links import nearest_rivals
from prep.stages.split.model import TRAIN, VAL, Earlier, Placement, Samples, Settings
from prep.stages.split.place import place
from prep.stages.split.rows import read_samples
from prep.stages.split.summary import SplitSummary, refuse_heavy_mending, summarise
from prep.wording import counted
from prep.workspace import Workspace, joined_rows
from prep.workspace.history import forget_class_ids
from prep.workspace.schema import LEAK, SPLIT, STORED
from prep.workspace.store import MARKER

log = logging.getLogger(__name__)


def split_workspace(options: SplitOptions) -> SplitSummary:
    if options.label_col or options.path_col:
        raise UsageError(
            "--label-col and --path-col are for splitting a table; a workspace gets its labels from "
            "`prep resize --labels`."
        )
    workspace = Workspace.open(options.work)
    with workspace.locked():
        if workspace.current("dedupe") is None and not options.no_dedupe:
            raise PrepError(
                f"{options.work} has not been deduplicated, so copies of a picture could land in two splits; "
                f"run `prep dedupe {shlex.quote(str(options.work))}` first, or give --no-dedupe."
            )
        settings, record = check_settings(options), workspace.last("split")
        before = Ledger.read(workspace, record) if record else Ledger.empty(settings)
        ledger = Ledger.empty(settings) if options.resplit else replace(before, settings=settings)
        rows = joined_rows(workspace, "dedupe").drop_columns([n for n in STORED.names if n != "digest"])
        samples = read_samples(rows, settings, ignore_given=settings.ignore_given)
        workspace.begin("split")

        entries = ledger.entries(rows, samples)
        earlier = ledger.earlier(entries, samples)
        _refuse_moves(rows, samples, earlier, ledger.given(entries), settings)
        placement = place(samples, earlier, settings)
        refuse_heavy_mending(samples, placement, settings, options.work)

        names = ledger.group_names(rows, entries, placement.groups)
        ledger = ledger.after(rows, samples, placement, names)
        verdicts = _verdicts(rows, samples, placement, names, settings)
        if options.resplit:
            _warn_of_forgetting(before, rows, samples, placement, settings)
            forget_class_ids(workspace)
        workspace.commit("split", settings.to_json(), {"rows": verdicts, **ledger.tables()})
    return summarise(samples, earlier, placement, settings)


def check_settings(options: SplitOptions) -> Settings:
    """The settings that split would go by, raising if they contradict those of the workspace's last split."""
    asked = Settings.of(options)
    if options.resplit or not Path(options.work, MARKER).is_file():
        return asked
    record = Workspace.open(options.work).last("split")
    return _continued(Settings.from_json(record.settings), asked, options.work) if record else asked


def _warn_of_forgetting(
    before: Ledger, rows: pa.Table, samples: Samples, placement: Placement, settings: Settings
) -> None:
    """Say what a --resplit has cost, since the flag is easily left in a command that is run again."""
    grouping = _grouping(before.settings)
    if not settings.group_by and settings.group_pattern is None and grouping != _grouping(settings):
        log.warning("--resplit also forgets %s; give it again to keep those groups whole.", grouping)
    then = before.settings.split_of(before.earlier(before.entries(rows, samples), samples).places)
    if moved := int((samples.kept & (then >= 0) & (then != settings.split_of(placement.places))).sum()):
        log.warning(
            "--resplit moved %s to another split, so do not score earlier models on the new splits. "
            "Leave it out when adding data, and nothing moves.",
            counted(moved, "placed sample"),
        )


def _continued(before: Settings, asked: Settings, work: object) -> Settings:
    """The settings of the earlier run, which options may repeat or leave out but not contradict."""

    def refuse(old: str, new: str, otherwise: str = "") -> UsageError:
        return UsageError(
            f"{work} was split with {old}, and placed samples never move; give --resplit to start over "
            f"with {new}{otherwise}, or go on with {old}."
        )

    ungiven = np.empty(0, np.int32)
    if asked.ratios and replace(before, ratios=asked.ratios).shares(ungiven) != before.shares(ungiven):
        raise refuse(_ratios(before), _ratios(asked))
    if asked.folds and asked.folds != before.folds:
        raise refuse(f"--folds {before.folds}" if before.folds else "no --folds", f"--folds {asked.folds}")
    if asked.seed != before.seed:
        raise refuse(f"--seed {before.seed}", f"--seed {asked.seed}")
    if asked.group_by or asked.group_pattern is not None:
        if _grouping(asked) != _grouping(before) and asked.on_leak is None:
            raise refuse(_grouping(before), _grouping(asked), ", --on-leak withhold to mend the splits by it")
        before = replace(before, group_by=asked.group_by, group_pattern=asked.group_pattern)
    return replace(before, ratios=asked.ratios or before.ratios, on_leak=asked.on_leak or before.on_leak)


def _ratios(settings: Settings) -> str:
    if settings.ratios is None:
        return "the default ratios"
    return "--ratios " + "/".join(f"{share * 100:g}" for share in settings.ratios)


def _grouping(settings: Settings) -> str:
    words = [word for column in settings.group_by for word in ("--group-by", column)]
    if settings.group_pattern is not None:
        words += ["--group-pattern", settings.group_pattern]
    return shlex.join(words or ["--group-by", NO_GROUPS])


def _refuse_moves(
    rows: pa.Table, samples: Samples, earlier: Earlier, was_given: Ints, settings: Settings
) -> None:
    """Stop if the source has come to contradict a placement, since one of the two would have to be broken."""
    pooled = VAL if settings.folds else TRAIN
    now, then = (np.where(given <= pooled, TRAIN, given) for given in (samples.given, was_given))
    placed = settings.split_of(earlier.places)
    moved = np.flatnonzero((placed >= 0) & (samples.given >= 0) & (now != then) & (now != placed))
    if len(moved):
        first = moved[0]
        others = f" (and moves {counted(len(moved) - 1, 'other image')})" if len(moved) > 1 else ""
        raise PrepError(
            f"{rows['path'][first]} was placed in {SPLITS[placed[first]]}, but the source now gives it to "
            f"{SPLITS[samples.given[first]]}{others}; undo that, use a new workspace to follow the source, "
            "or give --resplit to ignore its splits."
        )


def _verdicts(
    rows: pa.Table, samples: Samples, placement: Placement, names: Ints, settings: Settings
) -> pa.Table:
    stays = samples.kept & ~placement.withheld
    reasons = np.full(len(rows), None, object)
    if placement.leaks.any():
        links = samples.links.among(~samples.for_prediction)
        rivals, slots = nearest_rivals(links, placement.places, samples.kept & ~placement.leaks)
        # A row that would join a group is shown with that group.
        names = np.where(placement.withheld & (rivals >= 0), look_up(names, rivals), names)
        relations = [f"it shares its {ids.kind} id with" for ids in samples.ids for _ in ids.codes]
        relations += ["it is a copy or variant of", "its group is joined to"]
        places = [f"fold {i}" for i in range(settings.folds)] if settings.folds else [SPLITS[TRAIN]]
        places += SPLITS[VAL:]
        for row in np.flatnonzero(samples.kept & placement.leaks):
            reasons[row] = "joins two splits"
            if (rival := rivals[row]) >= 0:
                where = f"{rows['path'][rival]} in {places[placement.places[rival]]}"
                reasons[row] += f": {relations[slots[row]]} {where}"
    hexadecimal = np.frombuffer(binascii.hexlify(names.astype(">i8").tobytes()), "S16")
    columns = {
        "status": pa.array([None, LEAK]).take((samples.kept & ~stays).astype(np.int8)),
        "reason": pa.array(reasons, pa.string()),
        "group": pa.array(hexadecimal, pa.binary(16), ~samples.active).cast(pa.string()),
        **place_columns(np.where(stays, placement.places, -1), settings),
    }
    return pa.table(columns, SPLIT)
