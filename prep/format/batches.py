"""Samples by the column, a few megabytes at a time.

Copying a sample costs less than handling it as a Python object. So writers take batches: lists that `map`,
NumPy and `bytes.join` go through in one call each.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress
from typing import NamedTuple

from prep.format.index import UNLABELLED
from prep.format.schema import Schema

Offsets = dict[str, int]
"""Where in its shard each member of one sample begins."""


class Files(NamedTuple):
    """The WebDataset files of a batch's samples, end to end."""

    members: list[tuple[str, ...]]
    """Those that each sample has."""
    names: list[bytes]
    contents: list[bytes]


@dataclass(frozen=True)
class Batch:
    """Each column has a value for every sample."""

    keys: Sequence[str]
    widths: Sequence[int]
    heights: Sequence[int]
    folds: Sequence[int]
    members: Mapping[str, Sequence[bytes | None]]
    """By the names in `Schema.members`. None where a sample lacks the member."""
    ids: Mapping[str, Sequence[Sequence[int] | None]]
    """For each field whose values are ids. One id unless the field is a list; None if nobody has said."""
    checksums: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """Of the members that have been hashed already, which saves doing it again."""
    numbers: Mapping[str, Sequence[float | None]] = field(default_factory=dict)
    """For each field that is a number. None if nobody has said."""
    stems: Sequence[str] = ()
    """The samples' share of `Tree.stems`."""
    lengths: Mapping[str, Sequence[int | None]] = field(default_factory=dict)
    """Of members with `checksums`. A batch that is only to be indexed needs no bytes of those."""

    def __len__(self) -> int:
        return len(self.keys)

    def single_ids(self, name: str) -> list[int]:
        return [ids[0] if ids else UNLABELLED for ids in self.ids[name]]

    def files(self, schema: Schema) -> Files:
        extensions = schema.members
        columns = [self.members[member] for member in extensions]
        if schema.has_cls:
            extensions["class"] = "cls"
            columns.append([b"%d" % number for number in self.single_ids(schema.label.name)])
        suffixes = [f".{extension}".encode() for extension in extensions.values()]
        names = [key + suffix for key in map(str.encode, self.keys) for suffix in suffixes]
        found = list(chain.from_iterable(zip(*columns, strict=True)))
        contents = [data for data in found if data is not None]
        if len(contents) == len(found):
            return Files([tuple(extensions)] * len(self), names, contents)
        present = [[data is not None for data in row] for row in zip(*columns, strict=True)]
        members = [tuple(compress(extensions, row)) for row in present]
        return Files(members, list(compress(names, chain.from_iterable(present))), contents)


def by_sample(members: Iterable[tuple[str, ...]], offsets: Iterable[int]) -> list[Offsets]:
    """Share out the offsets of `Files` among their samples."""
    rest = iter(offsets)
    return [dict(zip(of_sample, rest, strict=False)) for of_sample in members]
