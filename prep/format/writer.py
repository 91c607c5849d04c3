"""Write shards, then the index and the manifest that make them a dataset."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64, xxh3_64_intdigest

from prep.format.batches import Batch, Batched, in_batches
from prep.format.files import file_checksum
from prep.format.folder import TOP_FOLDERS, write_folder
from prep.format.index import UNLABELLED, Records, record_type, save_array
from prep.format.manifest import INDEX_FOLDER, Manifest, Shard, Split, StoredFile, write_manifest
from prep.format.samples import Layout, Offsets, Sample
from prep.format.storage import Location, Store, open_store
from prep.format.tar import write_wds

_SHARD_NAMES = {
    "wds": "{}.tar",
    "lmdb": "{}.lmdb",
    "tfrecord": "{}.tfrecord",
    "folder": INDEX_FOLDER + "/{}.jsonl",
}
_TIMM_INFO = "_info.json"
_OPEN_CLIP_SIZES = "sizes.json"


@dataclass(frozen=True)
class WrittenShard:
    """A stored shard, with its share of the index."""

    shard: Shard
    records: Records
    label_ids: NDArray[np.int32]


def shard_name(layout: Layout, split: str, number: int) -> str:
    return _SHARD_NAMES[layout.container].format(f"{split}-{number:06}")


def top_names(layout: Layout, shard_counts: Mapping[str, int]) -> list[str]:
    """The names that a dataset of so many shards a split takes, less the manifest and sample files."""
    names = {"wds": [_TIMM_INFO, _OPEN_CLIP_SIZES], "folder": list(TOP_FOLDERS)}.get(layout.container, [])
    for split, count in shard_counts.items():
        names += [shard_name(layout, split, number) for number in range(count)]
        names += [_index_name(split), *([_labels_name(split)] if layout.multi_label else [])]
    return names


def write_shard(
    root: Location, layout: Layout, split: str, number: int, samples: Iterable[Sample]
) -> WrittenShard:
    """Write at least one sample as shard `number` of a split. Samples are drawn a few megabytes at a time."""
    store, name = open_store(root), shard_name(layout, split, number)
    described: list[Records] = []
    label_ids: list[int] = []

    def noted() -> Iterator[Batch]:
        for batch in in_batches(layout, samples):
            described.append(_records(layout, batch))
            if layout.multi_label:
                label_ids.extend(label for labels in batch.labels for label in labels or ())
            yield batch

    with store.writing(name, "content") as path:
        offsets, checksum = _write_container(path, store, layout, split, Batched(noted()))
        shard = Shard(name, path.stat().st_size, checksum, len(offsets))
    records = np.concatenate(described)
    records["shard"] = number
    if layout.multi_label:
        counts = records["label_count"].clip(0)
        records["label_start"] = counts.cumsum() - counts
    for member in layout.members:
        records[f"{member}_offset"] *= np.array([found.get(member, 0) for found in offsets], np.uint64)
    return WrittenShard(shard, records, np.array(label_ids, "<i4"))


def publish(
    root: Location,
    dataset_id: str,
    layout: Layout,
    written: Mapping[str, Sequence[WrittenShard]],
    settings: dict[str, Any],
) -> Manifest:
    """Write the index of each split's shards and, last, the manifest."""
    store = open_store(root)
    if any(written.values()):
        store.sync_names()  # of the shards, once for all
    splits = {name: _write_index(store, layout, name, shards) for name, shards in written.items()}
    manifest = Manifest(
        id=dataset_id,
        container=layout.container,
        members=layout.members,
        classes=layout.classes,
        multi_label=layout.multi_label,
        folds=layout.folds,
        splits=splits,
        extras=_write_extras(store, splits) if layout.container == "wds" else (),
        settings=settings,
    )
    write_manifest(store, manifest)
    return manifest


def _records(layout: Layout, batch: Batch) -> Records:
    """What the index says of a batch wherever it is put. An offset is 1 if the sample has that member."""
    records = np.zeros(len(batch), record_type(layout.members, layout.multi_label))
    records["key"], records["fold"] = batch.keys, batch.folds
    records["width"], records["height"] = batch.widths, batch.heights
    if layout.multi_label:
        records["label_count"] = [UNLABELLED if labels is None else len(labels) for labels in batch.labels]
    else:
        records["label"] = batch.class_ids()
    for member in layout.members:
        column = batch.members[member]
        records[f"{member}_offset"] = [data is not None for data in column]
        records[f"{member}_length"] = [0 if data is None else len(data) for data in column]
        records[f"{member}_checksum"] = batch.checksums.get(member) or [
            0 if data is None else xxh3_64_intdigest(data) for data in column
        ]
    return records


def _write_container(
    path: Path, store: Store, layout: Layout, split: str, samples: Iterable[Sample]
) -> tuple[list[Offsets], str]:
    """Returns the file's checksum too."""
    # Imported here, so that readers and the other writers never load these containers' libraries.
    match layout.container:
        case "lmdb":
            from prep.format.lmdb import write_lmdb

            offsets = write_lmdb(path, layout, samples)
        case "tfrecord":
            from prep.format.tfrecord import write_tfrecord

            offsets = write_tfrecord(path, layout, samples)
        case "folder":
            offsets = write_folder(path, store, layout, split, samples)
        case _:
            state = xxh3_64()
            return write_wds(path, layout, samples, state.update), state.hexdigest()
    return offsets, file_checksum(path)


def _index_name(split: str) -> str:
    return f"{INDEX_FOLDER}/{split}.npy"


def _labels_name(split: str) -> str:
    return f"{INDEX_FOLDER}/{split}.labels.npy"


def _write_index(store: Store, layout: Layout, split: str, shards: Sequence[WrittenShard]) -> Split:
    records = np.concatenate([shard.records for shard in shards])
    labels = None
    if layout.multi_label:
        sizes = np.array([len(shard.label_ids) for shard in shards], np.uint64)
        records["label_start"] += (sizes.cumsum() - sizes)[records["shard"]]
        labels = save_array(store, _labels_name(split), np.concatenate([shard.label_ids for shard in shards]))
    index = save_array(store, _index_name(split), records)
    return Split(len(records), tuple(shard.shard for shard in shards), index, labels)


def _write_extras(store: Store, splits: Mapping[str, Split]) -> tuple[StoredFile, ...]:
    info = {
        name: {
            "name": name,
            "num_samples": split.samples,
            "filenames": [shard.name for shard in split.shards],
            "shard_lengths": [shard.samples for shard in split.shards],
        }
        for name, split in splits.items()
    }
    sizes = {shard.name: shard.samples for split in splits.values() for shard in split.shards}
    extras = {_TIMM_INFO: {"splits": info}, _OPEN_CLIP_SIZES: sizes}
    for name, content in extras.items():
        store.write_json(name, content)
    return tuple(StoredFile(name, store.size(name), store.checksum(name)) for name in extras)
