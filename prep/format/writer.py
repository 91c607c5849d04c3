"""Write shards, then the index and the manifest that make them a dataset."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from prep.format.files import replacing, write_json
from prep.format.index import NO_FOLD, UNLABELLED, Records, describe, record_type, save_array
from prep.format.manifest import INDEX_FOLDER, Manifest, Shard, Split, StoredFile, write_manifest
from prep.format.tar import write_tar

_SUFFIXES = {"wds": "tar", "lmdb": "lmdb"}
_TIMM_INFO = "_info.json"
_OPEN_CLIP_SIZES = "sizes.json"


@dataclass(frozen=True)
class Layout:
    """What all shards of a dataset have in common; `Manifest` explains the fields."""

    container: str
    members: dict[str, str]
    classes: tuple[str, ...]
    multi_label: bool = False
    folds: int = 0

    def shard_name(self, split: str, number: int) -> str:
        return f"{split}-{number:06}.{_SUFFIXES[self.container]}"

    def file_names(self, shard_counts: Mapping[str, int]) -> list[str]:
        """Every file but the manifest of a dataset with so many shards in each split."""
        names = [_TIMM_INFO, _OPEN_CLIP_SIZES] if self.container == "wds" else []
        for split, count in shard_counts.items():
            names += [self.shard_name(split, number) for number in range(count)]
            names += [_index_name(split), *([_labels_name(split)] if self.multi_label else [])]
        return names


@dataclass(frozen=True)
class Sample:
    key: str
    members: Mapping[str, bytes]
    """By the names in `Layout.members`."""
    labels: Sequence[int] | None
    """Class ids: exactly one unless the dataset is multi-label; None when unlabelled."""
    width: int
    height: int
    fold: int = NO_FOLD


@dataclass(frozen=True)
class WrittenShard:
    """A shard on disk, with its share of the index."""

    shard: Shard
    records: Records
    label_ids: NDArray[np.int32]


def write_shard(
    root: Path, layout: Layout, split: str, number: int, samples: Iterable[Sample]
) -> WrittenShard:
    """Write at least one sample as shard `number` of a split. Samples are drawn as they are written."""
    rows: list[list[Any]] = []
    label_ids: list[int] = []
    awaiting_offset: list[tuple[list[Any], int] | None] = []

    def members() -> Iterator[tuple[bytes, bytes]]:
        for sample in samples:
            row: list[Any] = [sample.key, number, sample.width, sample.height, sample.fold]
            if layout.multi_label:
                row += [len(label_ids), UNLABELLED if sample.labels is None else len(sample.labels)]
                label_ids.extend(sample.labels or ())
            else:
                row.append(sample.labels[0] if sample.labels else UNLABELLED)
            label = row[-1]
            for member, extension in layout.members.items():
                if (data := sample.members.get(member)) is None:
                    row += [0, 0, 0]
                    continue
                awaiting_offset.append((row, len(row)))
                row += [0, len(data), xxh3_64_intdigest(data)]
                yield f"{sample.key}.{extension}".encode(), data
            if not layout.multi_label:  # readers take `.cls` for a single integer
                awaiting_offset.append(None)
                yield f"{sample.key}.cls".encode(), b"%d" % label
            rows.append(row)

    name = layout.shard_name(split, number)
    with replacing(root / name) as temporary:
        if layout.container == "lmdb":
            from prep.format.lmdb import write_lmdb  # readers and tar writers never load the library

            offsets = write_lmdb(temporary, members())
        else:
            offsets = write_tar(temporary, members())
    for place, offset in zip(awaiting_offset, offsets, strict=True):
        if place:
            place[0][place[1]] = offset
    stored = describe(root, name)
    return WrittenShard(
        Shard(name, stored.size, stored.checksum, len(rows)),
        np.array([tuple(row) for row in rows], record_type(layout.members, layout.multi_label)),
        np.array(label_ids, "<i4"),
    )


def publish(
    root: Path,
    dataset_id: str,
    layout: Layout,
    written: Mapping[str, Sequence[WrittenShard]],
    settings: dict[str, Any],
) -> Manifest:
    """Write the index of each split's shards and, last, the manifest."""
    (root / INDEX_FOLDER).mkdir(exist_ok=True)
    splits = {name: _write_index(root, layout, name, shards) for name, shards in written.items()}
    manifest = Manifest(
        id=dataset_id,
        container=layout.container,
        members=layout.members,
        classes=layout.classes,
        multi_label=layout.multi_label,
        folds=layout.folds,
        splits=splits,
        extras=_write_extras(root, splits) if layout.container == "wds" else (),
        settings=settings,
    )
    write_manifest(root, manifest)
    return manifest


def _index_name(split: str) -> str:
    return f"{INDEX_FOLDER}/{split}.npy"


def _labels_name(split: str) -> str:
    return f"{INDEX_FOLDER}/{split}.labels.npy"


def _write_index(root: Path, layout: Layout, split: str, shards: Sequence[WrittenShard]) -> Split:
    records = np.concatenate([shard.records for shard in shards])
    labels = None
    if layout.multi_label:
        sizes = np.array([len(shard.label_ids) for shard in shards], np.uint64)
        records["label_start"] += (sizes.cumsum() - sizes)[records["shard"]]
        labels = save_array(root, _labels_name(split), np.concatenate([shard.label_ids for shard in shards]))
    index = save_array(root, _index_name(split), records)
    return Split(len(records), tuple(shard.shard for shard in shards), index, labels)


def _write_extras(root: Path, splits: Mapping[str, Split]) -> tuple[StoredFile, ...]:
    info = {
        name: {
            "name": name,
            "num_samples": split.samples,
            "filenames": [shard.name for shard in split.shards],
            "shard_lengths": [shard.samples for shard in split.shards],
        }
        for name, split in splits.items()
    }
    write_json(root / _TIMM_INFO, {"splits": info})
    sizes = {shard.name: shard.samples for split in splits.values() for shard in split.shards}
    write_json(root / _OPEN_CLIP_SIZES, sizes)
    return describe(root, _TIMM_INFO), describe(root, _OPEN_CLIP_SIZES)
