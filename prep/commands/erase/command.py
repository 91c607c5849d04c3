"""From the conditions to the summary."""

import logging
import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import as_mask, position_in
from prep.commands.erase import journal
from prep.commands.erase.choosing import Chosen, choose, in_step
from prep.commands.erase.datasets import still_holding
from prep.commands.erase.records import is_in_ledger, without_erased
from prep.commands.erase.words import Words
from prep.commands.report import leave_report
from prep.conditions import Condition, named
from prep.errors import PrepError
from prep.fields import places
from prep.format import sample_key
from prep.options.base import takes
from prep.options.erase import EraseOptions
from prep.stages.resize.erased import as_rule
from prep.stages.resize.loss import MOST_LOST
from prep.stages.resize.tidy import ranges_of
from prep.wording import counted, some
from prep.workspace import Workspace
from prep.workspace.erased import Erased, hidden, read_erased
from prep.workspace.remembered import entries_of
from prep.workspace.schema import KEPT
from prep.workspace.store import ERASING

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EraseSummary:
    work: str
    dry_run: bool
    erased: list[str]
    """The paths of the images that meet the conditions."""
    copies: list[str]
    """Those of other files with the same pictures, which go too."""
    related: list[str]
    """Those of images that stay, though they are variants of erased ones or in a group with them."""
    options: list[str]
    """The remembered options that named them, and no longer do."""
    bars_new_files: bool
    """Whether files that come later stay out if they meet the conditions."""
    datasets: list[str]
    """The published datasets that still hold them."""

    def lines(self) -> Iterator[str]:
        verb = "would leave" if self.dry_run else "left"
        shown = f": {some(self.erased, 6)}" if self.erased else ""
        yield f"erase: {counted(len(self.erased), 'image')} {verb} {self.work}{shown}"
        if self.copies:
            yield f"  with {counted(len(self.copies), 'copy', 'copies')} too: {some(self.copies, 6)}"
        if self.related:
            count = counted(len(self.related), "image")
            yield f"  not erased, though in a group with them: {count}: {some(self.related, 6)}"
        if self.options:
            yield f"  also out of the remembered {' and '.join(self.options)}"
        later = (
            "and so do new files that meet the conditions" if self.bars_new_files else "but new files come in"
        )
        yield f"  they stay out if the source still has them, {later}"
        for out in self.datasets:
            yield f"{out} still holds them until you run: {shlex.join(['prep', 'shard', self.work, out])}"
        yield "The source, your own tables, any backups or copies, and loaders' caches are yours to clear."


@takes(EraseOptions)
def erase(options: EraseOptions) -> EraseSummary:
    """Remove the images that meet the conditions `where` from the workspace `work`, as `prep erase` does."""
    workspace, conditions = Workspace.open(options.work), options.conditions
    with workspace.locked(shared=options.dry_run, to_erase=not options.dry_run):
        had_report = any((workspace.root / name).exists() for name in ("report.html", ERASING))
        journal.finish(workspace)
        if workspace.last("resize") is None:
            raise PrepError(
                f"{options.work} has no finished resize to tell which images are meant; finish that first, "
                "or delete the workspace."
            )
        chosen, schema = choose(workspace, conditions), workspace.schema(workspace.last("resize"))
        before = read_erased(workspace)
        words = Words.of(chosen, conditions, len(before.classes))
        rule = as_rule(conditions, chosen.rows.column_names)
        erased = _grown(before, chosen, words, conditions, rule)
        _check(workspace, options, chosen, words, erased, is_repeated=_request(conditions) in before.requests)
        entries = entries_of(workspace)
        scrubbed = {name: {**one, "options": words.without(one["options"])} for name, one in entries.items()}
        if not options.dry_run and (chosen.going.any() or erased != before):
            records = without_erased(workspace, chosen, words, erased)
            ranges: dict[str, list[tuple[int, int]]] = {}
            for row in _own_files(chosen):
                ranges.setdefault(row["part"][0].as_py(), []).extend(ranges_of(row, places(schema).values()))
            as_json = {stage: asdict(record) for stage, record in records.items()}
            journal.begin(workspace, journal.Journal(asdict(erased), as_json, scrubbed, ranges))
            journal.finish(workspace)
        keys = chosen.rows["key"].filter(~chosen.going)
        clean = keys.filter(position_in(keys, pa.array(erased.heirs, pa.string())) < 0)
        datasets = list(still_holding(workspace, clean, options.dry_run))
    if had_report and not options.dry_run:
        leave_report(options.work)

    def paths(rows: Any) -> list[str]:
        found: list[str] = chosen.rows["path"].filter(rows).to_pylist()
        return found

    changed = {
        f"--{option.replace('_', '-')}"
        for name, entry in entries.items()
        for option, value in entry["options"].items()
        if scrubbed[name]["options"][option] != value
    }
    return EraseSummary(
        work=os.fspath(options.work),
        dry_run=options.dry_run,
        erased=paths(chosen.matched),
        copies=paths(chosen.going & ~chosen.matched),
        related=paths(chosen.related),
        options=sorted(changed),
        bars_new_files=bool(rule),
        datasets=datasets,
    )


