"""A dry run from start to end. It reads SRC, WORK and OUT, and writes only to a temporary folder."""

import dataclasses
import errno
import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow.compute as pc

from prep.commands.dryrun.destinations import (
    check_writable,
    dataset_in,
    existing_workspace,
    free_bytes,
    shortages,
)
from prep.commands.dryrun.forecast import forecast
from prep.commands.dryrun.found import describe
from prep.commands.dryrun.rehearsal import disk_bytes, rehearse_dedupe, rehearse_shard, rehearse_split
from prep.commands.dryrun.sample import PATIENCE
from prep.commands.dryrun.summary import Disk, DryRunSummary, Found, Groups, Sampled, Time
from prep.errors import PrepError
from prep.executors import usable_cpus
from prep.options.resize import ResizeOptions
from prep.options.run import Stages
from prep.options.values import read_reject_limit
from prep.sources.gather import DANGLING_LINK
from prep.sources.listing import check_exists
from prep.sources.scan import scan
from prep.stages.resize.plan import make_plan, replan, spool_folder
from prep.stages.resize.receipts import Receipts
from prep.stages.resize.settle import earlier_choice, last_window, proven_globs
from prep.stages.resize.stage import check_outside_sources, pixel_settings
from prep.stages.split.refusals import check_grouping
from prep.stages.split.settings import check_settings
from prep.wording import counted
from prep.workspace import Workspace
from prep.workspace.history import has_published
from prep.workspace.schema import KEPT

log = logging.getLogger(__name__)


def dry_run(options: ResizeOptions, later: Stages | None = None) -> DryRunSummary:
    """Foretell `prep resize`, or with `later`, the whole of `prep run`."""
    check_outside_sources(options.work, options)
    if later:
        check_writable(later.shard.out)
        for other in later.dedupe.against:
            check_exists(other)
    with existing_workspace(options.work) as real, _scratch() as scratch:
        trial = Workspace.create(scratch / "work")
        summary = _resize(trial, real, options, later)
        if later and summary.disk:
            summary = _with_later_stages(summary, trial, real, later, scratch)
    return dataclasses.replace(summary, warnings=[*summary.warnings, *shortages(summary.disk)])


def _resize(
    trial: Workspace, real: Workspace | None, options: ResizeOptions, later: Stages | None
) -> DryRunSummary:
    """Also commits the forecast table to `trial`, if it keeps any image."""
    settings, spool = pixel_settings(options), trial.folder("cache", "spool")
    if real:
        for unpacked in _spooled(spool_folder(real)):
            (spool / unpacked.name).symlink_to(unpacked)
        if (real.root / "plan").exists():
            log.info("Tasks have frozen a listing in %s; this is of the source as it is now.", real.root)
    listing = scan(options, spool, proven_globs(real or trial))
    knowing = real if real and (real.root / "parts").exists() else trial
    receipts = Receipts.load(knowing, settings, options.decode_timeout)
    plan = make_plan(listing, receipts, options, settings, last_window(knowing, settings))
    if later:
        check_grouping(plan.listed(), plan.schema, check_settings(later.split))
    earlier, part = earlier_choice(knowing, receipts), trial.folder("parts") / "sample.tar"
    likely = forecast(plan, receipts, options, settings, earlier, part)
    suitable, refusal = receipts.under(likely.conventions), likely.refusal
    if likely.conventions.window != plan.conventions.window or not suitable.holds.equals(receipts.holds):
        plan = replan(plan, suitable, likely.conventions, options, settings)
        likely = forecast(plan, suitable, options, settings, earlier, part)
    found, sample = describe(listing, options), likely.sample
    doubts = list(_doubts(found, sample, options))
    if refusal:
        doubts.append(f"Resize is likely to stop. By the sample, {refusal}")
    summary = DryRunSummary(found, sample, None, {}, {}, doubts)
    kept = likely.rows.filter(pc.equal(likely.rows["status"], KEPT))["length"]
    if kept.null_count or not len(kept):
        doubt = "The sample kept no image, so there is no estimate; a run that keeps none stops."
        return dataclasses.replace(summary, warnings=[*summary.warnings, doubt])

    trial.commit(
        "resize",
        dataclasses.asdict(settings),
        {"rows": likely.rows},
        {"fields": plan.schema.to_json(), **dataclasses.asdict(plan.facts)},
    )
    workers = min(_workers(options), max(len(plan.parts), 1))
    basis = f"the sample's reading and decoding, scaled to all files and {counted(workers, 'worker')}"
    work = Disk(
        os.fspath(options.work),
        likely.part_bytes + _table_bytes(trial, real),
        free_bytes(options.work),
        temporary=sum(path.stat().st_size for path in _spooled(spool) if not path.is_symlink()),
    )
    time = Time(likely.seconds / workers, basis if sample.to_read else "nothing to decode")
    return dataclasses.replace(summary, time={"resize": time}, disk={"work": work})


