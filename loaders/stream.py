"""Other people's WebDataset shards, which have no index and so can only be read from front to back.

Every worker of every rank is a reader. Each pass, all readers shuffle the list of shards alike and
take their own share. Where shards are fewer than readers, several read one shard and take its samples
in turn, so that none is idle and no sample comes twice.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, islice
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from torch.utils.data import IterableDataset, get_worker_info

from loaders.hashing import Keys, Purpose, derive, permute, root_key
from loaders.pipeline import Transform
from loaders.ranks import Ranks, find_ranks
from loaders.samples import (
    FIELDS,
    Assembler,
    Unlabelled,
    checked_fields,
    checked_unlabelled,
    unlabelled_error,
)
from loaders.schedule import Batching, Cursor, Step
from loaders.seeding import draw_seed
from loaders.tars import TarRecord, is_tar, read_shard, shown
from prep.format import ShardError, without_secrets


def is_shard_pattern(path: object) -> bool:
    if isinstance(path, list | tuple):
        return True
    if not isinstance(path, str | os.PathLike) or os.path.isdir(path):
        return False
    return "{" in os.fspath(path) or is_tar(os.fspath(path))


class ShardStream(IterableDataset[tuple[Any, ...]]):
    """WebDataset shards that `prep` did not write. `ShardLoader` shuffles and splits them.

    Iterated directly or by a stock DataLoader, it is split by rank and worker but not shuffled.

    Args:
        path: A brace pattern such as "train-{0000..0146}.tar", or a list of them.
        split: Only decides whether `ShardLoader` shuffles by default.
        fields: As for `ShardDataset`, without `index`; `path` is the sample's key.
        buffer_size: How many samples each worker holds to shuffle among.
        unlabelled: As for `ShardDataset`, of samples without `cls`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
        split: str = "train",
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        *,
        fields: Sequence[str] = ("image", "label"),
        buffer_size: int = 2000,
        unlabelled: Unlabelled = None,
    ) -> None:
        from webdataset.shardlists import expand_urls  # slow to import, and needed nowhere else

        if not isinstance(split, str):
            raise TypeError("The second argument is the split: pass the transform as transform=...")
        patterns = [path] if isinstance(path, str | os.PathLike) else path
        self.urls: list[str] = [url for pattern in patterns for url in expand_urls(os.fspath(pattern))]
        if not self.urls or buffer_size < 1:
            raise ValueError("A stream needs at least one shard and a buffer_size of at least 1.")
        for url in self.urls:
            if ":" not in url and not Path(url).is_file():
                raise ShardError(f"{url} is missing: check the pattern of shards.")
        self.split, self.buffer_size, self.unlabelled = split, buffer_size, checked_unlabelled(unlabelled)
        self.transform, self.target_transform = transform, target_transform
        self.fields = checked_fields(fields, [name for name in FIELDS if name != "index"])

    @property
    def identity(self) -> str:
        """The same when the URLs have been signed anew."""
        return _identity(list(map(without_secrets, self.urls)))

    @property
    def signed_identity(self) -> str:
        """What a saved state may hold in place of that."""
        return _identity(self.urls)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        ranks, worker = find_ranks(), get_worker_info()
        lane, lanes = (0, 1) if worker is None else (worker.id, worker.num_workers)
        assembler = Assembler.fused(self.fields, self.transform, self.target_transform)
        for record in self.records(lane * ranks.world_size + ranks.rank, lanes * ranks.world_size, None):
            yield assembler.sample(record, draw_seed())

    def __repr__(self) -> str:
        return f"ShardStream({len(self.urls):,} shards from {shown(self.urls[0])!r})"

    def records(self, reader: int, readers: int, key: Keys | None) -> Iterator[TarRecord]:
        """One reader's share of a pass, shuffled by `key` if there is one."""
        shards = np.arange(len(self.urls))
        if key is not None:
            shards = permute(shards, len(shards), key)
        turn, first = divmod(reader, len(shards))
        sharers = len(range(first, readers, len(shards)))
        records = self._labelled(
            record
            for shard in shards[first::readers]
            for record in islice(read_shard(self.urls[shard]), turn, None, sharers)
        )
        return records if key is None else _shuffled(records, self.buffer_size, derive(key, reader).item())

    def _labelled(self, records: Iterable[TarRecord]) -> Iterator[TarRecord]:
        must_agree = self.unlabelled is None and "label" in self.fields
        kinds: set[bool] = set()
        for record in records:
            has_label = "cls" in record.members
            if must_agree and not kinds and not has_label:  # the labels may all be in other readers' shards
                ends = (islice(read_shard(url), 1) for url in (self.urls[0], self.urls[-1]))
                kinds.update("cls" in first.members for end in ends for first in end)
            kinds.add(has_label)
            if must_agree and len(kinds) > 1:
                raise unlabelled_error(f"Some samples of {self!r}")
            if has_label or self.unlabelled != "skip":
                yield record


