"""Shard: copy the kept images from the workspace's parts into a dataset. Nothing is decoded."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from prep.errors import PrepError
from prep.executors import map_parts
from prep.format import Manifest, WrittenShard, publish
from prep.locks import file_lock
from prep.options.base import takes
from prep.options.shard import ShardOptions
from prep.options.values import read_task
from prep.progress import progress
from prep.stages.shard.copy import ShardJob, copy_shard
from prep.stages.shard.destination import Destination
from prep.stages.shard.plan import Plan, make_plan
from prep.stages.tasks import TaskSummary, check_none_missing
from prep.wording import byte_size, counted
from prep.workspace import Workspace
from prep.workspace.history import has_published, remember_dataset

# Below this, starting processes takes longer than the copying.
_BYTES_WORTH_WORKERS = 500_000_000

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

    def lines(self) -> Iterator[str]:
        yield (
            f"shard: {counted(sum(self.samples.values()), 'sample')} in "
            f"{counted(self.shards, f'{self.format} shard')} ({byte_size(self.bytes)}) in {self.out}"
            + ("" if self.written else ", which was up to date")
        )
        yield "  " + ", ".join(f"{name} {count:,}" for name, count in self.samples.items())


@takes(ShardOptions)
def shard(options: ShardOptions) -> ShardSummary | TaskSummary:
    """Write the kept images of the workspace `work` to `out` as shuffled shards, as `prep shard` does."""
    workspace = Workspace.open(options.work)
    out = usable_destination(workspace.root, Path(options.out))
    task = read_task(options.task, options.commit_only)
    with workspace.locked(shared=task is not None):
        plan = make_plan(workspace, options)
        _note_skipped_stages(plan)
        with file_lock(workspace.root / "plan.lock"):
            manifest = out.holds(plan.id, thorough=task is None)
            if manifest is None:
                out.check_replaceable(
                    plan.file_names(),
                    lambda old: options.overwrite or old == plan.id or has_published(workspace, old),
                )
            remember_dataset(workspace, plan.id, plan.layout.classes)
            if manifest is None and not options.commit_only:
                out.claim(plan.id, plan.file_names())

        mine = [number for number in range(len(plan.shards)) if task is None or task.owns(number)]
        done = {} if manifest else {number: out.recorded(plan.id, plan.shard_name(number)) for number in mine}
        missing = [number for number, written in done.items() if written is None]
        if options.commit_only:
            check_none_missing("shard", missing, len(plan.shards))
        for number, written in _copy(workspace, out, plan, missing, options.workers):
            done[number] = written
        if options.task is not None:
            return TaskSummary("shard", options.task, len(mine), len(missing))
        if manifest is None:
            by_split: dict[str, list[WrittenShard]] = {}
            for planned, finished in zip(plan.shards, filter(None, done.values()), strict=True):
                by_split.setdefault(planned.split, []).append(finished)
            manifest = publish(out.root, plan.id, plan.layout, by_split, plan.settings)
        out.release()
    return _summary(str(options.out), manifest, len(missing))


def usable_destination(work: Path, out: Path) -> Destination:
    if out.resolve().is_relative_to(work.resolve()) or work.resolve().is_relative_to(out.resolve()):
        raise PrepError(
            f"Of the workspace {work} and the dataset {out}, one lies in the other; keep them apart."
        )
    destination = Destination(out.absolute())
    destination.check_usable()
    return destination


def _note_skipped_stages(plan: Plan) -> None:
    if "dedupe" not in plan.settings:
        log.info("`prep dedupe` has not run, so any copies are still in.")
    if "split" not in plan.settings:
        log.info(
            "`prep split` has not run, so leaks are not mended, and all that is in no given split is train."
        )


def _copy(
    workspace: Workspace, out: Destination, plan: Plan, numbers: Sequence[int], workers: int | None
) -> Iterator[tuple[int, WrittenShard]]:
    shards = [plan.shards[number] for number in numbers]
    if sum(shard.rows["length"].to_numpy().sum() for shard in shards) < _BYTES_WORTH_WORKERS:
        workers = 1
    jobs = (
        ShardJob(workspace.root, out.root, plan.layout, shard.split, shard.number, shard.rows.to_pydict())
        for shard in shards
    )
    with (
        progress("shard", sum(len(shard.rows) for shard in shards)) as advance,
        closing(map_parts(copy_shard, jobs, workers)) as results,
    ):
        for place, written in results:
            out.record(plan.id, written)
            advance(written.shard.samples)
            yield numbers[place], written


def _summary(out: str, manifest: Manifest, written: int) -> ShardSummary:
    shards = [shard for split in manifest.splits.values() for shard in split.shards]
    samples = {name: split.samples for name, split in manifest.splits.items()}
    return ShardSummary(
        out, manifest.container, samples, len(shards), written, sum(shard.size for shard in shards)
    )
