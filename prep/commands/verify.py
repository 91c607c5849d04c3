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
from prep.exports import tree_folders
from prep.format import Manifest, ShardError
from prep.format.checks import check_content, checked_ranges
from prep.format.manifest import DATA_FOLDER, StoredFile, open_dataset
from prep.format.reader import load_array
from prep.format.storage import LocalStore, Store
from prep.format.tree import is_data, listed_files, sample_files
from prep.options.base import takes
from prep.options.inspect import VerifyOptions
from prep.progress import progress
from prep.text import without_secrets
from prep.wording import byte_size, counted

_SHARD_NAME = re.compile(r".+-(?:\d{6}|\d{5}-of-\d{5})(\.\w+)")


@dataclass(frozen=True)
class VerifySummary:
    out: str
    samples: int
    files: int
    bytes: int
    problems: list[str]
    """Damage, and leaks that nobody chose."""
    kept_leaks: list[str]
    """The leaks of a dataset that was made with `--on-leak keep`."""

    def lines(self) -> Iterator[str]:
        if self.problems:
            yield f"verify: {counted(len(self.problems), 'problem')} in {self.out}"
            yield from (f"  {problem}" for problem in self.problems)
        else:
            yield (
                f"verify: {self.out} is sound: {counted(self.samples, 'sample')} in "
                f"{counted(self.files, 'file')} ({byte_size(self.bytes)}) match the manifest"
                + ("" if self.kept_leaks else ", and no group spans splits")
            )
        yield from (f"  as --on-leak keep asked, {leak}" for leak in self.kept_leaks)


@dataclass(frozen=True)
class _Check:
    store: Store
    file: StoredFile
    metas: list[tuple[int, int]]
    """Of a shard: the offset and length of each sample's JSON."""


@dataclass(frozen=True)
class _Findings:
    groups: NDArray[np.uint64]
    """A hash of each sample's group."""
    listed: list[StoredFile]
    """The files of a folder tree that this one lists."""


@takes(VerifyOptions)
def verify(options: VerifyOptions) -> VerifySummary:
    """Check the dataset `out`, as `prep verify` does. What is wrong is listed in the result's `problems`."""
    store, manifest = open_dataset(options.out)
    files = manifest.files()
    total = sum(file.size for file in files)
    quick = total < BYTES_WORTH_WORKERS and isinstance(store, LocalStore)
    problems: list[str] = []
    groups: dict[str, NDArray[np.uint64]] = {}
    listed: list[StoredFile] = []
    checks = _checks(store, manifest, problems)
    with progress("verify", len(files) - len(manifest.splits), "files") as advance:
        for _, (name, found) in map_parts(_check, checks, 1 if quick else options.workers):
            if isinstance(found, str):
                problems.append(found)
            else:
                groups[name] = found.groups
                listed += found.listed
            advance(1)

    suffixes = {".tar", ".lmdb", *(match[1] for file in files if (match := _SHARD_NAME.fullmatch(file.name)))}
    beside = list(store.children())
    if any(file.name.startswith(f"{DATA_FOLDER}/") for file in files):
        beside += [f"{DATA_FOLDER}/{name}" for name in store.children(DATA_FOLDER)]
    present = [name for name in beside if (match := _SHARD_NAME.fullmatch(name)) and match[1] in suffixes]
    kept_leaks = []
    if not problems:
        leaks = list(_leaks(store, manifest, groups))
        if manifest.settings.get("split", {}).get("on_leak") == "keep":
            kept_leaks = leaks
        else:
            problems += [
                f"{leak}; `prep split --on-leak withhold` or `--resplit` mends that." for leak in leaks
            ]
        files += listed
        present += filter(is_data, sample_files(store, tree_folders(manifest)))
    problems += [
        f"{store.path(name)} is not in the manifest, but other readers would take it for data; remove it."
        for name in set(present) - {file.name for file in files}
    ]
    samples = sum(split.samples for split in manifest.splits.values())
    size = sum(file.size for file in files)
    return VerifySummary(
        without_secrets(str(options.out)), samples, len(files), size, sorted(problems), kept_leaks
    )


def _checks(store: Store, manifest: Manifest, problems: list[str]) -> Iterator[_Check]:
    """One for every file but the indexes: loading them here checks them, and adds to `problems`."""
    check = partial(_Check, store)
    for split in manifest.splits.values():
        try:
            metas = load_array(store, split.index)[["meta_offset", "meta_length"]]
        except ShardError as error:
            problems.append(str(error))
            metas = np.empty(0, "V")
        start = 0
        for shard in split.shards:
            yield check(shard, metas[start : start + shard.samples].tolist())
            start += shard.samples
        if split.labels:
            yield check(split.labels, [])
    yield from (check(file, []) for file in manifest.extras)


def _check(check: _Check) -> tuple[str, _Findings | str]:
    """The file's name, and either what it holds or what is wrong with it. It is read once."""
    store, file = check.store, check.file
    try:
        content, *metas = checked_ranges(store, file, [(0, file.size if file.is_list else 0), *check.metas])
        listed = list(listed_files(content))
        for sample_file in listed:
            check_content(store, sample_file)
    except ShardError as error:
        return file.name, str(error)
    groups = [xxh3_64_intdigest(json.loads(meta)["group"].encode()) for meta in metas]
    return file.name, _Findings(np.array(groups, np.uint64), listed)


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
                f"{path(one, in_one[0])} and {path(other, in_other[0])}"
            )
