"""The members of a dataset that `prep` wrote, found by its index in tar, LMDB or TFRecord shards alike."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from prep.format import Manifest, ShardError
from prep.format.checks import check_sizes
from prep.format.index import Records
from prep.format.manifest import MANIFEST, open_dataset
from prep.format.reader import load_array
from prep.format.storage import Store
from prep.sources.stores.store import Entry
from prep.sources.stores.tar import Tar

OWN_SHARDS = "own shards"


@dataclass(frozen=True)
class Dataset:
    store: Store
    manifest: Manifest

    @cached_property
    def files(self) -> set[str]:
        return {MANIFEST, *(file.name for file in self.manifest.files())}

    def shards(self) -> Iterator[tuple[str, list[Entry]]]:
        """The name of each shard, and its members as a tar's would be listed, with checksums for stamps."""
        for split in self.manifest.splits.values():
            check_sizes(self.store, split.shards)
            start, index = 0, load_array(self.store, split.index)
            for shard in split.shards:
                records = index[start : (start := start + shard.samples)]
                yield shard.name, list(self._members(shard.name, records))

    def with_no_class(self) -> set[str]:
        """The keys of the multi-label samples that are known to show no class, unlike unlabelled ones."""
        if not self.manifest.schema.label.is_list:
            return set()
        indexes = (load_array(self.store, split.index) for split in self.manifest.splits.values())
        keys = (index["key"][index["label_count"] == 0].tolist() for index in indexes)
        return {key.decode() for own in keys for key in own}

    def _members(self, shard: str, records: Records) -> Iterator[Entry]:
        folder, file = posixpath.splitext(shard)[0], self.store.path(shard)
        for member, extension in self.manifest.schema.members.items():
            fields = ["key", *(f"{member}_{field}" for field in ("offset", "length", "checksum"))]
            for key, offset, length, checksum in records[fields].tolist():
                if offset:
                    path = f"{folder}/{key.decode()}.{extension}"
                    yield Entry(path, Tar.name, file, offset, length, checksum >> 1, container=OWN_SHARDS)


def dataset_at(root: str) -> Dataset | None:
    """The dataset at `root`, if it has a sound manifest."""
    try:
        store, manifest = open_dataset(root)
    except ShardError:
        return None
    return Dataset(store, manifest)
