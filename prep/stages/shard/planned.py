"""A plan, as it lies in `WORK/cache/shard`. Only the samples of the shards in hand are ever in memory.

samples     an Arrow table for each shard, end to end
plan.json   the rest, for task slices: the first plans for all, and the others read only their shards
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from prep.errors import PrepError
from prep.exports import format_named
from prep.format import Schema
from prep.format.files import sync
from prep.format.writer import Writer
from prep.format.writing import Tree
from prep.workspace.files import read_checked, write_checked
from prep.workspace.schema import FLAG_BITS

_SAMPLES, _PLAN = "samples", "plan.json"


@dataclass(frozen=True)
class PlannedShard:
    split: str
    number: int
    start: int
    """The place of its first sample in the split."""
    samples: int
    image_bytes: int
    offset: int
    length: int
    checksum: int
    """These three are of its table."""

    def rows(self, folder: Path) -> pa.Table:
        """As `prep.stages.shard.samples` lists them."""
        with (folder / _SAMPLES).open("rb") as file:
            file.seek(self.offset)
            content = file.read(self.length)
        if xxh3_64_intdigest(content) != self.checksum:
            raise PrepError(f"{folder} is damaged; remove it, and run the command again.")
        return pa.ipc.open_stream(content, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


@dataclass(frozen=True)
class DatasetPlan:
    id: str
    writer: Writer
    settings: dict[str, Any]
    shards: list[PlannedShard]
    tree: Tree
    folder: Path

    @property
    def classes(self) -> dict[str, Sequence[str]]:
        """By field."""
        return {field.name: field.classes for field in self.writer.schema}

    def flags(self, split: str) -> Iterator[NDArray[np.uint8]]:
        return (
            shard.rows(self.folder)[FLAG_BITS].to_numpy() for shard in self.shards if shard.split == split
        )

    def shard_name(self, number: int) -> str:
        return self.writer.shard_name(self.shards[number].split, self.shards[number].number)


def write_samples(folder: Path, shards: Iterable[tuple[str, pa.Table]]) -> list[PlannedShard]:
    """`shards` are the split and the samples of each, in order."""
    planned: list[PlannedShard] = []
    with (folder / _SAMPLES).open("wb") as file:
        for split, rows in shards:
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), rows.schema) as writer:
                writer.write_table(rows)
            content = sink.getvalue()
            last = planned[-1] if planned and planned[-1].split == split else None
            place = (last.number + 1, last.start + last.samples) if last else (0, 0)
            table = file.tell(), len(content), xxh3_64_intdigest(content)
            planned.append(PlannedShard(split, *place, len(rows), pc.sum(rows["length"]).as_py(), *table))
            file.write(content)
    return planned


def column_of(folder: Path, shards: Iterable[PlannedShard], name: str) -> Iterator[Any]:
    return (value for shard in shards for value in shard.rows(folder)[name].to_pylist())


def write_plan(plan: DatasetPlan) -> None:
    writer = {**vars(plan.writer), "format": plan.writer.format.name, "schema": plan.writer.schema.to_json()}
    content = {"id": plan.id, "writer": writer, "settings": plan.settings, "tree": vars(plan.tree)}
    sync(plan.folder / _SAMPLES)
    write_checked(plan.folder / _PLAN, {**content, "shards": list(map(asdict, plan.shards))})


def read_plan(folder: Path) -> DatasetPlan | None:
    """None unless a whole one is there."""
    try:
        content = read_checked(folder / _PLAN)
    except (FileNotFoundError, PrepError):
        return None
    own = content["writer"]
    writer = Writer(
        **{**own, "format": format_named(own["format"]), "schema": Schema.from_json(own["schema"])}
    )
    shards = [PlannedShard(**shard) for shard in content["shards"]]
    return DatasetPlan(content["id"], writer, content["settings"], shards, Tree(**content["tree"]), folder)
