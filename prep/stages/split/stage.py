"""Split the images of a workspace, honouring what its earlier runs decided."""

import logging
import shlex
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, as_mask, look_up, position_in, split_codes, split_names, splits_in
from prep.errors import PrepError, UsageError
from prep.options.split import COLUMNS_OF_A_TABLE, SplitOptions
from prep.quality.findings import examine
from prep.stages.split.groups.links import nearest_rivals
from prep.stages.split.groups.suspects import refuse_undeclared
from prep.stages.split.ledger import Ledger, read_looks
from prep.stages.split.model import TRAIN, Placement, Samples, Settings
from prep.stages.split.placing.place import place
from prep.stages.split.refusals import moved_by_source, refuse_shortfalls
from prep.stages.split.rows import read_samples
from prep.stages.split.settings import check_settings, refuse_idle_ratios, with_source_groups
from prep.stages.split.steering.apply import steered, steering_columns
from prep.stages.split.steering.balanced import check_new_columns
from prep.stages.split.steering.put import refuse_put_moves
from prep.stages.split.summary import SplitSummary, summarise
from prep.wording import counted, some
from prep.workspace import Workspace, joined_rows
from prep.workspace.erased import with_ties
from prep.workspace.history import forget_class_ids, settled_questions
from prep.workspace.schema import DUPLICATE, KEPT, LEAK, LOOK, SPLIT, STORED

log = logging.getLogger(__name__)


def split_workspace(options: SplitOptions) -> SplitSummary:
    if given := [name for name in COLUMNS_OF_A_TABLE if getattr(options, name)]:
        raise UsageError(
            f"--{given[0].replace('_', '-')} is for splitting a table; a workspace gets its labels and "
            "splits from `prep resize --labels`."
        )
    workspace = Workspace.open(options.work)
    with workspace.locked():
        if workspace.current("dedupe") is None and not options.no_dedupe:
            raise PrepError(
                f"{options.work} has not been deduplicated, so copies of a picture could land in two splits; "
                f"run `prep dedupe {shlex.quote(str(options.work))}` first, or give --no-dedupe."
            )
        settings, record = check_settings(options), workspace.last("split")
        rows = joined_rows(workspace, "dedupe").drop_columns([n for n in STORED.names if n != "digest"])
        rows = with_ties(workspace, rows).append_column(LOOK, read_looks(workspace, len(rows)))
        settings = settings.including(splits_in(rows["given_split"]))
        before = Ledger.read(workspace, record) if record else Ledger.empty(settings)
        ledger = Ledger.empty(settings) if options.resplit else replace(before, settings=settings)
        grouping = with_source_groups(settings, workspace)
        samples = read_samples(rows, workspace.schema(), grouping)
        settled = () if settings.is_first else settled_questions(workspace, workspace.resized())
        sides = settings.sides(samples.given, samples.active)
        for warning in refuse_undeclared(rows, grouping, samples.ids, sides, settled):
            log.warning("%s", warning)
        entries, earlier = ledger.recall(rows, samples)
        was_given = ledger.given(entries)
        if settings.ignore_given:  # what has been dealt stays so, even if it loses its annotations
            samples = replace(samples, given=np.where((entries >= 0) & (was_given < 0), -1, samples.given))
        refuse_idle_ratios(samples.given[samples.active], settings)
        resized = workspace.resized()
        columns = workspace.table(resized, steering_columns(workspace.shape(resized)[1].names, settings))
        filled = pc.unique(ledger.placements["split"]).to_pylist()
        samples, settings = steered(columns, samples, settings, filled)
        samples = _with_put_copies(rows, samples)
        workspace.begin("split")

        _refuse_moves(rows, np.where(samples.put < 0, samples.given, -1), was_given, earlier.places, settings)
        refuse_put_moves(samples, earlier.places, settings, lambda row: rows["path"][row].as_py())
        placement = place(samples, earlier, settings)
        refuse_shortfalls(placement, options.work)
        check_new_columns(placement, earlier.bound, before.settings.balance_by)

        names = ledger.group_names(rows, entries, placement)
        ledger = ledger.after(rows, placement, names)
        verdicts = _verdicts(rows, placement, names)
        if options.resplit:
            _check_moves(before, rows, placement)
            forget_class_ids(workspace)
        workspace.commit("split", settings.to_json(), {"rows": verdicts, **ledger.tables()})
        findings = examine(workspace)
    for shortcut in findings.shortcuts:
        log.warning("%s", shortcut.sentence())
    if settings.predicts:
        _warn_of_missing(rows, placement)
    return replace(summarise(placement, earlier), findings=findings)


