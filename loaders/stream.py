"""Other people's WebDataset shards, which have no index and so can only be read from front to back.

Every worker of every rank is a reader. Each pass, all readers shuffle the list of shards alike and
take their own share. Where shards are fewer than readers, several read one shard and take its samples
in turn, so that none is idle and no sample comes twice.
"""

import hashlib
import io
import json
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count, islice
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from PIL import Image
from torch.utils.data import IterableDataset, get_worker_info

from loaders.decode import Pixels
from loaders.geometry import Size
from loaders.hashing import Keys, Purpose, derive, permute, root_key
from loaders.jpeg import Box
from loaders.pipeline import Transform
from loaders.ranks import Ranks, find_ranks
from loaders.samples import FIELDS, Assembler, checked_fields
from loaders.schedule import Batching, Cursor, Step
from loaders.seeding import draw_seed
from prep.format import UNLABELLED, ShardError

log = logging.getLogger(__name__)

_IMAGES = ("jpg", "jpeg", "png", "webp")
_FORMATS = ("JPEG", "PNG", "WEBP")


def is_shard_pattern(path: object) -> bool:
    if isinstance(path, list | tuple):
        return True
    if not isinstance(path, str | os.PathLike) or os.path.isdir(path):
        return False
    return "{" in os.fspath(path) or os.fspath(path).endswith((".tar", ".tar.gz", ".tgz"))


class ShardStream(IterableDataset[tuple[Any, ...]]):
    """WebDataset shards that `prep` did not write. `ShardLoader` shuffles and splits them.

    Iterated directly or by a stock DataLoader, it is split by rank and worker but not shuffled.

    Args:
        path: A brace pattern such as "train-{0000..0146}.tar", or a list of them.
        split: Only decides whether `ShardLoader` shuffles by default.
        fields: As for `ShardDataset`, without `index`; `path` is the sample's key.
        buffer_size: How many samples each worker holds to shuffle among.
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
        self.split, self.buffer_size = split, buffer_size
        self.transform, self.target_transform = transform, target_transform
        self.fields = checked_fields(fields, [name for name in FIELDS if name != "index"])

    @property
    def identity(self) -> str:
        names = "\n".join(url.rpartition("/")[2] for url in self.urls)
        return f"{len(self.urls)} shards {hashlib.sha256(os.fsencode(names)).hexdigest()[:12]}"

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        ranks, worker = find_ranks(), get_worker_info()
        lane, lanes = (0, 1) if worker is None else (worker.id, worker.num_workers)
        assembler = Assembler.fused(self.fields, self.transform, self.target_transform)
        for record in self.records(lane * ranks.world_size + ranks.rank, lanes * ranks.world_size, None):
            yield assembler.sample(record, draw_seed())

    def __repr__(self) -> str:
        return f"ShardStream({len(self.urls):,} shards from {self.urls[0]!r})"

    def records(self, reader: int, readers: int, key: Keys | None) -> Iterator["TarRecord"]:
        """One reader's share of a pass, shuffled by `key` if there is one."""
        shards = np.arange(len(self.urls))
        if key is not None:
            shards = permute(shards, len(shards), key)
        turn, first = divmod(reader, len(shards))
        sharers = len(range(first, readers, len(shards)))
        records = (
            record
            for shard in shards[first::readers]
            for record in islice(_read_shard(self.urls[shard]), turn, None, sharers)
        )
        return records if key is None else _shuffled(records, self.buffer_size, derive(key, reader).item())


def _read_shard(url: str) -> Iterator["TarRecord"]:
    from webdataset import gopen
    from webdataset.tariterators import group_by_keys, tar_file_expander

    try:
        with gopen(url) as stream:
            yield from map(TarRecord, group_by_keys(tar_file_expander([{"url": url, "stream": stream}])))
    except Exception as error:  # whatever tarfile, gzip or a download raises
        cause = str(error.args[0] if error.args else error).partition(" @ ")[0]
        raise ShardError(f"Cannot read {url} ({cause}): fetch the shard again.") from error


def _shuffled(records: Iterator["TarRecord"], size: int, seed: int) -> Iterator["TarRecord"]:
    rng, buffer = Random(seed), list(islice(records, size))
    while buffer:
        at = int(rng.random() * len(buffer))
        buffer[at], buffer[-1] = buffer[-1], buffer[at]
        yield buffer.pop()
        buffer.extend(islice(records, 1))


@dataclass
class TarRecord:
    members: dict[str, Any]

    @property
    def size(self) -> Size:
        return Size(*self._pixels.shape[:2])

    def pixels(self, rows: int | None = None) -> Pixels:
        return self._pixels

    def decoder(self, box: Box, padded: bool) -> Callable[[], Pixels]:
        return partial(box.of, self._pixels)

    @cached_property
    def _pixels(self) -> Pixels:
        # With no checksum to vouch for the bytes, Pillow decodes all of them, and strictly.
        return np.array(self._image(_IMAGES).convert("RGB"))

    def field(self, name: str) -> Any:
        try:
            match name:
                case "label":
                    return int(self.members.get("cls", UNLABELLED))
                case "path":
                    return self.members["__key__"]
                case "text":
                    return self.members.get("txt", b"").decode()
                case "mask":
                    return self._image(("mask.png",))
            return json.loads(self.members.get("json", b"{}"))
        except ValueError as error:
            raise self._error(f"has an unreadable {name} ({error})") from error

    def _image(self, extensions: Sequence[str]) -> Image.Image:
        data = next(filter(None, map(self.members.get, extensions)), None)
        if data is None:
            raise self._error(f"has no {' or '.join(extensions)}")
        try:
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
            image.load()
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise self._error(f"cannot be decoded ({error})") from error
        return image

    def _error(self, what: str) -> ShardError:
        return ShardError(
            f"Sample {self.members['__key__']} in {self.members['__url__']} {what}: "
            "mend the shard, or pass it through `prep run`."
        )


@dataclass(frozen=True)
class StreamStep(Step):
    """A turn of one worker. Its `indices` are the places in that reader's share of the epoch."""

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
            yield StreamStep(places, seeds, number + 1, cursor.epoch, reader, readers)


@dataclass
class StreamSource:
    """A worker's open stream. A step that does not follow on from the last one reopens it."""

    stream: ShardStream
    schedule: StreamSchedule
    check_labels: bool
    """Whether the first reader is still to look for labels in its first batch."""
    _next: tuple[int, ...] = ()
    _records: Iterator[TarRecord] = field(default_factory=lambda: iter(()))

    def read(self, step: Step) -> tuple[Sequence[TarRecord], Keys] | None:
        assert isinstance(step, StreamStep)
        start, size = int(step.indices[0]), len(step.indices)
        if self._next != (step.epoch, step.reader, step.readers, start):
            self._records = islice(self._share(step), start, None)
        self._next = (step.epoch, step.reader, step.readers, start + size)
        records = list(islice(self._records, size))
        if not records or (len(records) < size and self.schedule.batching.drop_last):
            return None
        if self.check_labels and step.reader == 0:
            self.check_labels = False
            wanted = self.stream.split == "train" and "label" in self.stream.fields
            if wanted and any("cls" not in record.members for record in records):
                log.warning(
                    "Samples of %r have no cls and get the label -1; leave 'label' out of fields, or give "
                    "`prep` their labels with --labels.",
                    self.stream,
                )
        return records, step.seeds[: len(records)]

    def _share(self, step: StreamStep) -> Iterator[TarRecord]:
        schedule = self.schedule
        for lap in count():
            key = root_key(schedule.seed, Purpose.ORDER, step.epoch, lap) if schedule.shuffle else None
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
