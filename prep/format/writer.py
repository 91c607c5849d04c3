"""Write shards, then the index and the manifest that make them a dataset."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from prep.format.batches import Batch
from prep.format.files import file_checksum
from prep.format.index import UNLABELLED, Records, record_type, save_array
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

    def shard_name(self, split: str, number: int) -> str:
        return self.format.shard_name(split, number, self.shard_counts.get(split, 1))

    def top_names(self) -> list[str]:
        """The names that the dataset takes, less the manifest and sample files."""
        splits = self.shard_counts
        names = [*self.format.extra_names(splits), *self.format.folders(self.schema, splits)]
        for split, count in splits.items():
            names += [self.shard_name(split, number) for number in range(count)]
            names += [_index_name(split), *([_labels_name(split)] if self.schema.label.is_list else [])]
        return names

    def write_shard(self, root: Location, split: str, number: int, batches: Iterable[Batch]) -> WrittenShard:
        """Write at least one sample as shard `number` of a split."""
        store, name, label = open_store(root), self.shard_name(split, number), self.schema.label
        described: list[Records] = []
        label_ids: list[int] = []

        def noted() -> Iterator[Batch]:
            for batch in batches:
                described.append(self._records(batch))
                if label.is_list:
                    label_ids.extend(chain.from_iterable(filter(None, batch.ids[label.name])))
                yield batch

        with store.writing(name, "content") as path:
            offsets, checksum = self.format.write(Target(path, store, self.schema, split, self.form), noted())
            shard = Shard(name, path.stat().st_size, checksum or file_checksum(path), len(offsets))
        records = np.concatenate(described)
        records["shard"] = number
        for member in self.schema.members:
            records[f"{member}_offset"] *= np.array([found.get(member, 0) for found in offsets], np.uint64)
        return WrittenShard(shard, records, np.array(label_ids, "<i4"))

    def publish(
        self,
        root: Location,
        dataset_id: str,
        written: Mapping[str, Sequence[WrittenShard]],
        settings: dict[str, Any],
    ) -> Manifest:
        """Write the index of each split's shards and, last, the manifest."""
        store = open_store(root)
        if any(written.values()):
            store.sync_names()  # of the shards, once for all
        splits = {name: self._write_index(store, name, shards) for name, shards in written.items()}
        extras = []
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

    def _records(self, batch: Batch) -> Records:
        """What the index says of a batch wherever it is put. An offset is 1 if the sample has that member."""
        records = np.zeros(len(batch), record_type(self.schema))
        records["key"], records["fold"] = batch.keys, batch.folds
        records["width"], records["height"] = batch.widths, batch.heights
        for name, column in batch.ids.items():
            if self.schema[name].is_list:
                records[f"{name}_count"] = [UNLABELLED if ids is None else len(ids) for ids in column]
            else:
                records[in_index(name)] = batch.single_ids(name)
        for name, numbers in batch.numbers.items():
            records[in_index(name)] = np.array(numbers, np.float64)  # None becomes NaN
        for member, contents in batch.members.items():
            records[f"{member}_offset"] = [data is not None for data in contents]
            records[f"{member}_length"] = [0 if data is None else len(data) for data in contents]
            records[f"{member}_checksum"] = batch.checksums.get(member) or [
                0 if data is None else xxh3_64_intdigest(data) for data in contents
            ]
        return records

    def _write_index(self, store: Store, split: str, shards: Sequence[WrittenShard]) -> Split:
        records, labels = np.concatenate([shard.records for shard in shards]), None
        if (label := self.schema.label).is_list:
            counts = records[f"{label.name}_count"].clip(0)
            records[f"{label.name}_start"] = counts.cumsum(dtype=np.int64) - counts
            labels = save_array(store, _labels_name(split), np.concatenate([one.label_ids for one in shards]))
        index = save_array(store, _index_name(split), records)
        return Split(len(records), tuple(shard.shard for shard in shards), index, labels)


def _index_name(split: str) -> str:
    return f"{INDEX_FOLDER}/{split}.npy"


def _labels_name(split: str) -> str:
    return f"{INDEX_FOLDER}/{split}.labels.npy"
