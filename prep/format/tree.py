"""Formats that write a file for each sample.

What stands for a shard is then a list of its samples' files, one JSON object a line. Through those lists the
manifest covers every byte, so such a dataset is resumed, replaced and verified like any other.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from xxhash import xxh3_64_hexdigest

from prep.format.batches import Batch, Offsets
from prep.format.errors import ShardError
from prep.format.index import KEY_LENGTH
from prep.format.manifest import StoredFile
from prep.format.schema import META
from prep.format.storage import Store
from prep.format.writing import Target, Written

PLACEHOLDER = ".empty"
IMAGES, LABELS = "images", "labels"
"""The top folders in which samples have names of their own, below a folder for each split."""

_BY_KEY = rf".*/(?:[0-9a-f]{{{KEY_LENGTH}}}\.(?:jpg|png|webp|npy|json|txt)|\{PLACEHOLDER})"
_BY_NAME = re.compile(rf"(?:{IMAGES}|{LABELS})(?:/[^./][^/]*){{2,}}")
# Ultralytics renews this only if the names or the total size of the labels change.
_LABEL_CACHE = re.compile(rf"{LABELS}/\w+\.cache")
_SAMPLE_FILE = re.compile(f"{_BY_KEY}|{_BY_NAME.pattern}|{_LABEL_CACHE.pattern}", re.DOTALL)


def write_tree(
    target: Target,
    batches: Iterable[Batch],
    files_of: Callable[[Batch, int], Iterable[tuple[str, bytes]]],
    entry_of: Callable[[Batch, int], object] | None = None,
) -> Written:
    """Write the names and contents that `files_of` gives for each sample of a batch, and their list.

    The list also keeps each sample's `entry`, for a format that gathers them into one file at the end.
    """
    found: list[Offsets] = []

    def files() -> Iterator[tuple[str, bytes]]:
        for batch in batches:
            for number, meta in enumerate(batch.members[META]):
                own = dict(files_of(batch, number))
                yield from own.items()
                listed = {name: (len(data), xxh3_64_hexdigest(data)) for name, data in own.items()}
                line = {"files": listed, **({"entry": entry_of(batch, number)} if entry_of else {})}
                listing.write(b'%b, "meta": ' % json.dumps(line).encode().removesuffix(b"}"))
                found.append({META: listing.tell()})
                listing.write(b"%b}\n" % (meta or b""))

    with target.path.open("wb") as listing:
        target.store.write_many(files())
    return Written(found)


def listed_files(listing: bytes) -> Iterator[StoredFile]:
    for line in listing.splitlines():
        yield from (StoredFile(name, *facts) for name, facts in json.loads(line)["files"].items())


def read_list(store: Store, shard: StoredFile) -> bytes:
    if xxh3_64_hexdigest(listing := store.read(shard.name)) != shard.checksum:
        raise ShardError(f"{store.path(shard.name)} is damaged; remove it, and run the command again.")
    return listing


def entries(store: Store, shards: Iterable[StoredFile]) -> Iterator[Any]:
    """What `entry_of` gave for each sample of these shards."""
    return (json.loads(line)["entry"] for shard in shards for line in read_list(store, shard).splitlines())


def is_data(name: str) -> bool:
    """Whether one of `sample_files` would be read as a sample's."""
    return not (name.endswith(f"/{PLACEHOLDER}") or _LABEL_CACHE.fullmatch(name))


def may_be_a_strangers(name: str) -> bool:
    """Whether only the lists can tell that one of `sample_files` is the dataset's, as it has no key."""
    return _BY_NAME.fullmatch(name) is not None and not re.fullmatch(_BY_KEY, name)


def sample_files(store: Store, folders: Iterable[str]) -> Iterator[str]:
    """The files in these top folders that are named like samples, whether or not a finished list has them.

    With them come the files that are of no use without the samples.
    """
    for folder in folders:
        for name, size in store.children(folder).items():
            path = f"{folder}/{name}"
            if size is None and ("/" not in folder or _BY_NAME.fullmatch(path)):
                yield from sample_files(store, [path])
            elif _SAMPLE_FILE.fullmatch(path):
                yield path
