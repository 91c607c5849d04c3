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

from loaders.batch.builder import Items, Read
from loaders.fields import Catalogue, Fields, names_in
from loaders.fields.assembler import Assembler
from loaders.fields.base import LABEL, Unlabelled, checked_unlabelled, unlabelled_error
from loaders.order.course import Samples
from loaders.order.hashing import Keys, Purpose, derive, permute, root_key
from loaders.order.ranks import find_ranks
from loaders.order.schedule import Batching, Schedule
from loaders.order.seeding import draw_seed
from loaders.order.turns import Share, Turn, TurnSchedule
from loaders.pixels.pipeline import Transform
from loaders.read.tars import SCHEMA, TarRecord, is_tar, read_shard, shown
from loaders.source import Choice, Source
from prep.format import TRAIN, ShardError, without_secrets

_CATALOGUE = Catalogue(SCHEMA, indexed=False)


def is_shard_pattern(path: object) -> bool:
    if isinstance(path, list | tuple):
        return True
    if not isinstance(path, str | os.PathLike) or os.path.isdir(path):
        return False
    return "{" in os.fspath(path) or is_tar(os.fspath(path))


class ShardStream(IterableDataset[Any]):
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
        fields: Fields = ("image", "label"),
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
        self.fields = _CATALOGUE.checked(fields, "A stream")

    def __iter__(self) -> Iterator[Any]:
        ranks, worker = find_ranks(), get_worker_info()
        lane, lanes = (0, 1) if worker is None else (worker.id, worker.num_workers)
        assembler = self._assembler()
        for record in self._records(lane * ranks.world_size + ranks.rank, lanes * ranks.world_size, None):
            yield assembler.sample(record, draw_seed())

    def __repr__(self) -> str:
        return f"ShardStream({len(self.urls):,} shards from {shown(self.urls[0])!r})"

    def _assembler(self, *, stacks: bool = False) -> Assembler:
        return Assembler(_CATALOGUE.pick(self.fields), self.transform, self.target_transform, stacks=stacks)

    def _records(self, reader: int, readers: int, key: Keys | None) -> Iterator[TarRecord]:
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
        must_agree = self.unlabelled is None and LABEL in names_in(self.fields)
        kinds: set[bool] = set()
        for record in records:
            has_label = record.has(LABEL)
            if must_agree and not kinds and not has_label:  # the labels may all be in other readers' shards
                ends = (islice(read_shard(url), 1) for url in (self.urls[0], self.urls[-1]))
                kinds.update(first.has(LABEL) for end in ends for first in end)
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


class StreamSource(Source):
    def __init__(self, stream: ShardStream, batching: Batching, choice: Choice, workers: int) -> None:
        if needy := choice.given or ["buckets"] * bool(choice.buckets):
            raise ValueError(f"{needy[0]} needs an index: pass these shards through `prep run` first.")
        if choice.read == "blocks":
            raise ValueError("read='blocks' needs an index: pass these shards through `prep run` first.")
        is_train = stream.split == TRAIN
        shuffle = choice.shuffles(is_train)
        if batching.steps_per_epoch and is_train and not shuffle:
            raise ValueError(
                f"{stream!r} is not shuffled, so with steps_per_epoch every epoch would have the same "
                "samples: leave out shuffle=False, or open it with split='val' to evaluate on those."
            )
        self._stream, self.fields = stream, _CATALOGUE.pick(stream.fields)
        # The identity stays when the URLs are signed anew. Stored states may hold that of the signed ones.
        unsigned = list(map(without_secrets, stream.urls))
        self.samples = Samples(_identity(unsigned), stream.split, alias=_identity(stream.urls))
        lanes = max(1, workers)
        self.schedule = TurnSchedule(batching=batching, lanes=lanes, shuffle=shuffle, is_train=is_train)

    def assemblers(self, *, stacks: bool) -> list[Assembler]:
        return [self._stream._assembler(stacks=stacks)]

    def transforms(self) -> list[Any]:
        return [self._stream.transform, self._stream.target_transform]

    def reader(self) -> Read:
        return _Reader(self._stream, self.schedule).read


@dataclass
class _Reader:
    """A worker's open stream. A turn that does not follow on from the last one reopens it."""

    stream: ShardStream
    schedule: Schedule
    _next: tuple[Share, int] | None = None
    _records: Iterator[TarRecord] = field(default_factory=lambda: iter(()))

    def read(self, turn: Turn) -> Items | None:
        start, size = int(turn.indices[0]), len(turn.indices)
        if self._next != (turn.share, start):
            self._records = islice(self._share(turn.share), start, None)
        self._next = turn.share, start + size
        records = list(islice(self._records, size))
        if not records or (len(records) < size and self.schedule.batching.drop_last):
            return None
        return Items(records, turn.seeds[: len(records)], [0] * len(records))

    def _share(self, share: Share) -> Iterator[TarRecord]:
        seed, epoch, reader, readers = share
        for lap in count():
            key = root_key(seed, Purpose.ORDER, epoch, lap) if self.schedule.is_shuffled else None
            records = self.stream._records(reader, readers, key)
            first = list(islice(records, 1))
            yield from first
            yield from records
            if self.schedule.batching.steps_per_epoch is None:
                return
            if not first:
                raise ValueError(f"{self.stream!r} has too few samples for {readers} workers: use fewer.")
