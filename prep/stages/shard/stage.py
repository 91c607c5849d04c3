"""Shard: copy the kept images from the workspace's parts into a dataset. Nothing is decoded."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass

from prep.errors import PrepError, UsageError
from prep.executors.tasks import TaskSummary
from prep.exports import format_named
from prep.format.manifest import KEPT_FOLDER, LIST_PATTERN
from prep.format.remote import below, is_web
from prep.format.storage import check_apart, lies_in, open_store
from prep.format.tree import listed_files, read_list
from prep.locks import file_lock
from prep.options.base import AnyPath, StageSummary
from prep.options.shard import ShardOptions
from prep.options.values import read_task
from prep.stages.shard.destination import Destination
from prep.stages.shard.layouts import adopt_layouts
from prep.stages.shard.plan import planned
from prep.stages.shard.planned import DatasetPlan
from prep.stages.shard.publishing import Outcome, share_of, write_dataset
from prep.stages.shard.update import Update
from prep.text import without_secrets
from prep.wording import byte_size, counted
from prep.workspace import Workspace
from prep.workspace.history import remember_dataset, sources

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ShardSummary(StageSummary):
    out: str
    format: str
    samples: dict[str, int]
    """By split."""
    shards: int
    written: int
    """The shards that this run wrote."""
    bytes: int
    published: bool = False
    """Whether this run wrote the manifest, which it may do without writing a shard."""
    update: Update | None = None
    """How the dataset differs from the one that it replaced, if it replaced one."""

    def lines(self) -> Iterator[str]:
        container = counted(self.shards, f"{self.format} shard")
        if format_named(self.format).shard_pattern == LIST_PATTERN:
            container = "folders" if self.format == "folder" else f"{self.format} folders"
        yield (
            f"shard: {counted(sum(self.samples.values()), 'sample')} in {container} "
            f"({byte_size(self.bytes)}) in {self.out}"
            + ("" if self.written or self.published else ", which was up to date")
        )
        yield "  " + ", ".join(f"{name} {count:,}" for name, count in self.samples.items())
        if self.update:
            yield from (f"  {line}" for line in self.update.lines())
            yield f"  wrote {self.written:,} of {counted(self.shards, 'shard')}"
            if self.update.kept:
                yield f"  the version before is kept for running jobs, in {below(self.out, KEPT_FOLDER)}"


def run_shard(options: ShardOptions) -> ShardSummary | TaskSummary:
    workspace = Workspace.open(options.work)
    check_apart(options.out, sources(workspace))
    out = usable_destination(workspace.root, options.out)
    is_task = read_task(options.task, options.commit_only) is not None
    with workspace.locked(shared=is_task), planned(workspace, options) as plan:
        _note_skipped_stages(plan)
        # A dataset that is up to date is not even locked, so it may be read-only.
        if not out.is_unfinished() and (manifest := out.holds(plan.id, thorough=not is_task)):
            with file_lock(workspace.root / "plan.lock"):
                remember_dataset(workspace, plan.id, plan.classes)
            outcome = Outcome(manifest)
        else:
            with out.locked(shared=is_task):
                outcome = write_dataset(workspace, out, plan, options)
        if options.task is not None:
            return TaskSummary("shard", options.task, len(share_of(plan, options)), outcome.written)
        adopt_layouts(workspace, plan.folder)
    return _summary(out, outcome, options)


def usable_destination(work: AnyPath, out: AnyPath) -> Destination:
    if is_web(os.fspath(out)):
        raise UsageError(f"{out} is on a web server, which cannot be written to; give a folder or a bucket.")
    if lies_in(out, work) or lies_in(work, out):
        raise PrepError(
            f"Of the workspace {work} and the dataset {out}, one lies in the other; keep them apart."
        )
    destination = Destination(open_store(out))
    destination.check_usable()
    return destination


def _note_skipped_stages(plan: DatasetPlan) -> None:
    if "dedupe" not in plan.settings:
        log.info("`prep dedupe` has not run, so any copies are still in.")
    if "split" not in plan.settings:
        log.info("`prep split` has not run, so the dataset is one split, %s.", plan.shards[0].split)


def _summary(out: Destination, outcome: Outcome, options: ShardOptions) -> ShardSummary:
    manifest = outcome.manifest
    assert manifest is not None
    shards = [shard for split in manifest.splits.values() for shard in split.shards]
    samples = {name: split.samples for name, split in manifest.splits.items()}
    size = sum(shard.size for shard in shards)
    if manifest.is_tree:
        listed = (file for shard in shards for file in listed_files(read_list(out.store, shard)))
        size += sum(file.size for file in (*listed, *manifest.extras))
    shown = without_secrets(os.fspath(options.out))
    return ShardSummary(
        shown,
        manifest.container,
        samples,
        len(shards),
        outcome.written,
        size,
        outcome.published,
        outcome.update,
    )
