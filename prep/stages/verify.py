"""`prep verify`: is a dataset whole, and does every group keep to one split?"""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from prep.executors import map_parts
from prep.format import Manifest, ShardError, SplitReader, read_manifest
from prep.format.index import check_content, map_array
from prep.format.manifest import StoredFile
from prep.options.base import takes
from prep.options.inspect import VerifyOptions
from prep.progress import progress
from prep.wording import byte_size, counted

_SHARD_NAME = re.compile(r".+-\d{6}\.(?:tar|lmdb)")
_BYTES_WORTH_WORKERS = 500_000_000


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
    root: Path
    file: StoredFile
    metas: list[tuple[int, int]]
    """Of a shard: the offset and length of each sample's JSON."""


@takes(VerifyOptions)
def verify(options: VerifyOptions) -> VerifySummary:
    """Check the dataset `out`, as `prep verify` does. What is wrong is listed in the result's `problems`."""
    root = Path(options.out).absolute()
    manifest = read_manifest(root)
    files = manifest.files()
    total = sum(file.size for file in files)
    names = {file.name for file in files}
    problems = [
        f"{root / name} is not in the manifest, but readers that glob would take it for a shard; remove it."
        for name in sorted(os.listdir(root))
        if _SHARD_NAME.fullmatch(name) and name not in names
    ]

    workers = options.workers if total >= _BYTES_WORTH_WORKERS else 1
    groups: dict[str, NDArray[np.uint64]] = {}
    with progress("verify", len(files), "files") as advance:
        for _, (name, found) in map_parts(_check, _checks(root, manifest), workers):
            if isinstance(found, str):
                problems.append(found)
            else:
                groups[name] = found
            advance(1)
    if len(groups) == len(files):
        problems += _leaks(root, manifest, groups)
    samples = sum(split.samples for split in manifest.splits.values())
    return VerifySummary(str(options.out), samples, len(files), total, sorted(problems))


def _checks(root: Path, manifest: Manifest) -> Iterator[_Check]:
    for split in manifest.splits.values():
        try:
            check_content(root, split.index)
            metas = map_array(root, split.index)[["meta_offset", "meta_length"]]
        except ShardError:  # reported by the index's own check
            metas = np.empty(0, "V")
        start = 0
        for shard in split.shards:
            yield _Check(root, shard, metas[start : start + shard.samples].tolist())
            start += shard.samples
        yield from (_Check(root, file, []) for file in (split.index, split.labels) if file)
    yield from (_Check(root, file, []) for file in manifest.extras)


def _check(check: _Check) -> tuple[str, NDArray[np.uint64] | str]:
    """The file's name, and either what is wrong with it or a hash of each sample's group."""
    try:
        check_content(check.root, check.file)
    except ShardError as error:
        return check.file.name, str(error)
    with (check.root / check.file.name).open("rb") as file:
        metas = (json.loads(os.pread(file.fileno(), length, offset)) for offset, length in check.metas)
        return check.file.name, np.array(
            [xxh3_64_intdigest(meta["group"].encode()) for meta in metas], np.uint64
        )


def _leaks(root: Path, manifest: Manifest, by_shard: dict[str, NDArray[np.uint64]]) -> Iterator[str]:
    groups = {
        name: np.concatenate([by_shard[shard.name] for shard in split.shards])
        for name, split in manifest.splits.items()
    }
    for one, other in combinations(groups, 2):
        shared, *places = np.intersect1d(groups[one], groups[other], return_indices=True)
        if len(shared):
            paths = [
                json.loads(SplitReader(root, name).read(int(place[0]), "meta"))["path"]
                for name, place in zip((one, other), places, strict=True)
            ]
            yield (
                f"{one} and {other} share {counted(len(shared), 'group')}, such as that of {paths[0]} and "
                f"{paths[1]}; `prep split --on-leak withhold` or `--resplit` mends that."
            )
