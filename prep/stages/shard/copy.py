"""What a worker does: copy the samples of one shard out of the parts."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from prep.format import Layout, WrittenShard, write_shard
from prep.format.batches import BATCH_BYTES, BATCH_SAMPLES, Batch, Batched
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
    parts: PartReader | None = None
    """Every shard draws on nearly every part, so the jobs of one process share the open files."""


def copy_shard(job: ShardJob) -> WrittenShard:
    _keep_freed_memory()
    with nullcontext(job.parts) if job.parts else PartReader(job.work) as parts:
        batches = (_batch(columns, job.layout, parts) for columns in _slices(job.columns))
        return write_shard(job.out, job.layout, job.split, job.number, Batched(batches))


def _keep_freed_memory() -> None:
    """Spare the system from supplying fresh pages for every batch.

    glibc keeps up to twice the largest block that it has seen freed, if that was under 32 MiB, and hands
    back the rest (see mallopt(3)). This block is never touched, so it costs nothing.
    """
    np.empty(31 << 20, np.uint8)


def _slices(columns: Mapping[str, list[Any]]) -> Iterator[dict[str, list[Any]]]:
    ends = np.cumsum(columns["length"]) + np.cumsum([length or 0 for length in columns["mask_length"]])
    start = 0
    while start < len(ends):
        stop = min(int(ends.searchsorted(ends[start] + BATCH_BYTES, "right")), start + BATCH_SAMPLES)
        yield {name: column[start:stop] for name, column in columns.items()}
        start = stop


def _batch(columns: Mapping[str, list[Any]], layout: Layout, parts: PartReader) -> Batch:
    members: dict[str, Sequence[bytes | None]] = {
        "image": parts.read_many(columns["part"], columns["offset"], columns["length"], columns["checksum"]),
        "meta": columns["meta"],
    }
    checksums = {"image": columns["checksum"]}
    if "text" in layout.members:
        members["text"] = list(map(str.encode, columns["text"]))
    if "mask" in layout.members:
        has_mask = [offset is not None for offset in columns["mask_offset"]]
        places = (columns[name] for name in ("part", "mask_offset", "mask_length", "mask_checksum"))
        masks = iter(parts.read_many(*(list(compress(column, has_mask)) for column in places)))
        members["mask"] = [next(masks) if has else None for has in has_mask]
        checksums["mask"] = [checksum or 0 for checksum in columns["mask_checksum"]]
    return Batch(
        columns["key"],
        members,
        columns["ids"],
        columns["width"],
        columns["height"],
        columns["fold"],
        checksums,
    )
