"""Shard: copy the kept images from the workspace's parts into a dataset. Nothing is decoded."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass

from prep.errors import PrepError, UsageError
from prep.executors.tasks import TaskSummary, check_none_missing
from prep.exports import format_named
from prep.format import Manifest
from prep.format.checks import check_sizes
from prep.format.manifest import LIST_PATTERN
from prep.format.remote import is_web
from prep.format.storage import check_apart, lies_in, open_store
from prep.format.tree import listed_files, read_list
from prep.format.writer import WrittenShard
from prep.locks import file_lock
from prep.options.base import AnyPath, StageSummary
from prep.options.shard import ShardOptions
from prep.options.values import read_task
from prep.stages.shard.copying import copy_shards
from prep.stages.shard.destination import Destination
from prep.stages.shard.plan import DatasetPlan, plan_dataset
from prep.text import without_secrets
from prep.wording import byte_size, counted
from prep.workspace import Workspace
from prep.workspace.history import has_published, remember_dataset, sources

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


def run_shard(options: ShardOptions) -> ShardSummary | TaskSummary:
    workspace = Workspace.open(options.work)
    check_apart(options.out, sources(workspace))
    out = usable_destination(workspace.root, options.out)
    task = read_task(options.task, options.commit_only)
    with workspace.locked(shared=task is not None):
        plan = plan_dataset(workspace, options)
        _note_skipped_stages(plan)
        # A dataset that is up to date is not even locked, so it may be read-only.
        manifest = None if out.is_unfinished() else out.holds(plan.id, thorough=task is None)
        if manifest is None:
            with out.locked(shared=task is not None):
                return _write(workspace, out, plan, options)
        with file_lock(workspace.root / "plan.lock"):
            remember_dataset(workspace, plan.id, plan.classes)
        return _summary(out, plan, manifest, options, written=0, published=False)


def _write(
    workspace: Workspace, out: Destination, plan: DatasetPlan, options: ShardOptions
) -> ShardSummary | TaskSummary:
    is_task = options.task is not None
    with file_lock(workspace.root / "plan.lock"):  # tasks that start together take turns
        out.finish_update()
        if (manifest := out.holds(plan.id, thorough=not is_task)) is None:
            out.check_replaceable(
                plan.writer.top_names(),
                lambda old: options.overwrite or old == plan.id or has_published(workspace, old),
            )
            out.check_no_strangers(plan.tree.stems)
        remember_dataset(workspace, plan.id, plan.classes)
        if manifest:
            if not is_task:
                out.release()
            return _summary(out, plan, manifest, options, written=0, published=False)
        place = out.place_to_write()
        manifest = place.holds(plan.id, thorough=not is_task) if place != out else None
        is_new = (
            manifest is None and not options.commit_only and place.claim(plan.id, plan.writer.top_names())
        )

    written = 0
    if manifest is None:
        try:
            done, written = _write_shards(workspace, place, plan, options)
            if not is_task:
                manifest = _publish(workspace, place, plan, done)
        except PrepError:
            if is_new and not is_task:
                place.abandon(plan.id)
            raise
    if not is_task:
        if place != out:
            workspace.make_final()
            out.take_next()
        out.release()
    return _summary(out, plan, manifest, options, written=written, published=True)


def _mine(plan: DatasetPlan, options: ShardOptions) -> list[int]:
    task = read_task(options.task, options.commit_only)
    return [number for number in range(len(plan.shards)) if task is None or task.owns(number)]


def _write_shards(
    workspace: Workspace, place: Destination, plan: DatasetPlan, options: ShardOptions
) -> tuple[dict[str, WrittenShard], int]:
    """This run's share of the shards by name, and how many of them it had to write."""
    names = {number: plan.shard_name(number) for number in _mine(plan, options)}
    done = place.finished(plan.id, list(names.values()))
    missing = [number for number, name in names.items() if name not in done]
    if options.commit_only:
        check_none_missing("shard", missing, len(plan.shards))
    done |= {written.shard.name: written for written in copy_shards(workspace, place, plan, missing, options)}
    return done, len(missing)


def _publish(
    workspace: Workspace, place: Destination, plan: DatasetPlan, done: dict[str, WrittenShard]
) -> Manifest:
    by_split: dict[str, list[WrittenShard]] = {}
    for number, planned in enumerate(plan.shards):
        by_split.setdefault(planned.split, []).append(done[plan.shard_name(number)])
    # A worker on another machine may have written to a disk of its own.
    check_sizes(place.store, [written.shard for written in done.values()])
    if plan.tree.placeholders:
        place.store.write_many((name, b"") for name in plan.tree.placeholders)
    place.check_claim(plan.id)
    workspace.make_final()
    return plan.writer.publish(place.store, plan.id, by_split, plan.settings)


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


def _summary(
    out: Destination,
    plan: DatasetPlan,
    manifest: Manifest | None,
    options: ShardOptions,
    written: int,
    published: bool,
) -> ShardSummary | TaskSummary:
    if options.task is not None:
        return TaskSummary("shard", options.task, len(_mine(plan, options)), written)
    assert manifest is not None
    shards = [shard for split in manifest.splits.values() for shard in split.shards]
    samples = {name: split.samples for name, split in manifest.splits.items()}
    size = sum(shard.size for shard in shards)
    if manifest.is_tree:
        listed = (file for shard in shards for file in listed_files(read_list(out.store, shard)))
        size += sum(file.size for file in (*listed, *manifest.extras))
    shown = without_secrets(os.fspath(options.out))
    return ShardSummary(shown, manifest.container, samples, len(shards), written, size, published)
