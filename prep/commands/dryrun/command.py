"""A dry run from start to end. It reads SRC, WORK and OUT, and writes only to a temporary folder."""

import logging
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from prep.commands.dryrun.disks import check_writable, copy_of, disk_bytes, free_bytes, shortages
from prep.commands.dryrun.forecast import Forecast, forecast
from prep.commands.dryrun.found import as_listed, describe
from prep.commands.dryrun.later import try_dedupe, try_shard, try_split
from prep.commands.dryrun.sample import PATIENCE
from prep.commands.dryrun.summary import Disk, DryRunSummary, Found, Time
from prep.commands.steps import clear_damage
from prep.executors import usable_cpus
from prep.format import read_manifest
from prep.format.manifest import MANIFEST
from prep.format.storage import open_store
from prep.options.base import AnyPath
from prep.options.resize import ResizeOptions
from prep.options.run import Stages
from prep.options.values import read_reject_limit
from prep.sources.listing import check_exists
from prep.sources.stores.store import DANGLING_LINK
from prep.stages.dedupe.verdicts.overrides import corrections_in
from prep.stages.resize.changes import changed, changes_for
from prep.stages.resize.gather import plan_for, scan_for
from prep.stages.resize.receipts import spool_folder
from prep.stages.resize.stage import check_outside_sources, pixel_settings
from prep.stages.split.refusals import check_grouping
from prep.stages.split.settings import check_settings
from prep.wording import counted
from prep.workspace import Workspace
from prep.workspace.history import has_published

log = logging.getLogger(__name__)


def dry_run(options: ResizeOptions, later: Stages | None = None) -> DryRunSummary:
    """Foretell `prep resize`, or with `later`, the whole of `prep run`."""
    check_outside_sources(options.work, options)
    if later:
        check_writable(later.shard.out)
        for other in later.dedupe.against:
            check_exists(other)
    with copy_of(options.work) as copy:
        clear_damage(copy, list(vars(later).values()) if later else [options])
        summary = _resize(copy, options, later)
        if later and summary.disk:
            summary = _with_later_stages(summary, copy, later)
    return replace(summary, warnings=[*summary.warnings, *shortages(summary.disk.values())])


def _resize(copy: Workspace, options: ResizeOptions, later: Stages | None) -> DryRunSummary:
    if Path(options.work, "plan").exists():
        log.info("Tasks have frozen a listing in %s; this is of the source as it is now.", options.work)
    settings, spool = pixel_settings(options), spool_folder(copy)
    changes = changes_for(copy, options, corrections_in(copy, later.dedupe) if later else None)
    listing = scan_for(copy, options, changes, *(later.aims if later else ()))
    unpacked = sum(path.stat().st_size for path in spool.glob("*.*") if not path.is_symlink())
    plan, receipts = plan_for(copy, listing, settings, options, later.aims[1] if later else (), changes)
    listed, schema = changed(copy, plan.listed(), plan.schema, changes)
    if later:
        check_grouping(listed, schema, plan.facts, check_settings(later.split))
    own = plan.in_source()
    listing = as_listed(replace(listing, rows=plan.rows.filter(own)), listed.filter(own), schema)
    found = describe(listing, options)
    likely = forecast(copy, plan, receipts, settings, options, changes)
    summary = DryRunSummary(found, likely.sample, None, {}, {}, list(_doubts(found, likely, options)))
    if likely.cost is None:
        return summary
    workers = min(_workers(options), max(likely.parts, 1))
    basis = f"the sample's reading and decoding, scaled to all files and {counted(workers, 'worker')}"
    time = Time(likely.cost.seconds / workers, basis if likely.parts else "nothing to decode")
    size = likely.cost.bytes + _table_growth(copy, options.work)
    work = Disk(os.fspath(options.work), size, free_bytes(options.work), temporary=unpacked)
    return replace(summary, time={"resize": time}, disk={"work": work})


def _with_later_stages(summary: DryRunSummary, copy: Workspace, stages: Stages) -> DryRunSummary:
    work, out, warnings = summary.disk["work"], os.fspath(stages.shard.out), list(summary.warnings)
    counted_tables = _table_growth(copy, work.path)
    hashing = try_dedupe(copy, stages.dedupe)
    groups, refusal, splitting = try_split(copy, stages.split)
    work = replace(work, bytes=work.bytes + hashing.bytes + _table_growth(copy, work.path) - counted_tables)
    if refusal:
        warnings.append(f"Split is likely to stop. {refusal}")
    old = read_manifest(store) if MANIFEST in (store := open_store(out)).children() else None
    if old and not stages.shard.overwrite and not has_published(copy, old.id):
        warnings.append(
            f"{out} holds a dataset that this workspace did not write, so shard will stop unless it makes "
            "the very same; choose another folder, or replace it with --overwrite."
        )
    writing = try_shard(copy, stages.shard)

    hashed = f"hashing, timed on {counted(hashing.tried, 'image')}" if hashing.tried else "nothing to hash"
    unknown = "--against, searching and comparing" if stages.dedupe.against else "searching and comparing"
    written = f"timed on {counted(writing.tried, 'sample')}, written by one process to the temporary folder"
    time = summary.time | {
        "dedupe": Time(hashing.seconds / _workers(stages.resize), f"{hashed}; {unknown} come on top"),
        "split": Time(splitting, "timed on the whole listing"),
        "shard": Time(writing.seconds, written),
    }
    replaced = sum(file.size for file in old.files()) if old else 0
    disk = {"work": work, "out": Disk(out, writing.bytes, free_bytes(out), replaces=replaced)}
    return replace(summary, groups=groups, time=time, disk=disk, warnings=warnings)


def _doubts(found: Found, likely: Forecast, options: ResizeOptions) -> Iterator[str]:
    sample = likely.sample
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
    if likely.refusal:
        yield f"Resize is likely to stop. By the sample, {likely.refusal}"
    if likely.cost is None:
        yield "The sample kept no image, so there is no estimate; a run that keeps none stops."


def _workers(options: ResizeOptions) -> int:
    """More processes than CPUs gain nothing, unless they are on other machines."""
    asked = options.workers or usable_cpus()
    return asked if options.executor == "ray" else min(asked, usable_cpus())


def _table_growth(copy: Workspace, work: AnyPath) -> int:
    return max(0, disk_bytes(copy.root / "tables") - disk_bytes(Path(work, "tables")))
