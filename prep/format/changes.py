"""How one dataset differs from another, in any formats.

The indexes tell which samples are there, where, with which labels and with which bytes. Shards are read only
for the JSON of the samples that differ, and never for an image.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from prep.format.index import KEY_LENGTH, NO_FOLD, Records
from prep.format.manifest import Manifest, Shard
from prep.format.objects import Objects
from prep.format.rows import StoredArray, read_members
from prep.format.schema import META, Field, Schema, in_index
from prep.format.storage import Store
from prep.wording import some

KINDS = ("added", "removed", "relabelled", "moved", "changed")

ClassIds = dict[str, dict[str, list[int | None]]]
"""By field, each class whose id differs: its old and its new one, or None where it has none."""

_Hashes = NDArray[np.uint64]
_Mask = NDArray[np.bool_]

_OBJECTS = "objects"
_DIGEST = np.dtype(
    [
        ("key", f"S{KEY_LENGTH}"),
        ("split", "<u2"),
        ("fold", "<i4"),
        ("labels", "<u8"),  # of their names
        ("files", "<u8"),  # of the members whose bytes must be equal
        ("json", "<u8"),  # of those that may say the same in other bytes
    ]
)


class _Piece(NamedTuple):
    """One shard, and the `rows` that its samples have in the whole dataset."""

    split: str
    shard: Shard
    records: Records
    rows: slice


@dataclass(frozen=True)
class Version:
    """What `open_dataset` gives. Its samples are numbered through all the splits."""

    store: Store
    manifest: Manifest

    def __len__(self) -> int:
        return sum(split.samples for split in self.manifest.splits.values())

    def members(self, chosen: _Mask, member: str) -> Iterator[bytes]:
        for piece in self.pieces(chosen):
            yield from read_members(self.store, piece.shard, piece.records[chosen[piece.rows]], member)

    def pieces(self, chosen: _Mask | None = None) -> Iterator[_Piece]:
        """All, or those with a chosen sample."""
        done = 0
        for name, split in self.manifest.splits.items():
            start = 0
            for shard in split.shards:
                rows = slice(done, done := done + shard.samples)
                own = slice(start, start := start + shard.samples)
                if chosen is None or chosen[rows].any():
                    yield _Piece(name, shard, self._indexes[name][own], rows)

    def label_ids(self, piece: _Piece, field: Field) -> NDArray[np.int32]:
        """Those of a list field, end to end."""
        start, counts = int(piece.records[f"{field.name}_start"][0]), piece.records[f"{field.name}_count"]
        return self._labels[piece.split][start : start + int(counts.clip(0).sum())]

    @cached_property
    def _indexes(self) -> dict[str, StoredArray]:
        return {name: StoredArray(self.store, own.index) for name, own in self.manifest.splits.items()}

    @cached_property
    def _labels(self) -> dict[str, StoredArray]:
        splits = self.manifest.splits.items()
        return {name: StoredArray(self.store, own.labels) for name, own in splits if own.labels}


@dataclass(frozen=True)
class Changes:
    old: Version
    new: Version
    samples: dict[str, _Mask]
    """For each of `KINDS`, which they are: of the old version's if removed, and else of the new one's."""

    def counts(self) -> dict[str, int]:
        return {kind: int(self.samples[kind].sum()) for kind in KINDS}

    def paths(self, kind: str) -> list[str]:
        metas = (self.old if kind == "removed" else self.new).members(self.samples[kind], META)
        return sorted(json.loads(meta)["path"] for meta in metas)

    def class_ids(self) -> ClassIds:
        found: ClassIds = {}
        schemas = self.old.manifest.schema, self.new.manifest.schema
        for field in dict.fromkeys(own.name for schema in schemas for own in schema):
            old, new = ({name: at for at, name in enumerate(_classes(own, field))} for own in schemas)
            ids = {name: [old.get(name), new.get(name)] for name in old | new}
            if differing := {name: pair for name, pair in ids.items() if pair[0] != pair[1]}:
                found[field] = differing
        return found


def compare(old: Version, new: Version) -> Changes:
    """A sample is known by its path, and may be relabelled, moved and changed at once.

    relabelled  a label, a further target or the class of an object has another name or number
    moved       it is in another split or fold
    changed     anything else differs: its pixels, mask, text, objects or kept columns
    """
    splits = list(old.manifest.splits | new.manifest.splits)
    schemas = old.manifest.schema, new.manifest.schema
    # An export with a file for each sample has only the checksums of its objects in the index.
    reads_objects = all(_OBJECTS in own.manifest.schema and not own.manifest.is_tree for own in (old, new))
    read = [META, _OBJECTS] if reads_objects else [META]
    ids_differ = reads_objects and any(map(str.__ne__, *(_classes(own, _OBJECTS) for own in schemas)))

    before = {name: np.empty(len(old), _DIGEST[name]) for name in _DIGEST.names or ()}
    for piece in old.pieces():
        digests = _digests(old, piece, splits, read)
        for name, column in before.items():
            column[piece.rows] = digests[name]
    order = np.argsort(keys := before["key"])
    found = {kind: np.zeros(len(new), bool) for kind in KINDS} | {"removed": np.ones(len(old), bool)}
    doubtful, partners = np.zeros(len(new), bool), []
    for piece in new.pieces():
        now = _digests(new, piece, splits, read)
        rows = order[keys.searchsorted(now["key"], sorter=order).clip(max=len(keys) - 1)]
        then = {name: column[rows] for name, column in before.items()}
        stays = then["key"] == now["key"]
        differs = {name: stays & (then[name] != now[name]) for name in then}
        has_folds = (then["fold"] != NO_FOLD) & (now["fold"] != NO_FOLD)
        found["added"][piece.rows] = ~stays
        found["removed"][rows[stays]] = False
        found["relabelled"][piece.rows] = differs["labels"]
        found["moved"][piece.rows] = differs["split"] | (differs["fold"] & has_folds)
        found["changed"][piece.rows] = differs["files"]
        doubtful[piece.rows] = stays if ids_differ else differs["json"]
        partners.append(rows[doubtful[piece.rows]])
    del before, keys, order

    rows, were_doubtful = np.concatenate(partners), np.zeros(len(old), bool)
    were_doubtful[rows] = True
    said = _meanings(old, were_doubtful, read)[np.flatnonzero(were_doubtful).searchsorted(rows)]
    columns, shapes, classes = (said != _meanings(new, doubtful, read)).T
    found["changed"][doubtful] |= columns | shapes
    found["relabelled"][doubtful] |= classes & ~shapes
    return Changes(old, new, found)


def in_words(counts: Mapping[str, int], class_ids: ClassIds) -> Iterator[str]:
    yield ", ".join(f"{counts[kind]:,} {kind}" for kind in KINDS)
    for field, classes in class_ids.items():
        phrases = {
            "other ids": [f"{name} {ids[0]} to {ids[1]}" for name, ids in classes.items() if None not in ids],
            "new": [f"{name} {new}" for name, (old, new) in classes.items() if old is None],
            "gone": [f"{name} {old}" for name, (old, new) in classes.items() if new is None],
        }
        said = "; ".join(f"{what} ({some(which, 5)})" for what, which in phrases.items() if which)
        yield f"classes of {field}: {said}"


def _classes(schema: Schema, field: str) -> Sequence[str]:
    return schema[field].classes if field in schema else ()


def _digests(version: Version, piece: _Piece, splits: Sequence[str], read: Sequence[str]) -> Records:
    records, schema = piece.records, version.manifest.schema
    digests = np.zeros(len(records), _DIGEST)
    digests["key"], digests["fold"], digests["split"] = (
        records["key"],
        records["fold"],
        splits.index(piece.split),
    )
    for field in schema:
        if not field.extension:
            digests["labels"] += _labels(version, piece, field)
    for member in schema.members:
        own = _mixed(member, records[f"{member}_checksum"]) * (records[f"{member}_length"] > 0)
        digests["json" if member in read else "files"] += own
    return digests


def _labels(version: Version, piece: _Piece, field: Field) -> _Hashes:
    """A hash of each sample's names or number, and 0 if it has none. One class equals a list of it."""
    if field.is_number:
        numbers = piece.records[in_index(field.name)] + 0.0  # which also makes -0 into 0
        return np.where(np.isnan(numbers), 0, _mixed(field.name, numbers.view(np.uint64)))
    names = _name_hashes(field)
    if not field.is_list:
        return np.asarray(names[piece.records[in_index(field.name)]])
    counts = piece.records[f"{field.name}_count"]
    sums = np.append(np.uint64(0), names[version.label_ids(piece, field)].cumsum())
    ends = counts.clip(0).cumsum()
    hashes: _Hashes = sums[ends] - sums[ends - counts.clip(0)] + (counts == 0)
    return hashes


