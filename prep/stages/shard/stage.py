"""Shard: copy the kept images from the workspace's parts into a dataset. Nothing is decoded."""

import logging
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from prep.errors import PrepError
from prep.executors import BYTES_WORTH_WORKERS, map_parts, usable_cpus
from prep.format import Manifest, WrittenShard, publish
from prep.format.checks import check_sizes
from prep.format.folder import class_folders
from prep.format.reader import load_array
from prep.format.storage import LocalStore, Store, check_apart, lies_in, open_store
from prep.locks import file_lock
from prep.options.base import AnyPath, takes
from prep.options.shard import ShardOptions
from prep.options.values import read_task
from prep.progress import progress
from prep.stages.shard.copy import ShardJob, copy_shard
from prep.stages.shard.destination import Destination
from prep.stages.shard.plan import Plan, PlannedShard, make_plan
from prep.stages.tasks import TaskSummary, check_none_missing
from prep.wording import byte_size, counted
from prep.workspace import PartReader, Workspace
from prep.workspace.history import has_published, remember_dataset, sources

# Copying is mostly the system's work, so threads can keep this many cores busy before they queue for Python.
_CORES_FOR_THREADS = 2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ShardSummary:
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
        container = "folders" if self.format == "folder" else counted(self.shards, f"{self.format} shard")
        yield (
            f"shard: {counted(sum(self.samples.values()), 'sample')} in {container} "
            f"({byte_size(self.bytes)}) in {self.out}"
            + ("" if self.written or self.published else ", which was up to date")
        )
        yield "  " + ", ".join(f"{name} {count:,}" for name, count in self.samples.items())


@takes(ShardOptions)
def shard(options: ShardOptions) -> ShardSummary | TaskSummary:
    """Write the kept images of the workspace `work` to `out` as shuffled shards, as `prep shard` does."""
    workspace = Workspace.open(options.work)
    check_apart(options.out, sources(workspace))
    out = usable_destination(workspace.root, options.out)
    task = read_task(options.task, options.commit_only)
    with workspace.locked(shared=task is not None):
        plan = make_plan(workspace, options)
        _note_skipped_stages(plan)
        if options.format == "folder":
            _note_image_folder_traps(plan)
        with file_lock(workspace.root / "plan.lock"):
            manifest = out.holds(plan.id, thorough=task is None)
            if manifest is None:
                out.check_replaceable(
                    plan.top_names(),
                    lambda old: options.overwrite or old == plan.id or has_published(workspace, old),
                )
            remember_dataset(workspace, plan.id, plan.layout.classes)
            if manifest is None and not options.commit_only:
                out.claim(plan.id, plan.top_names())

        mine = [number for number in range(len(plan.shards)) if task is None or task.owns(number)]
        names = {} if manifest else {number: plan.shard_name(number) for number in mine}
        done = out.finished(plan.id, list(names.values()))
        missing = [number for number, name in names.items() if name not in done]
        if options.commit_only:
            check_none_missing("shard", missing, len(plan.shards))
        done |= {written.shard.name: written for written in _copy(workspace, out, plan, missing, options)}
        if options.task is not None:
            return TaskSummary("shard", options.task, len(mine), len(missing))
        published = manifest is None
        if manifest is None:
            by_split: dict[str, list[WrittenShard]] = {}
            for number, planned in enumerate(plan.shards):
                by_split.setdefault(planned.split, []).append(done[names[number]])
            # A worker on another machine may have written to a disk of its own.
            check_sizes(out.store, [written.shard for written in done.values()])
            manifest = publish(out.store, plan.id, plan.layout, by_split, plan.settings)
        out.release()
    return _summary(str(options.out), out.store, manifest, len(missing), published)


def usable_destination(work: AnyPath, out: AnyPath) -> Destination:
    if lies_in(out, work) or lies_in(work, out):
        raise PrepError(
            f"Of the workspace {work} and the dataset {out}, one lies in the other; keep them apart."
        )
    destination = Destination(open_store(out))
    destination.check_usable()
    return destination


def _note_skipped_stages(plan: Plan) -> None:
    if "dedupe" not in plan.settings:
        log.info("`prep dedupe` has not run, so any copies are still in.")
    if "split" not in plan.settings:
        log.info(
            "`prep split` has not run, so leaks are not mended, and all that is in no given split is train."
        )


