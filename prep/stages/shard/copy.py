"""What a worker does: copy the samples of one shard out of the parts."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prep.format import Layout, Sample, WrittenShard, write_shard
from prep.format.storage import Store
from prep.workspace.parts import PartReader


@dataclass(frozen=True)
class ShardJob:
    work: Path
    out: Store
    layout: Layout
    split: str
    number: int
    columns: dict[str, list[Any]]
    """Those of the plan, for this shard's samples."""


def copy_shard(job: ShardJob) -> WrittenShard:
    with PartReader(job.work) as parts:
        return write_shard(job.out, job.layout, job.split, job.number, _samples(job.columns, parts))


def _samples(columns: dict[str, list[Any]], parts: PartReader) -> Iterator[Sample]:
    for values in zip(*columns.values(), strict=True):
        row = dict(zip(columns, values, strict=True))
        members = {
            "image": parts.read(row["part"], row["offset"], row["length"], row["checksum"]),
            "meta": row["meta"],
            "text": row["text"].encode(),
        }
        if row["mask_offset"] is not None:
            members["mask"] = parts.read(
                row["part"], row["mask_offset"], row["mask_length"], row["mask_checksum"]
            )
        yield Sample(row["key"], members, row["ids"], row["width"], row["height"], row["fold"])
