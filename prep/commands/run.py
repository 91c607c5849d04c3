"""`prep run`: the four stages, one after another, and then the report."""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, overload

import pyarrow as pa

from prep.commands.dedupe import dedupe_against
from prep.commands.dryrun.summary import DryRunSummary
from prep.commands.report import leave_report, report
from prep.commands.steps import Step, ask_for_forgotten, command, say_recalled, step
from prep.errors import PrepError, UsageError
from prep.exports import format_named
from prep.format import Schema
from prep.options.base import NONE, AnyPath, StageSummary, Summary
from prep.options.dedupe import DedupeOptions
from prep.options.resize import ResizeOptions
from prep.options.run import RunOptions, Stages, given_by_stage
from prep.options.shard import ShardOptions
from prep.options.split import SplitOptions
from prep.sources.scan import Facts
from prep.stages.dedupe.verdicts.overrides import corrections_in
from prep.stages.resize.stage import check_outside_sources, run_resize
from prep.stages.shard.stage import run_shard, usable_destination
from prep.stages.split.refusals import check_grouping
from prep.stages.split.settings import check_settings
from prep.stages.split.stage import split_workspace
from prep.stages.split.summary import SplitSummary
from prep.workspace import Workspace
from prep.workspace.parts import DamagedPart

_REPORT, _REFUSED_REPORT = "report.html", "refused.html"
_Summaries = tuple[Summary, Summary, SplitSummary, Summary]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunSummary(StageSummary):
    work: str
    resize: Summary
    dedupe: Summary
    split: Summary
    shard: Summary
    report: str | None
    """The HTML report, unless it could not be written."""

    def lines(self) -> Iterator[str]:
        for stage in (self.resize, self.dedupe, self.split, self.shard):
            yield from stage.lines()
        if self.report:
            yield f"Open {self.report} in a browser to see the data."
        yield f"Keep the workspace {self.work}: it remembers options and splits, and `prep list` reads it."


@overload
def run(
    source: AnyPath,
    out: AnyPath,
    *,
    work: AnyPath | None = None,
    config: AnyPath | None = None,
    dry_run: Literal[False] = False,
    **options: Any,
) -> RunSummary: ...
@overload
def run(source: AnyPath, out: AnyPath, *, dry_run: Literal[True], **options: Any) -> DryRunSummary: ...
@overload
def run(source: AnyPath, out: AnyPath, *, dry_run: bool, **options: Any) -> RunSummary | DryRunSummary: ...
def run(
    source: AnyPath,
    out: AnyPath,
    *,
    work: AnyPath | None = None,
    config: AnyPath | None = None,
    **options: Any,
) -> RunSummary | DryRunSummary:
    """Make the dataset `out` from the images in `source`, as `prep run` does.

    `options` are the keyword arguments of `resize`, `dedupe`, `split` and `shard`, and override `config`.
    With `dry_run`, given here or in `config`, nothing is made and the summary says what to expect.
    """
    work = RunOptions(source, out, work=work, config=config).workspace
    given = given_by_stage(config, options)
    ask_for_forgotten(work, given)
    steps = (
        step(ResizeOptions, {"source": source, "work": work}, given[ResizeOptions]),
        step(DedupeOptions, {"work": work}, given[DedupeOptions]),
        step(SplitOptions, {"work": work}, given[SplitOptions]),
        step(ShardOptions, {"work": work, "out": out}, given[ShardOptions]),
    )
    dedupe = _dropping_nothing(steps[1]) if steps[2].options.predicts else steps[1].options
    stages = Stages(steps[0].options, dedupe, steps[2].options, steps[3].options)
    check_outside_sources(out, stages.resize)
    usable_destination(work, out)
    if stages.resize.dry_run:
        from prep.commands.dryrun.command import dry_run  # late, as few runs are dry

        say_recalled(steps)
        return dry_run(stages.resize, stages)
    check_outside_sources(work, stages.resize)
    with command(Workspace.create(work), steps):
        summaries = _run_until_sound(stages)
    Path(work, _REFUSED_REPORT).unlink(missing_ok=True)
    changed = list(dict.fromkeys(option for one in steps for option in one.changed))
    return RunSummary(os.fspath(work), *summaries, leave_report(work, summaries[2].findings), changed=changed)


def _dropping_nothing(dedupe: Step[DedupeOptions]) -> DedupeOptions:
    if (drop := dedupe.lasting.get("drop", NONE)) != NONE:
        raise UsageError(
            f"--ratios test=1 makes a set to predict on, which keeps every file, so --drop {drop} cannot "
            "hold; give --drop none.",
            add=["--drop", NONE],
        )
    if dedupe.options.skip:
        raise UsageError(
            "--ratios test=1 makes a set to predict on, which keeps every file, so --skip cannot hold; "
            "give --skip none.",
            add=["--skip", NONE],
        )
    return replace(dedupe.options, drop="none")


def _run_until_sound(stages: Stages) -> _Summaries:
    """A stage that finds a part damaged marks it, and resize then makes it again from the source."""
    found = set()
    while True:
        try:
            return _run_stages(stages)
        except DamagedPart as error:
            if str(error) in found:  # made again, and no better
                raise
            found.add(str(error))
            log.info("A part of %s is damaged, and is made again.", stages.resize.work)


def _run_stages(stages: Stages) -> _Summaries:
    settings = check_settings(stages.split)

    def check(listed: pa.Table, schema: Schema, facts: Facts) -> None:
        format_named(stages.shard.format).check(schema)
        check_grouping(listed, schema, facts, settings)
        if stages.split.predicts and not stages.resize.classes and any(field.classes for field in schema):
            log.warning(
                "These classes are numbered on their own. To score a model that was trained on another "
                "dataset, give --classes DATASET, so that the ids are the same."
            )

    corrections = corrections_in(Workspace.open(stages.resize.work), stages.dedupe)
    resized = run_resize(stages.resize, check, *stages.aims, corrections)
    deduped = dedupe_against(stages.dedupe)
    try:
        divided = split_workspace(stages.split)
    except PrepError:
        _show_findings(stages.resize.work)
        raise
    return resized, deduped, divided, run_shard(stages.shard)


def _show_findings(work: AnyPath) -> None:
    """The leaks on the page are what the user must choose by. The page of a good run is left alone."""
    page = Path(work, _REFUSED_REPORT if Path(work, _REPORT).exists() else _REPORT)
    with suppress(PrepError):
        log.info("%s shows what has been found so far.", report(work, out=page).out)
