"""Write shards, then the index and the manifest that make them a dataset."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from prep.format.batches import Batch
from prep.format.files import file_checksum
from prep.format.flags import flags_name
from prep.format.index import UNLABELLED, Records, record_type, writing_array
from prep.format.manifest import INDEX_FOLDER, Manifest, Shard, Split, StoredFile, write_manifest
from prep.format.schema import Schema, in_index
from prep.format.storage import Location, Store, open_store
from prep.format.writing import Format, Target


@dataclass(frozen=True)
class WrittenShard:
    """A stored shard, with its share of the index."""

    shard: Shard
    records: Records
    label_ids: NDArray[np.int32]
    is_shared: bool = False
    """Whether it is a file of the dataset that is being replaced, which stays where it is."""


@dataclass(frozen=True)
class Writer:
    """What all shards of a dataset have in common."""

    format: Format
    schema: Schema
    folds: int = 0
    shard_counts: Mapping[str, int] = field(default_factory=dict)
    """By split."""
    form: str | None = None
    """As `Tree.form`."""
    has_flags: bool = False

    def shard_name(self, split: str, number: int) -> str:
        return self.format.shard_name(split, number, self.shard_counts.get(split, 1))

    def top_names(self) -> list[str]:
        """The names that the dataset takes, less the manifest and sample files."""
        splits = self.shard_counts
        names = [*self.format.extra_names(splits), *self.format.folders(self.schema, splits)]
        for split, count in splits.items():
            names += [self.shard_name(split, number) for number in range(count)]
            names += [_index_name(split), *([_labels_name(split)] if self.schema.label.is_list else [])]
            names += [flags_name(split)] * self.has_flags
        return names

    def write_shard(self, root: Location, split: str, number: int, batches: Iterable[Batch]) -> WrittenShard:
        """Write at least one sample as shard `number` of a split."""
        store, name = open_store(root), self.shard_name(split, number)
        described = []

        def noted() -> Iterator[Batch]:
            for batch in batches:
                described.append(self.describe(batch))
                yield batch

        with store.writing(name, "content") as path:
            offsets, checksum = self.format.write(Target(path, store, self.schema, split, self.form), noted())
            shard = Shard(name, path.stat().st_size, checksum or file_checksum(path), len(offsets))
        records, label_ids = map(np.concatenate, zip(*described, strict=True))
        records["shard"] = number
        for member in self.schema.members:
            records[f"{member}_offset"] *= np.array([found.get(member, 0) for found in offsets], np.uint64)
        return WrittenShard(shard, records, label_ids)

    def publish(
        self,
        root: Location,
        dataset_id: str,
        written: Mapping[str, Iterable[WrittenShard]],
        settings: dict[str, Any],
        flags: Callable[[str], Iterable[NDArray[np.uint8]]] | None = None,
    ) -> Manifest:
        """Write the index of each split's shards and, last, the manifest. `flags` gives those of a split."""
        store = open_store(root)
        if any(written.values()):
            store.sync_names()  # of the shards, once for all
        splits = {name: self._write_index(store, name, shards) for name, shards in written.items()}
        extras: list[StoredFile] = []
        for split in splits:
            if flags and self.has_flags:
                with writing_array(store, flags_name(split), np.dtype(np.uint8), extras) as array:
                    for piece in flags(split):
                        array.add(piece)
        contents = self.format.extras(store, self.schema, splits)
        for name, pieces in zip(self.format.extra_names(splits), contents, strict=True):
            with store.writing(name) as path:
                with path.open("wb") as file:
                    file.writelines(pieces)
                extras.append(StoredFile(name, path.stat().st_size, file_checksum(path)))
        manifest = Manifest(
            dataset_id, self.format.name, self.schema, self.folds, splits, tuple(extras), settings
        )
        write_manifest(store, manifest)
        return manifest

    def describe(self, batch: Batch) -> tuple[Records, NDArray[np.int32]]:
        """A batch's records and label ids wherever it is put. An offset is 1 if a sample has that member."""
        records, label_ids = np.zeros(len(batch), record_type(self.schema)), []
        records["key"], records["fold"] = batch.keys, batch.folds
        records["width"], records["height"] = batch.widths, batch.heights
        for name, column in batch.ids.items():
            if self.schema[name].is_list:
                records[f"{name}_count"] = [UNLABELLED if ids is None else len(ids) for ids in column]
                label_ids = list(chain.from_iterable(filter(None, column)))
            else:
                records[in_index(name)] = batch.single_ids(name)
        for name, numbers in batch.numbers.items():
            records[in_index(name)] = np.array(numbers, np.float64)  # None becomes NaN
        for member in self.schema.members:
            contents = batch.members.get(member, ())
            lengths = batch.lengths.get(member) or [None if data is None else len(data) for data in contents]
            records[f"{member}_offset"] = [length is not None for length in lengths]
            records[f"{member}_length"] = [length or 0 for length in lengths]
            records[f"{member}_checksum"] = batch.checksums.get(member) or [
                0 if data is None else xxh3_64_intdigest(data) for data in contents
            ]
        return records, np.array(label_ids, "<i4")

    def _write_index(self, store: Store, split: str, written: Iterable[WrittenShard]) -> Split:
        label, shards = self.schema.label, []
        files: list[StoredFile] = []
        with ExitStack() as stack:
            index = stack.enter_context(
                writing_array(store, _index_name(split), record_type(self.schema), files)
            )
            if label.is_list:
                labels = stack.enter_context(
                    writing_array(store, _labels_name(split), np.dtype("<i4"), files)
                )
            for one in written:
                if label.is_list:
                    counts = one.records[f"{label.name}_count"].clip(0)
                    one.records[f"{label.name}_start"] = labels.count + counts.cumsum(dtype=np.int64) - counts
                    labels.add(one.label_ids)
                index.add(one.records)
                shards.append(one.shard)
        return Split(index.count, tuple(shards), files[-1], files[0] if label.is_list else None)


def _index_name(split: str) -> str:
    return f"{INDEX_FOLDER}/{split}.npy"


def _labels_name(split: str) -> str:
    return f"{INDEX_FOLDER}/{split}.labels.npy"
