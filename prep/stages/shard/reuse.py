"""The shards that an update need not write, as the dataset that it replaces has the very same.

The old index tells: it has every sample's key, labels, and the checksum of each member.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from prep.format import Manifest, ShardError
from prep.format.checks import check_content
from prep.format.index import Records
from prep.format.manifest import NEXT_FOLDER, Shard
from prep.format.rows import StoredArray
from prep.format.storage import Store
from prep.format.writer import Writer, WrittenShard


@dataclass(frozen=True)
class EarlierShard:
    store: Store
    shard: Shard
    index: StoredArray
    start: int

    def reused(
        self, name: str, described: Iterable[tuple[Records, NDArray[np.int32]]]
    ) -> WrittenShard | None:
        """As the shard `name` of the update, if its samples are those, just as many, of `Writer.describe`."""
        before, pieces, done = self.index[self.start : self.start + self.shard.samples], [], 0
        for records, label_ids in described:
            if not _place(records, before[done : (done := done + len(records))]):
                return None
            pieces.append((records, label_ids))
        try:
            check_content(self.store, self.shard)  # so that an update mends damage
        except ShardError:
            return None
        if is_renamed := name != self.shard.name:  # Parquet's names hold the count of shards
            self.store.copy({self.shard.name: f"{NEXT_FOLDER}/{name}"})
        records, label_ids = map(np.concatenate, zip(*pieces, strict=True))
        return WrittenShard(replace(self.shard, name=name), records, label_ids, is_shared=not is_renamed)


def earlier_shards(store: Store, old: Manifest, writer: Writer) -> dict[tuple[str, int], EarlierShard]:
    """By split and number, those that `writer` would write alike if it were given the same samples."""
    shapes = [(own.members, own.has_cls) for own in (old.schema, writer.schema)]
    is_alike = shapes[0] == shapes[1] if writer.format.holds_only_files else old.schema == writer.schema
    if old.container != writer.format.name or old.is_tree or not is_alike:
        return {}
    found = {}
    for name, split in old.splits.items():
        with suppress(ShardError):  # the shards of a damaged index are written again
            index, start = StoredArray(store, split.index), 0
            for number, shard in enumerate(split.shards):
                found[name, number] = EarlierShard(store, shard, index, start)
                start += shard.samples
    return found


def _place(records: Records, before: Records) -> bool:
    """Give records the places that they had before. False if they are of other samples or values."""
    columns = set(records.dtype.names or ()) & set(before.dtype.names or ())
    for column in sorted(columns):
        now, then = records[column], before[column]
        if column.endswith("_offset") and f"{column.removesuffix('_offset')}_checksum" in columns:
            if not np.array_equal(now > 0, then > 0):
                return False
            now[:] = then
        elif column == "shard":
            now[:] = then
        elif column != "label_start" and now.tobytes() != then.tobytes():
            return False
    return True