def _request(conditions: Sequence[Condition]) -> str:
    return hidden(repr(sorted(map(str, conditions))))


def _grown(
    before: Erased, chosen: Chosen, words: Words, conditions: Sequence[Condition], rule: Any
) -> Erased:
    """The record with this erasure."""
    rows, going = chosen.rows, chosen.going
    digests = rows["digest"].filter(going).drop_null()
    digests = digests.filter(position_in(digests, rows["digest"].filter(~going)) < 0)  # but a placeholder's
    keys = rows["key"].filter(going).to_pylist()
    only, *others = conditions
    if not others and only.operator == "=" and named(only.column, rows.column_names).stored[0] == "path":
        keys += map(sample_key, only.value.split("|")) if not going.any() else ()  # it may have left before
    return Erased(
        keys=sorted({*before.keys, *keys}),
        digests=sorted({*before.digests, *(digest.hex() for digest in digests.to_pylist())}),
        rules=[*before.rules, *([rule] if rule and rule not in before.rules else [])],
        classes=before.classes | {hidden(name): heir for name, heir in words.classes.items()},
        ties=[*before.ties, *chosen.ties],
        heirs=sorted({*before.heirs, *rows["key"].filter(chosen.heirs).to_pylist()}),
        requests=sorted({*before.requests, _request(conditions)}),
    )


def _check(
    workspace: Workspace,
    options: EraseOptions,
    chosen: Chosen,
    words: Words,
    erased: Erased,
    is_repeated: bool,
) -> None:
    said = " ".join(f"--where {shlex.quote(str(one))}" for one in options.conditions)
    if not (chosen.going.any() or is_repeated or is_in_ledger(workspace, words, erased)):
        raise PrepError(f"No image in {options.work} meets {said}; check its spelling against `prep list`.")
    kept = as_mask(pc.equal(chosen.rows["status"], KEPT))
    lost, total = int((kept & chosen.going).sum()), int(kept.sum())
    if lost == total:
        raise PrepError(
            f"{said} would leave no image; if that is meant, delete {options.work} and its datasets."
        )
    if lost > MOST_LOST * total and not (options.allow_loss or options.dry_run):
        raise PrepError(
            f"{said} would erase {lost:,} of the {counted(total, 'image')} for good. Nothing has changed; "
            "see which with --dry-run, and go on with --allow-loss.",
            add=["--allow-loss"],
        )
    if "dedupe" not in in_step(workspace):
        log.warning("Dedupe is not up to date, so of their copies only identical files are known and erased.")


def _own_files(chosen: Chosen) -> Iterator[pa.Table]:
    """Each erased row whose stored image no other row shares."""
    rows = chosen.rows
    where = pc.binary_join_element_wise(rows["part"], rows["offset"].cast(pa.string()), ":")
    alone = chosen.going & as_mask(where.is_valid()) & (position_in(where, where.filter(~chosen.going)) < 0)
    return (rows[row : row + 1] for row in np.flatnonzero(alone))