def _identity(urls: list[str]) -> str:
    names = "\n".join(url.rpartition("/")[2] for url in urls)
    return f"{len(urls)} shards {hashlib.sha256(os.fsencode(names)).hexdigest()[:12]}"


def _shuffled(records: Iterator[TarRecord], size: int, seed: int) -> Iterator[TarRecord]:
    rng, buffer = Random(seed), list(islice(records, size))
    while buffer:
        at = int(rng.random() * len(buffer))
        buffer[at], buffer[-1] = buffer[-1], buffer[at]
        yield buffer.pop()
        buffer.extend(islice(records, 1))


@dataclass(frozen=True)
class StreamStep(Step):
    """A turn of one worker. Its `indices` are the places in that reader's share of the epoch."""

    seed: int
    epoch: int
    reader: int
    readers: int


@dataclass(frozen=True)
class StreamSchedule:
    """Gives the workers turns until all have run dry. Progress counts turns."""

    batching: Batching
    seed: int
    shuffle: bool
    lanes: int

    @property
    def name(self) -> str:
        return "shuffled stream" if self.shuffle else "sequential stream"

    def epoch_size(self, ranks: Ranks) -> int:
        return self.batching.steps_per_epoch or 0

    def count(self, offset: int, ranks: Ranks) -> int | None:
        steps = self.batching.steps_per_epoch
        return None if steps is None else max(0, steps - offset)

    def steps(self, cursor: Cursor, ranks: Ranks) -> Iterator[Step]:
        for number in islice(count(cursor.offset), self.count(cursor.offset, ranks)):
            turn, lane = divmod(number, self.lanes)
            reader, readers = lane * ranks.world_size + ranks.rank, self.lanes * ranks.world_size
            places = turn * self.batching.batch_size + np.arange(self.batching.batch_size)
            seeds = derive(root_key(self.seed, Purpose.SAMPLE, cursor.epoch, reader), places)
            yield StreamStep(places, seeds, number + 1, self.seed, cursor.epoch, reader, readers)


@dataclass
class StreamSource:
    """A worker's open stream. A step that does not follow on from the last one reopens it."""

    stream: ShardStream
    schedule: StreamSchedule
    _next: tuple[int, ...] = ()
    _records: Iterator[TarRecord] = field(default_factory=lambda: iter(()))

    def read(self, step: Step) -> tuple[Sequence[TarRecord], Keys] | None:
        assert isinstance(step, StreamStep)
        start, size = int(step.indices[0]), len(step.indices)
        if self._next != (step.seed, step.epoch, step.reader, step.readers, start):
            self._records = islice(self._share(step), start, None)
        self._next = (step.seed, step.epoch, step.reader, step.readers, start + size)
        records = list(islice(self._records, size))
        if not records or (len(records) < size and self.schedule.batching.drop_last):
            return None
        return records, step.seeds[: len(records)]

    def _share(self, step: StreamStep) -> Iterator[TarRecord]:
        schedule = self.schedule
        for lap in count():
            key = root_key(step.seed, Purpose.ORDER, step.epoch, lap) if schedule.shuffle else None
            records = self.stream.records(step.reader, step.readers, key)
            first = list(islice(records, 1))
            yield from first
            yield from records
            if schedule.batching.steps_per_epoch is None:
                return
            if not first:
                raise ValueError(
                    f"{self.stream!r} has too few samples for {step.readers} workers: use fewer."
                )
