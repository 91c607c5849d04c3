"""The plan of a dataset: which sample goes where, and everything about it but its pixels."""

import logging
import secrets
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from prep.columns import Ints, Mask
from prep.errors import PrepError
from prep.exports import format_named
from prep.format import Schema
from prep.format.files import fingerprint
from prep.format.writer import Writer
from prep.locks import file_lock
from prep.options.shard import ShardOptions
from prep.options.values import read_bytes
from prep.stages.shard.identity import dataset_id
from prep.stages.shard.layout import Unplaced, lay_out
from prep.stages.shard.layouts import layout_name, propose_layout, published_layout
from prep.stages.shard.planned import DatasetPlan, column_of, read_plan, write_plan, write_samples
from prep.stages.shard.samples import Survey, filled_fields, sample_batches, survey, tar_sizes
from prep.stages.shard.spill import in_runs, spill
from prep.wording import counted, some
from prep.workspace import Workspace
from prep.workspace.history import class_order
from prep.workspace.store import STAGES

log = logging.getLogger(__name__)


@contextmanager
def planned(workspace: Workspace, options: ShardOptions) -> Iterator[DatasetPlan]:
    """Task slices share one plan and leave it. Any other run makes its own, and removes them all."""
    workspace.current("split")
    schema, plans = workspace.schema(), workspace.root / "cache" / "shard"
    for own in schema:
        schema = schema.replacing(replace(own, classes=_classes(workspace, own.name, own.classes)))
    records = {stage: record for stage in STAGES if (record := workspace.last(stage))}
    settings: dict[str, Any] = {stage: record.settings for stage, record in records.items()}
    limit = None if options.shard_size is None else read_bytes(options.shard_size, "--shard-size")
    settings["shard"] = {"format": options.format, "shard_size": limit, "seed": options.seed}
    # It is made apart, so that tasks cannot spoil each other's where locks do not reach other machines.
    make = partial(_plan, workspace, schema, settings, plans / secrets.token_hex(6))
    if options.task is None:
        try:
            yield make()
        finally:
            shutil.rmtree(plans, ignore_errors=True)
        return
    shared = plans / fingerprint([[record.id for record in records.values()], settings, schema.to_json()])
    with file_lock(workspace.root / "plan.lock"):
        if (plan := read_plan(shared)) is None:
            write_plan(plan := make())
            with suppress(OSError):  # another task's is there, and this one keeps its own
                plan = replace(plan, folder=plan.folder.rename(shared))
    yield plan


def _plan(workspace: Workspace, schema: Schema, settings: dict[str, Any], folder: Path) -> DatasetPlan:
    found, format = survey(workspace, schema), format_named(settings["shard"]["format"])
    if not found.splits:
        raise PrepError(f"No image in {workspace.root} is kept; `prep list` shows why.")
    if "split" not in settings and len(found.splits) > 1:
        work = shlex.quote(str(workspace.root))
        first = "" if "dedupe" in settings else f"`prep dedupe {work}` and "
        raise PrepError(
            f"The source of {workspace.root} has splits of its own, which nothing has checked for leaks; "
            f"run {first}`prep split {work}` first."
        )
    schema = Schema(tuple(field for field in schema if field.name not in found.absent))
    format.check(schema)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        shards = write_samples(folder, _shards(workspace, schema, found, settings["shard"], folder))
    except OSError as error:
        if error.errno and not error.filename:  # as with a full disk
            error.filename = str(folder)
        raise
    by_split = {split: [shard for shard in shards if shard.split == split] for split in found.splits}
    tree = format.tree(schema, {split: partial(column_of, folder, own) for split, own in by_split.items()})
    counts = {split: len(own) for split, own in by_split.items()}
    writer = Writer(format, schema, found.folds, counts, tree.form, found.has_flags)
    name = dataset_id(writer, settings, ((shard.split, shard.rows(folder)) for shard in shards), tree.naming)
    return DatasetPlan(name, writer, settings, shards, tree, folder)


def _shards(
    workspace: Workspace, schema: Schema, found: Survey, settings: dict[str, Any], folder: Path
) -> Iterator[tuple[str, pa.Table]]:
    """The split and the samples of each shard. Of all samples at once, only a few numbers are held."""
    seed, limit, spilt = settings["seed"], settings["shard_size"], folder / "unordered"
    most, _ = workspace.shape(workspace.resized())
    ranks, sizes = np.empty(most, np.uint64), np.empty(most, np.int64)
    filled, codes = np.empty(most, np.int16), np.empty(most, np.uint16)
    count = 0

    def noted() -> Iterator[pa.Table]:
        nonlocal count
        for samples, splits in sample_batches(workspace, schema, found, seed):
            own = slice(count, count := count + len(samples))
            ranks[own], codes[own] = samples["rank"].to_numpy(), splits
            sizes[own], filled[own] = tar_sizes(samples, schema), filled_fields(samples, schema)
            yield samples.drop_columns("rank")

    def laid_out(split: str, own: Mask) -> tuple[Ints, list[int]]:
        name = layout_name(split, seed, limit)
        samples = Unplaced(ranks[:count][own], sizes[:count][own], filled[:count][own])
        order, layout = lay_out(samples, limit, published_layout(workspace, name))
        propose_layout(folder, name, layout)
        return np.flatnonzero(own)[order], layout.counts.tolist()

    spill(spilt, noted())
    places, splits = np.empty(count, np.int64), []
    counts: list[int] = []
    for code, split in enumerate(found.splits):
        order, own = laid_out(split, codes[:count] == code)
        places[order] = np.arange(sum(counts), sum(counts) + len(order))
        counts += own
        splits += [split] * len(own)
    return zip(splits, in_runs(spilt, places, counts), strict=True)


def _classes(workspace: Workspace, field: str, present: Sequence[str]) -> tuple[str, ...]:
    classes = class_order(workspace, field, present)
    if gone := sorted(set(classes) - set(present)):
        log.warning(
            "%s (%s) no longer in the source kept their ids, so that the others keep theirs; "
            "`prep split --resplit` starts over.",
            counted(len(gone), "class", "classes"),
            some(gone),
        )
    if list(present) == list(map(str, range(len(present)))) != classes[: len(present)]:
        log.warning(
            "The labels are now 0 to %d, but the classes keep the ids that they were published with (%s); "
            "`prep split --resplit` starts over.",
            len(present) - 1,
            some(f"{name} is {number}" for number, name in enumerate(classes) if name != str(number)),
        )
    return tuple(classes)
