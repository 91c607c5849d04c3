"""Share the copying of shards among threads, or among worker processes where those gain."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pyarrow as pa

from prep.executors import BYTES_WORTH_WORKERS, map_parts, usable_cpus
from prep.fields import converters, places
from prep.format.storage import LocalStore
from prep.format.writer import WrittenShard
from prep.options.shard import ShardOptions
from prep.progress import progress
from prep.stages.shard.copy import ShardJob, copy_shard
from prep.stages.shard.destination import Destination
from prep.stages.shard.planned import DatasetPlan, PlannedShard
from prep.stages.shard.reuse import EarlierShard
from prep.workspace import PartReader, Workspace

# Copying is mostly the system's work, so threads can keep this many cores busy before they queue for Python.
_CORES_FOR_THREADS = 2


def copy_shards(
    workspace: Workspace,
    out: Destination,
    plan: DatasetPlan,
    numbers: Sequence[int],
    options: ShardOptions,
    earlier: Mapping[tuple[str, int], EarlierShard],
) -> Iterator[WrittenShard]:
    shards = [plan.shards[number] for number in numbers]
    size = sum(shard.image_bytes for shard in shards)
    workers = options.workers or usable_cpus()
    threads_suffice = size < BYTES_WORTH_WORKERS or (
        workers <= _CORES_FOR_THREADS and plan.writer.format.suits_threads
    )
    job = partial(_job, workspace, out, plan, earlier)
    if threads_suffice and isinstance(out.store, LocalStore) and options.executor == "local":
        # One more thread than cores, since one is usually waiting for the disk.
        results = _in_threads(workspace, job, shards, 1 if workers == 1 else _CORES_FOR_THREADS + 1)
    else:
        results = map_parts(copy_shard, map(job, shards), options.workers, options.executor)
    with progress("shard", sum(shard.samples for shard in shards)) as advance, closing(results):
        for _, written in results:
            out.record(plan.id, written)
            advance(written.shard.samples)
            yield written


def _in_threads(
    workspace: Workspace,
    job: Callable[[PlannedShard], ShardJob],
    shards: Sequence[PlannedShard],
    threads: int,
) -> Generator[tuple[int, WrittenShard], None, None]:
    """`map_parts` without the start of worker processes, which takes longer than a small dataset does."""
    # Each thread has a heap of its own, and could not reuse what planning has freed.
    pa.default_memory_pool().release_unused()
    with PartReader(workspace.root) as parts, ThreadPoolExecutor(threads) as pool:
        try:
            yield from enumerate(pool.map(lambda shard: copy_shard(job(shard), parts), shards))
        finally:
            parts.cancel()  # so that an error or Ctrl-C need not wait for whole shards
            pool.shutdown(cancel_futures=True)


def _job(
    workspace: Workspace,
    out: Destination,
    plan: DatasetPlan,
    earlier: Mapping[tuple[str, int], EarlierShard],
    shard: PlannedShard,
) -> ShardJob:
    return ShardJob(
        work=workspace.root,
        out=out.store,
        writer=plan.writer,
        split=shard.split,
        number=shard.number,
        rows=shard.rows(plan.folder),
        stems=plan.tree.stems.get(shard.split, [])[shard.start : shard.start + shard.samples],
        files=places(plan.writer.schema),
        converters=converters(plan.writer.schema),
        earlier=earlier.get((shard.split, shard.number)),
    )
