"""Split the images of a workspace, honouring what its earlier runs decided."""

import logging
import shlex
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, look_up, splits_in
from prep.errors import PrepError, UsageError
from prep.options.split import COLUMNS_OF_A_TABLE, SplitOptions
from prep.quality.findings import examine
from prep.stages.split.groups.suspects import refuse_undeclared
from prep.stages.split.ledger import Ledger
from prep.stages.split.looks import stored_looks
from prep.stages.split.model import TRAIN, Earlier, Placement, Samples, Settings
from prep.stages.split.placing.place import place
from prep.stages.split.refusals import moved_by_source, refuse_shortfalls
from prep.stages.split.rows import read_samples
from prep.stages.split.settings import check_settings, refuse_idle_ratios, with_source_groups
from prep.stages.split.steering.apply import steered
from prep.stages.split.steering.balanced import check_new_columns
from prep.stages.split.steering.frozen import warn_of_shrinking
from prep.stages.split.steering.put import refuse_put_moves
from prep.stages.split.summary import SplitSummary, summarise
from prep.stages.split.verdicts import verdicts
from prep.wording import counted, some
from prep.workspace import Workspace
from prep.workspace.erased import as_digests, read_erased
from prep.workspace.history import forget_class_ids, settled_questions
from prep.workspace.pieces import Rows, cells_of, deduped, gathered, hashed, position_of, stored, taken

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
        summary = summarise(*_split(workspace, options))
        findings = examine(workspace)  # once the placement's arrays are gone
    for shortcut in findings.shortcuts:
        log.warning("%s", shortcut.sentence())
    return replace(summary, findings=findings)


def _split(workspace: Workspace, options: SplitOptions) -> tuple[Placement, Earlier]:
    settings, record = check_settings(options), workspace.last("split")
    rows, looks = deduped(workspace), stored_looks(workspace)
    settings = settings.including(splits_in(*map(pc.unique, cells_of(rows, "given_split"))))
    before = Ledger.read(workspace, record) if record else Ledger.empty(settings)
    ledger = Ledger.empty(settings) if options.resplit else replace(before, settings=settings)
    grouping = with_source_groups(settings, workspace)
    ties = [hashed(as_digests(tie)) for tie in read_erased(workspace).ties]
    samples = read_samples(rows, workspace.schema(), grouping, ties=ties)
    settled = () if settings.is_first else settled_questions(workspace, workspace.resized())
    for warning in refuse_undeclared(
        rows, grouping, samples.ids, settings.sides(samples.given, samples.active), settled
    ):
        log.warning("%s", warning)
    recalled = ledger.recall(rows, looks, samples)
    earlier, was_given = recalled.earlier, look_up(ledger.given, recalled.entries)
    if settings.ignore_given:  # what has been dealt stays so, even if it loses its annotations
        samples = replace(
            samples, given=np.where((recalled.entries >= 0) & (was_given < 0), -1, samples.given)
        )
    refuse_idle_ratios(samples.given[samples.active], settings)
    samples, settings = steered(rows, samples, settings, ledger.places)
    samples = _with_put_copies(rows, samples)
    workspace.begin("split")

    def path(row: int) -> str:
        return str(taken(rows, "path", [row])[0])

    _refuse_moves(np.where(samples.put < 0, samples.given, -1), was_given, earlier.places, settings, path)
    refuse_put_moves(samples, earlier.places, settings, path)
    placement = place(samples, earlier, settings)
    refuse_shortfalls(placement, options.work)
    check_new_columns(placement, earlier.bound, before.settings.balance_by)
    if record and settings.frozen:
        warn_of_shrinking(placement, stored(workspace, record))
    if options.resplit:
        _check_moves(before, rows, looks, placement)
        forget_class_ids(workspace)

    names = ledger.group_names(rows, recalled, placement)
    tables = ledger.after(rows, looks, recalled, placement, names)
    workspace.commit("split", settings.to_json(), {"rows": verdicts(rows, placement, names), **tables})
    if settings.predicts:
        _warn_of_missing(rows, placement)
    return placement, earlier


def _with_put_copies(rows: Rows, samples: Samples) -> Samples:
    """Bring back a dropped copy that `--put` holds out, where its keeper has to give way to it."""
    dropped = np.flatnonzero(~samples.kept & (samples.put > TRAIN))
    if not len(dropped):
        return samples
    keepers = position_of(hashed(taken(rows, "duplicate_of", dropped)), gathered(rows, "path", hashed))
    outranks = (keepers >= 0) & (samples.put[dropped] > np.maximum(samples.put, samples.given)[keepers])
    dropped, keepers = dropped[outranks], keepers[outranks]
    order = np.argsort(-samples.put[dropped], kind="stable")
    kept = samples.kept.copy()
    kept[dropped[order][np.unique(keepers[order], return_index=True)[1]]] = True
    return replace(samples, kept=kept)


def _warn_of_missing(rows: Rows, placement: Placement) -> None:
    if len(missing := np.flatnonzero(~placement.stays)):
        paths, reasons = (taken(rows, name, missing) for name in ("path", "reason"))
        log.warning(
            "The set to predict on lacks %s: %s.",
            counted(len(missing), "input file"),
            some(f"{path} ({reason})" for path, reason in zip(paths, reasons, strict=True)),
        )


def _check_moves(before: Ledger, rows: Rows, looks: Rows, placement: Placement) -> None:
    """Say what a --resplit has cost, since the flag is easily left in a command that is run again."""
    samples, settings = placement.samples, before.settings.including(placement.settings.splits)
    renumbered = settings.codes(pa.array(placement.settings.splits))
    samples = replace(samples, given=look_up(renumbered, samples.given))
    then = settings.split_of(replace(before, settings=settings).recall(rows, looks, samples).earlier.places)
    now = look_up(renumbered, placement.settings.split_of(placement.places))
    for split in np.flatnonzero(settings.among({*settings.freeze} & {*placement.settings.freeze})):
        if not settings.is_first and (samples.kept & ((then == split) != (now == split))).any():
            raise PrepError(
                f"--resplit would change the frozen {settings.splits[split]} split; give --freeze none to "
                "allow that."
            )
    if moved := int((samples.kept & (then >= 0) & (then != now)).sum()):
        log.warning(
            "--resplit moved %s to another split, so do not score earlier models on the new splits. "
            "Leave it out when adding data, and nothing moves.",
            counted(moved, "placed sample"),
        )


def _refuse_moves(
    given: Ints, was_given: Ints, places: Ints, settings: Settings, path: Callable[[int], str]
) -> None:
    if len(moved := np.flatnonzero(moved_by_source(given, was_given, places, settings))):
        first, placed = int(moved[0]), settings.split_of(places)
        others = f" (and moves {counted(len(moved) - 1, 'other image')})" if len(moved) > 1 else ""
        raise PrepError(
            f"{path(first)} was placed in {settings.splits[placed[first]]}, but the source now "
            f"gives it to {settings.splits[given[first]]}{others}; undo that, use a new workspace to follow "
            "the source, or give --resplit to ignore its splits."
        )
