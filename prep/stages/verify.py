"""`prep verify`: is a dataset whole, and does every group keep to one split?"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from prep.executors import BYTES_WORTH_WORKERS, map_parts
from prep.format import Manifest, ShardError, read_manifest
from prep.format.checks import check_whole
from prep.format.folder import listed_files, sample_files
from prep.format.manifest import StoredFile
from prep.format.reader import load_array
from prep.format.storage import LocalStore, Store, open_store
from prep.options.base import takes
from prep.options.inspect import VerifyOptions
from prep.progress import progress
from prep.wording import byte_size, counted

_SHARD_NAME = re.compile(r".+-\d{6}\.(?:tar|lmdb|tfrecord)")


@dataclass(frozen=True)
class VerifySummary:
    out: str
    samples: int
    files: int
    bytes: int
    problems: list[str]

    def lines(self) -> Iterator[str]:
        if self.problems:
            yield f"verify: {counted(len(self.problems), 'problem')} in {self.out}"
            yield from (f"  {problem}" for problem in self.problems)
        else:
            yield (
                f"verify: {self.out} is sound: {counted(self.samples, 'sample')} in "
                f"{counted(self.files, 'file')} ({byte_size(self.bytes)}) match the manifest, "
                "and no group spans splits"
            )


@dataclass(frozen=True)
class _Check:
    store: Store
    container: str
    file: StoredFile
    metas: list[tuple[int, int]]
    """Of a shard: the offset and length of each sample's JSON."""


@takes(VerifyOptions)
def verify(options: VerifyOptions) -> VerifySummary:
    """Check the dataset `out`, as `prep verify` does. What is wrong is listed in the result's `problems`."""
    store = open_store(options.out)
    manifest = read_manifest(store)
    files = manifest.files()
    total = sum(file.size for file in files)
    quick = total < BYTES_WORTH_WORKERS and isinstance(store, LocalStore)
    problems: list[str] = []
    groups: dict[str, NDArray[np.uint64]] = {}
    with progress("verify", len(files), "files") as advance:
        for _, (name, found) in map_parts(_check, _checks(store, manifest), 1 if quick else options.workers):
            if isinstance(found, str):
                problems.append(found)
            else:
                groups[name] = found
            advance(1)

    present = [name for name in store.children() if _SHARD_NAME.fullmatch(name)]
    if not problems:
        problems += _leaks(store, manifest, groups)
        if manifest.container == "folder":
            lists = [shard for split in manifest.splits.values() for shard in split.shards]
            files += [file for shard in lists for file in listed_files(store.read(shard.name))]
            present += sample_files(store)
    problems += [
        f"{store.path(name)} is not in the manifest, but other readers would take it for data; remove it."
        for name in set(present) - {file.name for file in files}
    ]
    samples = sum(split.samples for split in manifest.splits.values())
    return VerifySummary(
        str(options.out), samples, len(files), sum(file.size for file in files), sorted(problems)
    )


def _checks(store: Store, manifest: Manifest) -> Iterator[_Check]:
    check = partial(_Check, store, manifest.container)
    for split in manifest.splits.values():
        try:
            metas = load_array(store, split.index)[["meta_offset", "meta_length"]]
        except ShardError:  # reported by the index's own check
            metas = np.empty(0, "V")
        start = 0
        for shard in split.shards:
            yield check(shard, metas[start : start + shard.samples].tolist())
            start += shard.samples
        yield from (check(file, []) for file in (split.index, split.labels) if file)
    yield from (check(file, []) for file in manifest.extras)


def _check(check: _Check) -> tuple[str, NDArray[np.uint64] | str]:
    """The file's name, and either what is wrong with it or a hash of each sample's group."""
    name = check.file.name
    try:
        check_whole(check.store, check.container, check.file)
    except ShardError as error:
        return name, str(error)
    groups = []
    with check.store.open(name) as file:
        for offset, length in sorted(check.metas):
            file.seek(offset)
            groups.append(xxh3_64_intdigest(json.loads(file.read(length))["group"].encode()))
    in_index_order = np.empty(len(groups), np.uint64)
    in_index_order[np.argsort([offset for offset, _ in check.metas])] = groups
    return name, in_index_order


def _leaks(store: Store, manifest: Manifest, by_shard: dict[str, NDArray[np.uint64]]) -> Iterator[str]:
    def path(name: str, sample: int) -> str:
        split = manifest.splits[name]
        shard, offset, length = load_array(store, split.index)[["shard", "meta_offset", "meta_length"]].item(
            sample
        )
        return str(json.loads(store.read_range(split.shards[shard].name, offset, length))["path"])

    groups = {
        name: np.concatenate([by_shard[shard.name] for shard in split.shards])
        for name, split in manifest.splits.items()
    }
    for one, other in combinations(groups, 2):
        shared, in_one, in_other = np.intersect1d(groups[one], groups[other], return_indices=True)
        if len(shared):
            yield (
                f"{one} and {other} share {counted(len(shared), 'group')}, such as that of "
                f"{path(one, in_one[0])} and {path(other, in_other[0])}; `prep split --on-leak withhold` or "
                "`--resplit` mends that."
            )
