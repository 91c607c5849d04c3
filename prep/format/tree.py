"""Formats that write a file for each sample.

What stands for a shard is then a list of its samples' files, one JSON object a line. Through those lists the
manifest covers every byte, so such a dataset is resumed, replaced and verified like any other.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator

from xxhash import xxh3_64_hexdigest

from prep.format.batches import Batch, Offsets
from prep.format.index import KEY_LENGTH
from prep.format.manifest import StoredFile
from prep.format.schema import META
from prep.format.storage import Store
from prep.format.writing import Target, Written

PLACEHOLDER = ".empty"

_SAMPLE_FILE = re.compile(rf"[0-9a-f]{{{KEY_LENGTH}}}\.(?:jpg|png|webp|json|txt)|\{PLACEHOLDER}")


def write_tree(
    target: Target, batches: Iterable[Batch], files_of: Callable[[Batch, int], Iterable[tuple[str, bytes]]]
) -> Written:
    """Write the names and contents that `files_of` gives for each sample of a batch, and their list."""
    found: list[Offsets] = []

    def files() -> Iterator[tuple[str, bytes]]:
        for batch in batches:
            for number, meta in enumerate(batch.members[META]):
                own = dict(files_of(batch, number))
                yield from own.items()
                listed = {name: (len(data), xxh3_64_hexdigest(data)) for name, data in own.items()}
                listing.write(b'{"files": %b, "meta": ' % json.dumps(listed).encode())
                found.append({META: listing.tell()})
                listing.write(b"%b}\n" % (meta or b""))

    with target.path.open("wb") as listing:
        target.store.write_many(files())
    return Written(found)


def listed_files(listing: bytes) -> Iterator[StoredFile]:
    for line in listing.splitlines():
        yield from (StoredFile(name, *facts) for name, facts in json.loads(line)["files"].items())


def sample_files(store: Store, folders: Iterable[str]) -> Iterator[str]:
    """The files in these top folders that are named like samples, whether or not a finished list has them."""
    for folder in folders:
        for name, size in store.children(folder).items():
            if size is None and "/" not in folder:
                yield from sample_files(store, [f"{folder}/{name}"])
            elif _SAMPLE_FILE.fullmatch(name):
                yield f"{folder}/{name}"