def _spooled(spool: Path) -> list[Path]:
    return [*spool.glob("*.tar"), *spool.glob("*.download")]


def _with_later_stages(
    summary: DryRunSummary, trial: Workspace, real: Workspace | None, stages: Stages, scratch: Path
) -> DryRunSummary:
    tables = _table_bytes(trial, real)
    hashing = rehearse_dedupe(trial, real, stages.dedupe)
    groups, splitting = rehearse_split(trial, real, stages.split)
    writing = rehearse_shard(trial, real, stages.shard, scratch)

    hashed = f"hashing, timed on {counted(hashing.tried, 'image')}" if hashing.items else "nothing to hash"
    unknown = "--against, searching and comparing" if stages.dedupe.against else "searching and comparing"
    time = {
        "dedupe": Time(hashing.seconds / _workers(stages.resize), f"{hashed}; {unknown} come on top"),
        "split": Time(splitting, "timed on the whole listing"),
        "shard": Time(
            writing.seconds,
            f"timed on {counted(writing.tried, 'sample')}, written by one process to the temporary folder",
        ),
    }
    out, old = stages.shard.out, dataset_in(stages.shard.out)
    work = summary.disk["work"]
    disk = {
        "work": dataclasses.replace(
            work, bytes=work.bytes + hashing.bytes + _table_bytes(trial, real) - tables
        ),
        "out": Disk(
            os.fspath(out),
            writing.bytes,
            free_bytes(out),
            replaces=sum(f.size for f in old.files()) if old else 0,
        ),
    }
    warnings = [] if isinstance(groups, Groups) else [f"Split is likely to stop. {groups}"]
    if old and not stages.shard.overwrite and not (real and has_published(real, old.id)):
        warnings.append(
            f"{os.fspath(out)} holds a dataset that this workspace did not write, so shard will stop unless "
            "it makes the very same; choose another folder, or replace it with --overwrite."
        )
    return dataclasses.replace(
        summary,
        groups=groups if isinstance(groups, Groups) else None,
        time=summary.time | time,
        disk=disk,
        warnings=[*summary.warnings, *warnings],
    )


def _doubts(found: Found, sample: Sampled, options: ResizeOptions) -> Iterator[str]:
    limit = read_reject_limit(options.max_rejects, sample.known + sample.to_read)
    if (unusable := sample.expected_rejects + found.left_out.get(DANGLING_LINK, 0)) > limit:
        yield (
            f"Resize is likely to stop, with about {counted(unusable, 'unusable file')} where {limit:,} are "
            "allowed; mend them, or give a higher --max-rejects."
        )
    if sample.unfinished:
        yield (
            f"{counted(len(sample.unfinished), 'file')} of the sample took over {PATIENCE} s, and a real run "
            f"waits {options.decode_timeout} s for each; --decode-timeout or --exclude shortens that."
        )


def _workers(options: ResizeOptions) -> int:
    """More processes than CPUs gain nothing, unless they are on other machines."""
    asked = options.workers or usable_cpus()
    return asked if options.executor == "ray" else min(asked, usable_cpus())


def _table_bytes(trial: Workspace, real: Workspace | None) -> int:
    """By how much the tables of `trial` outgrow those that they would replace."""
    return max(0, disk_bytes(trial.root / "tables") - (disk_bytes(real.root / "tables") if real else 0))


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="prep-dry-run-") as folder:
        try:
            yield Path(folder)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise PrepError(
                f"There is no room in {tempfile.gettempdir()} for a dry run's temporary files, such as an "
                f"unpacked tar ({error.strerror}); set TMPDIR to a folder on a larger disk."
            ) from None
