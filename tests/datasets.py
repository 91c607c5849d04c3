"""Datasets written straight from samples, with no source or workspace behind them."""

from dataclasses import dataclass

from prep.exports import format_named
from prep.format import NO_FOLD, Schema
from prep.format.batches import Batch
from prep.format.writer import Writer


@dataclass(frozen=True)
class Sample:
    key: str
    members: dict
    labels: list | None
    width: int
    height: int
    fold: int = NO_FOLD


def writer_for(container, members, classes, multi_label=False, folds=0):
    return Writer(format_named(container), Schema.undeclared(members, classes, multi_label), folds)


def write_shard(root, writer, split, number, samples, per_batch=500):
    samples = list(samples)
    runs = (samples[start : start + per_batch] for start in range(0, len(samples), per_batch))
    return writer.write_shard(root, split, number, (_batch(writer.schema, run) for run in runs))


def publish(root, dataset_id, writer, written, settings):
    return writer.publish(root, dataset_id, written, settings)


def _batch(schema, samples):
    return Batch(
        *([getattr(sample, name) for sample in samples] for name in ("key", "width", "height", "fold")),
        members={name: [sample.members.get(name) for sample in samples] for name in schema.members},
        ids={"label": [sample.labels for sample in samples]},
    )