def _with_put_copies(rows: pa.Table, samples: Samples) -> Samples:
    """Bring back a dropped copy that `--put` holds out, where its keeper has to give way to it."""
    dropped = np.flatnonzero(~samples.kept & (samples.put > TRAIN))
    if not len(dropped):
        return samples
    keepers = position_in(rows["duplicate_of"].take(dropped), rows["path"])
    outranks = (keepers >= 0) & (samples.put[dropped] > np.maximum(samples.put, samples.given)[keepers])
    dropped, keepers = dropped[outranks], keepers[outranks]
    order = np.argsort(-samples.put[dropped], kind="stable")
    kept = samples.kept.copy()
    kept[dropped[order][np.unique(keepers[order], return_index=True)[1]]] = True
    return replace(samples, kept=kept)


def _warn_of_missing(rows: pa.Table, placement: Placement) -> None:
    if len(missing := np.flatnonzero(~placement.stays)):
        log.warning(
            "The set to predict on lacks %s: %s.",
            counted(len(missing), "input file"),
            some(f"{rows['path'][row]} ({rows['reason'][row]})" for row in missing),
        )


def _check_moves(before: Ledger, rows: pa.Table, placement: Placement) -> None:
    """Say what a --resplit has cost, since the flag is easily left in a command that is run again."""
    settings = before.settings.including(placement.settings.splits)
    given = split_codes(split_names(placement.samples.given, placement.settings.splits), settings.splits)
    _, earlier = replace(before, settings=settings).recall(rows, replace(placement.samples, given=given))
    then = settings.columns(earlier.places)["split"]
    now = placement.settings.columns(placement.places)["split"]
    for name in set(before.settings.freeze) & set(placement.settings.freeze):
        was, is_now = (as_mask(pc.equal(splits, name)) for splits in (then, now))
        if (placement.samples.kept & (was != is_now)).any() and not before.settings.is_first:
            raise PrepError(
                f"--resplit would change the frozen {name} split; give --freeze none to allow that."
            )
    if moved := int((placement.samples.kept & as_mask(pc.not_equal(then, now.fill_null("")))).sum()):
        log.warning(
            "--resplit moved %s to another split, so do not score earlier models on the new splits. "
            "Leave it out when adding data, and nothing moves.",
            counted(moved, "placed sample"),
        )


def _refuse_moves(rows: pa.Table, given: Ints, was_given: Ints, places: Ints, settings: Settings) -> None:
    if len(moved := np.flatnonzero(moved_by_source(given, was_given, places, settings))):
        first, placed = moved[0], settings.split_of(places)
        others = f" (and moves {counted(len(moved) - 1, 'other image')})" if len(moved) > 1 else ""
        raise PrepError(
            f"{rows['path'][first]} was placed in {settings.splits[placed[first]]}, but the source now "
            f"gives it to {settings.splits[given[first]]}{others}; undo that, use a new workspace to follow "
            "the source, or give --resplit to ignore its splits."
        )


def _verdicts(rows: pa.Table, placement: Placement, names: Ints) -> pa.Table:
    samples, settings = placement.samples, placement.settings
    reasons = np.full(len(rows), None, object)
    if placement.leaks.any():
        rivals, slots = nearest_rivals(samples.links, placement.places, samples.kept & ~placement.leaks)
        # A row that would join a group is shown with that group.
        names = np.where(placement.withheld & (rivals >= 0), look_up(names, rivals), names)
        relations = [f"it shares its {ids.kind} id with" for ids in samples.ids for _ in ids.codes]
        relations += ["it is a copy or variant of", "its group is joined to"]
        places = settings.place_names
        for row in np.flatnonzero(samples.kept & placement.leaks):
            reasons[row] = "joins two splits"
            if (rival := rivals[row]) >= 0:
                where = f"{rows['path'][rival]} in {places[placement.places[rival]]}"
                reasons[row] += f": {relations[slots[row]]} {where}"
    restored = samples.kept & as_mask(pc.equal(rows["status"], DUPLICATE))
    why = "a set to predict on keeps every file" if settings.predicts else "the one that --put holds out"
    reasons[restored & ~placement.leaks] = f"a copy, but {why}"
    late = samples.kept & placement.late & ~placement.withheld
    frozen = np.array([f"new, and bound for {name}, which is frozen" for name in settings.splits], object)
    reasons[late] = frozen[settings.split_of(placement.places[late])]
    hexadecimal = np.frombuffer(names.astype(">i8").tobytes().hex().encode(), "S16")
    columns = {
        "status": pc.if_else(samples.kept & ~placement.stays, LEAK, pc.if_else(restored, KEPT, None)),
        "reason": pa.array(reasons, pa.string()),
        "group": pa.array(hexadecimal, pa.binary(16), ~samples.active).cast(pa.string()),
        **settings.columns(placement.served),
    }
    return pa.table(columns, SPLIT)