def _note_image_folder_traps(plan: Plan) -> None:
    """ImageFolder numbers the folders that it finds in one split, and passes over images outside them."""
    present: dict[str, set[int]] = {}
    for planned in plan.shards:
        present.setdefault(planned.split, set()).update(pc.list_flatten(planned.rows["ids"]).to_pylist())
    folders = class_folders(plan.layout.classes)
    if folders != sorted(folders) or any(0 < len(ids) < len(folders) for ids in present.values()):
        log.warning(
            "A split lacks a class, or the classes are not in sorted order, so ImageFolder's ids will differ "
            "between splits or from manifest.json; map them through its `classes`."
        )
    if unlabelled := sum(planned.rows["ids"].null_count for planned in plan.shards):
        log.warning(
            "ImageFolder will not see %s, in no class folder.", counted(unlabelled, "unlabelled image")
        )


def _copy(
    workspace: Workspace, out: Destination, plan: Plan, numbers: Sequence[int], options: ShardOptions
) -> Iterator[WrittenShard]:
    shards = [plan.shards[number] for number in numbers]
    size = sum(pc.sum(shard.rows["length"]).as_py() for shard in shards)
    workers = options.workers or usable_cpus()
    # The exports do much of their work in Python, which only processes can share.
    threads_suffice = size < BYTES_WORTH_WORKERS or (
        workers <= _CORES_FOR_THREADS and options.format in ("wds", "lmdb")
    )
    if threads_suffice and isinstance(out.store, LocalStore) and options.executor == "local":
        # One more thread than cores, since one is usually waiting for the disk.
        threads = 1 if workers == 1 else _CORES_FOR_THREADS + 1
        results = _copy_in_threads(workspace, out, plan, shards, threads)
    else:
        results = _copy_in_workers(workspace, out, plan, shards, options)
    with progress("shard", sum(len(shard.rows) for shard in shards)) as advance, closing(results):
        for written in results:
            advance(written.shard.samples)
            yield written


def _copy_in_threads(
    workspace: Workspace, out: Destination, plan: Plan, shards: Sequence[PlannedShard], threads: int
) -> Generator[WrittenShard, None, None]:
    def copy(shard: PlannedShard) -> WrittenShard:
        written = copy_shard(_job(workspace, out, plan, shard, parts))
        out.record(plan.id, written)
        return written

    # Each thread has a heap of its own, and could not reuse what planning has freed.
    pa.default_memory_pool().release_unused()
    with PartReader(workspace.root) as parts, ThreadPoolExecutor(threads) as pool:
        try:
            yield from pool.map(copy, shards)
        finally:
            parts.cancel()  # so that an error or Ctrl-C need not wait for whole shards
            pool.shutdown(cancel_futures=True)


def _copy_in_workers(
    workspace: Workspace, out: Destination, plan: Plan, shards: Sequence[PlannedShard], options: ShardOptions
) -> Generator[WrittenShard, None, None]:
    jobs = (_job(workspace, out, plan, shard) for shard in shards)
    with closing(map_parts(copy_shard, jobs, options.workers, options.executor)) as results:
        for _, written in results:
            out.record(plan.id, written)
            yield written


def _job(
    workspace: Workspace, out: Destination, plan: Plan, shard: PlannedShard, parts: PartReader | None = None
) -> ShardJob:
    columns = shard.rows.to_pydict()
    return ShardJob(workspace.root, out.store, plan.layout, shard.split, shard.number, columns, parts)


def _summary(out: str, store: Store, manifest: Manifest, written: int, published: bool) -> ShardSummary:
    shards = [shard for split in manifest.splits.values() for shard in split.shards]
    samples = {name: split.samples for name, split in manifest.splits.items()}
    size = sum(shard.size for shard in shards)
    if manifest.container == "folder":  # whose shards only list the files
        indexes = (load_array(store, split.index) for split in manifest.splits.values())
        size += sum(int(index[f"{member}_length"].sum()) for index in indexes for member in manifest.members)
    return ShardSummary(out, manifest.container, samples, len(shards), written, size, published)
