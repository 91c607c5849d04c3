"""`prep run`: the four stages, one after another, and then the report."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, overload

from prep.errors import PrepError
from prep.options.base import AnyPath, Summary
from prep.options.run import RunOptions, stage_options
from prep.stages.dedupe import dedupe
from prep.stages.dryrun.summary import DryRunSummary
from prep.stages.report import leave_report
from prep.stages.resize.stage import check_outside_sources, run_resize
from prep.stages.shard.stage import shard, usable_destination
from prep.stages.split import check_grouping, check_settings, split

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunSummary:
    work: str
    resize: Summary
    dedupe: Summary
    split: Summary
    shard: Summary
    report: str | None = None
    """The HTML report, unless it could not be written."""

    def lines(self) -> Iterator[str]:
        for stage in (self.resize, self.dedupe, self.split, self.shard):
            yield from stage.lines()
        if self.report:
            yield f"Open {self.report} in a browser to see the data."
        yield f"Keep the workspace {self.work}: it remembers the splits, and `prep list` reads it."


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
    stages = stage_options(RunOptions(source, out, work=work, config=config), options)
    work = stages.resize.work
    check_outside_sources(out, stages.resize)
    usable_destination(work, out)
    split_settings = check_settings(stages.split)
    if stages.resize.dry_run:
        from prep.stages.dryrun.stage import dry_run

        return dry_run(stages.resize, stages)
    resized = run_resize(stages.resize, partial(check_grouping, options=split_settings))
    deduped = dedupe(**vars(stages.dedupe))
    try:
        divided = split(**vars(stages.split))
    except PrepError:
        if report := leave_report(work):  # the leaks on the page are what the user must choose by
            log.info("%s shows what has been found so far.", report)
        raise
    sharded = shard(**vars(stages.shard))
    return RunSummary(str(work), resized, deduped, divided, sharded, leave_report(work))
