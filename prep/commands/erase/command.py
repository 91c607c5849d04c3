"""From the conditions to the summary."""

import logging
import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import as_mask, position_in
from prep.commands.erase import journal
from prep.commands.erase.choosing import Chosen, as_stored, choose, in_step
from prep.commands.erase.datasets import still_holding
from prep.commands.erase.records import is_in_ledger, without_erased
from prep.commands.erase.words import Words
from prep.commands.report import leave_report
from prep.conditions import Condition
from prep.errors import PrepError
from prep.format import sample_key
from prep.options.base import takes
from prep.options.erase import EraseOptions
from prep.stages.resize.changes.asked import Asked
from prep.stages.resize.erased import as_rule
from prep.stages.resize.loss import MOST_LOST
from prep.wording import counted, some
from prep.workspace import Workspace
from prep.workspace.erased import Clause, Erased, hidden, read_erased
from prep.workspace.history import sources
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
            "and so do new files that meet the conditions"
            if self.bars_new_files
            else "but no other file is barred"
        )
        yield f"  they stay out even if the source has them, {later}"
        for out in self.datasets:
            yield f"{out} still holds them until you run: {shlex.join(['prep', 'shard', self.work, out])}"
        yield "The source, your own tables, any backups or copies, and loaders' caches are yours to clear."


@takes(EraseOptions)
def erase(options: EraseOptions) -> EraseSummary:
    """Remove the images that meet the conditions `where` from the workspace `work`, as `prep erase` does."""
    workspace = Workspace.open(options.work)
    with workspace.locked(shared=options.dry_run, to_erase=not options.dry_run):
        had_report = any((workspace.root / name).exists() for name in ("report.html", ERASING))
        journal.finish(workspace)
        summary = _erase(workspace, options)
    if had_report and not options.dry_run:
        leave_report(options.work)
    return summary


def _erase(workspace: Workspace, options: EraseOptions) -> EraseSummary:
    if (resized := workspace.last("resize")) is None:
        raise PrepError(
            f"{options.work} has no finished resize to tell which images are meant; finish that first, or "
            "delete the workspace."
        )
    rows, before, request = workspace.table(resized), read_erased(workspace), _request(options.conditions)
    conditions = [as_stored(condition, rows) for condition in options.conditions]
    chosen = choose(workspace, rows, conditions)
    rule = as_rule(conditions, rows.column_names, Asked.of(resized).renames)
    words = Words.of(chosen, conditions, len(before.classes))
    erased = _grown(before, chosen, words, options.conditions, rule)
    _check(workspace, options, chosen, words, erased, is_repeated=request in before.requests)

    entries = entries_of(workspace)
    remaining = {
        name: {**entry, "options": words.without(entry["options"])} for name, entry in entries.items()
    }
    if not options.dry_run and (chosen.going.any() or erased != before):
        records = without_erased(workspace, chosen, words, erased)
        places = [place for place in sources(workspace) if not words.in_place(place)]
        journal.begin(workspace, chosen, erased, records, remaining, places)
        journal.finish(workspace)

    paths, keys = chosen.rows["path"], chosen.rows["key"].filter(~chosen.going)
    clean = keys.filter(position_in(keys, pa.array(erased.heirs, pa.string())) < 0)
    changed = {
        f"--{option.replace('_', '-')}"
        for name, entry in entries.items()
        for option, value in entry["options"].items()
        if remaining[name]["options"].get(option) != value
    }
    return EraseSummary(
        work=os.fspath(options.work),
        dry_run=options.dry_run,
        erased=paths.filter(chosen.matched).to_pylist(),
        copies=paths.filter(chosen.going & ~chosen.matched).to_pylist(),
        related=paths.filter(chosen.related).to_pylist(),
        options=sorted(changed),
        bars_new_files=bool(rule),
        datasets=list(still_holding(workspace, clean, options.dry_run)),
    )


def _request(conditions: Sequence[Condition]) -> str:
    return hidden(repr(sorted(map(str, conditions))))


def _grown(
    before: Erased, chosen: Chosen, words: Words, conditions: Sequence[Condition], rule: list[Clause]
) -> Erased:
    """The record with this erasure."""
    rows, going = chosen.rows, chosen.going
    digests = rows["digest"].filter(going).drop_null()
    digests = digests.filter(position_in(digests, rows["digest"].filter(~going)) < 0)  # but a placeholder's
    gone = rows.select(["key", "digest"]).filter(going).to_pylist()
    keys = {row["key"]: row["digest"] and row["digest"].hex() for row in gone}
    if not keys and [(one.column, one.operator) for one in conditions] == [("path", "=")]:
        keys = dict.fromkeys(map(sample_key, conditions[0].value.split("|")))  # the ledger may know them
    return Erased(
        keys=dict(sorted((keys | before.keys).items())),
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
        raise PrepError(f"No image in {options.work} meets {said}; check the spelling, and see `prep list`.")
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
