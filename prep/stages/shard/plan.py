"""The plan of a dataset: which sample goes where, and everything about it but its pixels."""

import logging
import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prep.columns import Mask, as_mask
from prep.errors import PrepError
from prep.exports import format_named
from prep.fields import PixelKind, kinds, places
from prep.format import Schema
from prep.format.tar import BLOCK
from prep.format.writer import Writer
from prep.format.writing import Tree
from prep.options.shard import ShardOptions
from prep.options.values import read_bytes
from prep.splits import TRAIN, in_order
from prep.stages.shard.identity import dataset_id
from prep.stages.shard.samples import as_samples, needed_columns
from prep.wording import counted, some
from prep.workspace import Workspace, joined_rows
from prep.workspace.history import class_order
from prep.workspace.schema import KEPT
from prep.workspace.store import STAGES

# Streaming readers give each worker whole shards, so a small split is cut finer than the default.
DEFAULT_SHARD_BYTES = 256_000_000
_SHARDS_WANTED = 64
_LEAST_SHARD_BYTES = 2_000_000
_VALUES_AT_ONCE = 4096

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PlannedShard:
    split: str
    number: int
    rows: pa.Table
    start: int
    """The place of its first sample in the split."""


@dataclass(frozen=True)
class DatasetPlan:
    id: str
    writer: Writer
    settings: dict[str, Any]
    shards: list[PlannedShard]
    tree: Tree

    @property
    def classes(self) -> dict[str, Sequence[str]]:
        """By field."""
        return {field.name: field.classes for field in self.writer.schema}

    def shard_name(self, number: int) -> str:
        return self.writer.shard_name(self.shards[number].split, self.shards[number].number)


def plan_dataset(workspace: Workspace, options: ShardOptions) -> DatasetPlan:
    details, schema = workspace.resized().details, workspace.schema()
    rows = joined_rows(workspace, "split", ["given_split", *needed_columns(schema, details)])
    is_kept = pc.equal(rows["status"], KEPT)
    if not pc.any(is_kept).as_py():
        raise PrepError(f"No image in {workspace.root} is kept; `prep list` shows why.")
    settings: dict[str, Any] = {
        stage: record.settings for stage in STAGES if (record := workspace.last(stage))
    }
    splits = pc.coalesce(rows["split"], rows["given_split"], TRAIN).filter(is_kept)
    if "split" not in settings and len(pc.unique(splits)) > 1:
        work = shlex.quote(str(workspace.root))
        first = "" if "dedupe" in settings else f"`prep dedupe {work}` and "
        raise PrepError(
            f"The source of {workspace.root} has splits of its own, which nothing has checked for leaks; "
            f"run {first}`prep split {work}` first."
        )
    schema = _published(workspace, schema, rows, as_mask(is_kept))
    last_fold = pc.max(rows["fold"]).as_py()
    folds, format = 0 if last_fold is None else last_fold + 1, format_named(options.format)
    format.check(schema)
    samples = as_samples(rows, schema, details, options.seed)
    del rows

    limit = None if options.shard_size is None else read_bytes(options.shard_size, "--shard-size")
    settings["shard"] = {"format": options.format, "shard_size": limit, "seed": options.seed}
    shards, columns = [], {}
    for split in in_order(pc.unique(splits).to_pylist()):
        chosen = _shuffled(samples, np.flatnonzero(pc.equal(splits, split).to_numpy()), schema)
        cuts = enumerate(cut(tar_sizes(chosen, schema), limit))
        shards += [PlannedShard(split, number, chosen[start:stop], start) for number, (start, stop) in cuts]
        columns[split] = partial(_values, chosen)
    tree = format.tree(schema, columns)
    writer = Writer(format, schema, folds, {shard.split: shard.number + 1 for shard in shards}, tree.form)
    name = dataset_id(writer, settings, ((shard.split, shard.rows) for shard in shards), tree.naming)
    return DatasetPlan(name, writer, settings, shards, tree)


def _values(samples: pa.Table, name: str) -> Iterator[Any]:
    for batch in samples.select([name]).to_batches(_VALUES_AT_ONCE):
        yield from batch[name].to_pylist()


def _published(workspace: Workspace, schema: Schema, rows: pa.Table, kept: Mask) -> Schema:
    """The workspace's schema with the class ids that it has promised, less any files that are all gone."""
    for own in schema:
        schema = schema.replacing(replace(own, classes=_classes(workspace, own.name, own.classes)))
    return Schema(
        tuple(
            field.field
            for field in kinds(schema)
            if not isinstance(field, PixelKind) or field.present(rows)[kept].any()
        )
    )


def cut(sizes: NDArray[np.int64], limit: int | None) -> list[tuple[int, int]]:
    """Cut samples into runs of nearly equal bytes, each within the limit unless it is a single sample."""
    ends = np.cumsum(sizes)
    total = int(ends[-1])
    if limit is None:
        limit = min(DEFAULT_SHARD_BYTES, max(_LEAST_SHARD_BYTES, total // _SHARDS_WANTED))
    room = max(1, limit - 2 * BLOCK)
    runs, start = [], 0
    while start < len(sizes):
        done = int(ends[start - 1]) if start else 0
        even_share = math.ceil((total - done) / math.ceil((total - done) / room))
        stop = min(np.searchsorted(ends, done + even_share) + 1, np.searchsorted(ends, done + room, "right"))
        runs.append((start, max(int(stop), start + 1)))
        start = runs[-1][1]
    return runs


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


def _shuffled(samples: pa.Table, chosen: NDArray[np.intp], schema: Schema) -> pa.Table:
    """The chosen samples by rank, so that those added later are spread through the whole split."""
    order = chosen[np.argsort(samples["rank"].to_numpy()[chosen], kind="stable")]
    # Hugging Face cannot tell a type from empty lists or nulls, so a sample with labels and numbers leads.
    filled = [as_mask(samples[field.name].is_valid()) for field in schema if field.is_number]
    if not schema.label.is_number:
        filled.append(as_mask(pc.greater(pc.list_value_length(samples[schema.label.name]), 0)))
    first = int(np.sum(filled, axis=0)[order].argmax())
    order[[0, first]] = order[[first, 0]]
    return samples.take(order)


def tar_sizes(samples: pa.Table, schema: Schema) -> NDArray[np.int64]:
    """The bytes that each sample takes in a tar. Other formats are cut alike, into the same shards."""
    files = places(schema)
    blocks: NDArray[np.int64] = np.full(len(samples), 2 * schema.has_cls)  # `KEY.cls` and its header
    for member in schema.members:
        lengths = samples[files[member].length] if member in files else pc.binary_length(samples[member])
        blocks += 1 - -lengths.fill_null(0).to_numpy() // BLOCK
    return BLOCK * blocks
