"""Write a planned dataset, or a task's share of it, and put it in its place."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from prep.errors import PrepError
from prep.executors.tasks import check_none_missing
from prep.format import Manifest
from prep.format.changes import Version
from prep.format.checks import check_sizes
from prep.format.manifest import NEXT_FOLDER, SHARED, Shard
from prep.format.versions import drop_kept_version, kept_id
from prep.format.writer import WrittenShard
from prep.locks import file_lock
from prep.options.shard import ShardOptions
from prep.options.values import read_task
from prep.stages.shard.copying import copy_shards
from prep.stages.shard.destination import Destination
from prep.stages.shard.planned import DatasetPlan
from prep.stages.shard.reuse import earlier_shards
from prep.stages.shard.update import Update, note_update, noted_update
from prep.workspace import Workspace
from prep.workspace.history import has_published, predates_erasure, remember_dataset


@dataclass(frozen=True)
class Outcome:
    manifest: Manifest | None
    """None after a task slice."""
    written: int = 0
    published: bool = False
    update: Update | None = None


def write_dataset(
    workspace: Workspace, out: Destination, plan: DatasetPlan, options: ShardOptions
) -> Outcome:
    """The caller holds the lock of `out`."""
    is_task = options.task is not None
    with file_lock(workspace.root / "plan.lock"):  # tasks that start together take turns
        update = noted_update(out.store, plan.id)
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
            return Outcome(manifest, published=update is not None, update=_with_kept(out, update))
        if (place := out.place_to_write()) == out:
            drop_kept_version(out.store)  # which `rm OUT/*` leaves, less the shards that it shared
        manifest = out.holds(plan.id, NEXT_FOLDER, thorough=not is_task) if place != out else None
        is_new = (
            manifest is None and not options.commit_only and place.claim(plan.id, plan.writer.top_names())
        )

    written = 0
    if manifest is None:
        try:
            shards, written = _write_shards(workspace, out, place, plan, options)
            if not is_task:
                manifest = _publish(workspace, out, place, plan, shards)
        except PrepError:
            if is_new and not is_task:
                place.abandon(plan.id)
            raise
    if is_task:
        return Outcome(manifest, written)
    update = _replace(workspace, out) if place != out else None
    out.release()
    return Outcome(manifest, written, published=True, update=_with_kept(out, update))


def share_of(plan: DatasetPlan, options: ShardOptions) -> list[int]:
    """The numbers of the shards that are this run's to write."""
    task = read_task(options.task, options.commit_only)
    return [number for number in range(len(plan.shards)) if task is None or task.owns(number)]


def _write_shards(
    workspace: Workspace, out: Destination, place: Destination, plan: DatasetPlan, options: ShardOptions
) -> tuple[dict[Shard, bool], int]:
    """This run's shards, each with whether the old dataset shares it; and how many it had to write."""
    names = {number: plan.shard_name(number) for number in share_of(plan, options)}
    done = {one.shard: one.is_shared for one in place.finished(plan.id, list(names.values()), out)}
    done_names = {shard.name for shard in done}
    missing = [number for number, name in names.items() if name not in done_names]
    if options.commit_only:
        check_none_missing("shard", missing, len(plan.shards))
    old = out.dataset() if missing and place != out else None
    earlier = earlier_shards(*old, plan.writer) if old else {}
    new = {one.shard: one.is_shared for one in copy_shards(workspace, place, plan, missing, options, earlier)}
    return done | new, len(new) - sum(new.values())


def _publish(
    workspace: Workspace, out: Destination, place: Destination, plan: DatasetPlan, shards: dict[Shard, bool]
) -> Manifest:
    """The index is made from the receipts, one at a time."""

    def receipts(split: str) -> Iterator[WrittenShard]:
        for number in range(plan.writer.shard_counts[split]):
            if (written := place.receipt(plan.id, name := plan.writer.shard_name(split, number))) is None:
                place.check_claim(plan.id)
                raise PrepError(f"The receipt of {place.store.path(name)} is lost; run the command again.")
            yield written

    shared = {shard.name: out.store.path(shard.name) for shard, is_shared in shards.items() if is_shared}
    # A worker on another machine may have written to a disk of its own.
    check_sizes(replace(place.store, elsewhere=shared), shards)
    if plan.tree.placeholders:
        place.store.write_many((name, b"") for name in plan.tree.placeholders)
    place.check_claim(plan.id)
    workspace.make_final()
    if place != out:
        place.store.write_json(SHARED, list(shared))
    written = {split: receipts(split) for split in plan.writer.shard_counts}
    return plan.writer.publish(place.store, plan.id, written, plan.settings, plan.flags)


def _replace(workspace: Workspace, out: Destination) -> Update | None:
    workspace.make_final()
    old, new = out.dataset(), out.dataset(NEXT_FOLDER)
    update = note_update(out.store, Version(*old), Version(*new)) if old and new else None
    out.take_next(lambda dataset: not predates_erasure(workspace, dataset))
    return update


def _with_kept(out: Destination, update: Update | None) -> Update | None:
    return update and replace(update, kept=kept_id(out.store) == update.old_id)
