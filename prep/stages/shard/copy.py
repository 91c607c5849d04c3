"""What a worker does: copy the samples of one shard out of the parts."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from prep.format.batches import Batch
from prep.format.storage import Store
from prep.format.writer import Writer, WrittenShard
from prep.stages.shard.reuse import EarlierShard
from prep.workspace.parts import PartReader, Place

# A batch is large enough that the calls for it hardly count, and small enough to stay in the processor's
# cache between being read, checked and written.
_BATCH_BYTES, _BATCH_SAMPLES = 4 << 20, 500


@dataclass(frozen=True)
class ShardJob:
    work: Path
    out: Store
    writer: Writer
    split: str
    number: int
    rows: pa.Table
    """This shard's samples, as `prep.stages.shard.samples` lists them."""
    stems: Sequence[str]
    files: dict[str, Place]
    """The members that lie in the parts."""
    converters: dict[str, Callable[[bytes], bytes]]
    """For those of them that are not copied as they are."""
    earlier: EarlierShard | None = None


def copy_shard(job: ShardJob, shared: PartReader | None = None) -> WrittenShard:
    """Every shard draws on nearly every part, so the jobs of one process have a `shared` reader."""
    with nullcontext(shared) if shared else PartReader(job.work) as parts:
        if job.earlier and job.earlier.shard.samples == len(job.rows):
            # The table describes every file but those that are converted.
            described = (
                job.writer.describe(_batch(job, rows, parts, job.converters)) for rows in _slices(job)
            )
            if unchanged := job.earlier.reused(job.writer.shard_name(job.split, job.number), described):
                return unchanged
        _keep_freed_memory()
        batches = (_batch(job, rows, parts, job.files) for rows in _slices(job))
        return job.writer.write_shard(job.out, job.split, job.number, batches)


def _keep_freed_memory() -> None:
    """Spare the system from supplying fresh pages for every batch.

    glibc keeps up to twice the largest block that it has seen freed, if that was under 32 MiB, and hands
    back the rest (see mallopt(3)). This block is never touched, so it costs nothing.
    """
    np.empty(31 << 20, np.uint8)


def _slices(job: ShardJob) -> Iterator[slice]:
    lengths = [[own or 0 for own in job.rows[place.length].to_pylist()] for place in job.files.values()]
    ends, start = np.cumsum(np.sum(lengths, axis=0)), 0
    while start < len(ends):
        stop = min(int(ends.searchsorted(ends[start] + _BATCH_BYTES, "right")), start + _BATCH_SAMPLES)
        yield slice(start, stop)
        start = stop


def _batch(job: ShardJob, rows: slice, parts: PartReader, wanted: Collection[str]) -> Batch:
    """Of the members that lie in the parts, it has only those `wanted`."""
    table, own = job.rows[rows], job.writer.schema.members.keys() - job.files
    columns = {
        name: (table[name].cast(pa.large_binary()) if name in own else table[name]).to_pylist()
        for name in table.column_names
    }
    members: dict[str, Sequence[bytes | None]] = {}
    for member in job.writer.schema.members:
        if (place := job.files.get(member)) is None:
            members[member] = columns[member]
        elif member in wanted:
            where = [columns["part"], columns[place.offset], columns[place.length], columns[member]]
            members[member] = _read(parts, where) if None in columns[member] else parts.read_many(*where)
    for member, convert in job.converters.items():
        members[member] = converted = [data and convert(data) for data in members[member]]
        columns[member] = [data and xxh3_64_intdigest(data) for data in converted]
        columns[job.files[member].length] = [data and len(data) for data in converted]
    indexed = [field for field in job.writer.schema if not field.extension]
    return Batch(
        keys=columns["key"],
        widths=columns["width"],
        heights=columns["height"],
        folds=columns["fold"],
        members=members,
        ids={field.name: columns[field.name] for field in indexed if not field.is_number},
        numbers={field.name: columns[field.name] for field in indexed if field.is_number},
        checksums={member: [checksum or 0 for checksum in columns[member]] for member in job.files},
        stems=job.stems[rows],
        lengths={member: columns[place.length] for member, place in job.files.items()},
    )


def _read(parts: PartReader, where: Sequence[list[Any]]) -> list[bytes | None]:
    """Files that only some of the samples have."""
    present = [checksum is not None for checksum in where[-1]]
    found = iter(parts.read_many(*(list(compress(column, present)) for column in where)))
    return [next(found) if has else None for has in present]
