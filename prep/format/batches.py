"""Samples by the column, a few megabytes at a time.

Copying a sample costs less than handling it as a Python object. So writers take batches: lists that `map`,
NumPy and `bytes.join` go through in one call each. A batch is large enough that those calls hardly count,
and small enough to stay in the processor's cache between being read, checked and written.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress
from typing import NamedTuple

from prep.format.index import UNLABELLED
from prep.format.samples import Layout, Offsets, Sample

BATCH_BYTES = 4 << 20
BATCH_SAMPLES = 500


class Files(NamedTuple):
    """What `Sample.files` gives for each sample of a batch, end to end."""

    members: list[tuple[str, ...]]
    """Those that each sample has."""
    names: list[bytes]
    contents: list[bytes]


@dataclass(frozen=True)
class Batch:
    """The fields of `Sample`, each with a value for every sample."""

    keys: Sequence[str]
    members: Mapping[str, Sequence[bytes | None]]
    """None where a sample lacks the member."""
    labels: Sequence[Sequence[int] | None]
    widths: Sequence[int]
    heights: Sequence[int]
    folds: Sequence[int]
    checksums: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """Of the members that have been hashed already, which saves doing it again."""

    def __len__(self) -> int:
        return len(self.keys)

    def __iter__(self) -> Iterator[Sample]:
        for i, key in enumerate(self.keys):
            members = {name: data for name, column in self.members.items() if (data := column[i]) is not None}
            yield Sample(key, members, self.labels[i], self.widths[i], self.heights[i], self.folds[i])

    def class_ids(self) -> list[int]:
        return [labels[0] if labels else UNLABELLED for labels in self.labels]

    def files(self, layout: Layout) -> Files:
        extensions = dict(layout.members)
        columns = [self.members[member] for member in extensions]
        if not layout.multi_label:
            extensions["class"] = "cls"
            columns.append([b"%d" % number for number in self.class_ids()])
        suffixes = [f".{extension}".encode() for extension in extensions.values()]
        names = [key + suffix for key in map(str.encode, self.keys) for suffix in suffixes]
        found = list(chain.from_iterable(zip(*columns, strict=True)))
        contents = [data for data in found if data is not None]
        if len(contents) == len(found):
            return Files([tuple(extensions)] * len(self), names, contents)
        present = [[data is not None for data in row] for row in zip(*columns, strict=True)]
        members = [tuple(compress(extensions, row)) for row in present]
        return Files(members, list(compress(names, chain.from_iterable(present))), contents)


@dataclass(frozen=True)
class Batched:
    """Samples that come in batches already. Every writer takes them, and `in_batches` hands them on."""

    batches: Iterable[Batch]

    def __iter__(self) -> Iterator[Sample]:
        return chain.from_iterable(self.batches)


def in_batches(layout: Layout, samples: Iterable[Sample]) -> Iterator[Batch]:
    if isinstance(samples, Batched):
        yield from samples.batches
        return
    held, size = [], 0
    for sample in samples:
        held.append(sample)
        size += sum(map(len, sample.members.values()))
        if size >= BATCH_BYTES or len(held) == BATCH_SAMPLES:
            yield _batch(layout, held)
            held, size = [], 0
    if held:
        yield _batch(layout, held)


def by_sample(members: Iterable[tuple[str, ...]], offsets: Iterable[int]) -> list[Offsets]:
    """Deal out the offsets of `Files` to their samples."""
    rest = iter(offsets)
    return [dict(zip(of_sample, rest, strict=False)) for of_sample in members]


def _batch(layout: Layout, samples: Sequence[Sample]) -> Batch:
    return Batch(
        keys=[sample.key for sample in samples],
        members={member: [sample.members.get(member) for sample in samples] for member in layout.members},
        labels=[sample.labels for sample in samples],
        widths=[sample.width for sample in samples],
        heights=[sample.height for sample in samples],
        folds=[sample.fold for sample in samples],
    )