@lru_cache(8)
def _name_hashes(field: Field) -> _Hashes:
    """By id, with 0 for the id -1."""
    return np.array([*(_hash([field.name, name]) for name in field.classes), 0], np.uint64)


def _mixed(name: str, values: _Hashes) -> _Hashes:
    """Values that can be summed over fields without one making up for another."""
    mixed = values ^ np.uint64(_hash(name))
    for _ in range(2):
        mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return mixed


def _hash(value: object) -> int:
    return xxh3_64_intdigest(json.dumps(value).encode())


def _meanings(version: Version, chosen: _Mask, read: Sequence[str]) -> _Hashes:
    """For each chosen sample, a hash of its kept columns, of its objects' shapes and of their classes."""
    schema = version.manifest.schema
    # A group is named after one of its samples, so its name can change when another joins.
    compared = {"group", "fold", *(field.name for field in schema if not field.extension)}

    def columns(meta: bytes) -> int:
        return _hash(sorted(item for item in json.loads(meta).items() if item[0] not in compared))

    def shapes_and_classes(members: Iterable[bytes], classes: Sequence[str]) -> Iterator[Any]:
        for own in map(Objects.decoded, members):
            yield _hash(own._replace(labels=[])), _hash([classes[label] for label in own.labels])

    found = np.zeros((chosen.sum(), 3), np.uint64)
    found[:, 0] = np.fromiter(map(columns, version.members(chosen, META)), np.uint64)
    if _OBJECTS in read:
        pairs = shapes_and_classes(version.members(chosen, _OBJECTS), schema[_OBJECTS].classes)
        found[:, 1:] = np.fromiter(pairs, np.dtype((np.uint64, 2)))
    return found
