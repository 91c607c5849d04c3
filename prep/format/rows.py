"""What a finished dataset says of its samples, in any format and without reading an image."""

import io
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from prep.format.checks import check_content, damaged
from prep.format.index import Records
from prep.format.manifest import Manifest, Shard, Split, StoredFile
from prep.format.schema import META
from prep.format.storage import Store

_TEXT = "text"
_LONGEST_HEADER = 10 + 0xFFFF


def read_rows(store: Store, manifest: Manifest) -> Iterator[list[dict[str, Any]]]:
    """The rows of each shard in turn, for what `open_dataset` gives. All have the same keys.

    Those are `key`, `split`, `width`, `height`, any `text`, and the keys of `KEY.json`: `path`, the fields
    by name, `group`, any `fold` and the kept columns. A column with one of the first names gets `source_`
    before it. An export with a file for each sample has no `text` here.
    """
    has_text = _TEXT in manifest.schema.members and not manifest.is_tree
    for name, split in manifest.splits.items():
        for shard, records in shard_records(store, split):
            own = {
                "key": records["key"].astype(str).tolist(),
                "split": [name] * len(records),
                "width": records["width"].tolist(),
                "height": records["height"].tolist(),
            }
            if has_text:
                own[_TEXT] = [text.decode() for text in read_members(store, shard, records, _TEXT)]
            metas = list(map(json.loads, read_members(store, shard, records, META)))
            for key in metas[0]:
                free = key
                while free in own or (free != key and free in metas[0]):
                    free = f"source_{free}"
                own[free] = [meta[key] for meta in metas]
            yield [dict(zip(own, values, strict=True)) for values in zip(*own.values(), strict=True)]


def read_members(store: Store, shard: Shard, records: Records, member: str) -> list[bytes]:
    """One checked member of these samples of a shard. It is empty for a sample that has none."""
    offsets, lengths, checksums = (
        records[f"{member}_{column}"].tolist() for column in ("offset", "length", "checksum")
    )
    try:
        found = store.read_ranges(shard.name, offsets, lengths)
    except FileNotFoundError:
        raise damaged(store, shard, "is missing") from None
    for data, length, checksum in zip(found, lengths, checksums, strict=True):
        if length and xxh3_64_intdigest(data) != checksum:
            raise damaged(store, shard, "does not match the checksums in its index")
    return found


class StoredArray:
    """An index file that is read in slices, so that it need not fit in memory. Opening checks it."""

    def __init__(self, store: Store, file: StoredFile) -> None:
        check_content(store, file)
        self._store, self._name = store, file.name
        header = io.BytesIO(store.read_range(file.name, 0, min(file.size, _LONGEST_HEADER)))
        np.lib.format.read_magic(header)
        (self._count,), _, self.dtype = np.lib.format.read_array_header_1_0(header, _LONGEST_HEADER)
        self._start = header.tell()

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        start, stop, _ = rows.indices(self._count)
        size = self.dtype.itemsize
        content = self._store.read_range(self._name, self._start + start * size, (stop - start) * size)
        return np.frombuffer(content, self.dtype)


def shard_records(store: Store, split: Split) -> Iterator[tuple[Shard, Records]]:
    """A split's index, a shard at a time."""
    index, start = StoredArray(store, split.index), 0
    for shard in split.shards:
        yield shard, index[start : (start := start + shard.samples)]
