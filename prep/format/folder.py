"""An ImageFolder tree: `SPLIT/CLASS/KEY.jpg`, with `KEY.json` and `KEY.txt` beside each image.

Masks go to `masks/SPLIT/KEY.png`, where ImageFolder does not take them for images. What stands for a shard
is a list of its samples' files, one JSON object a line, through which the manifest covers every byte.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from prep.format.index import KEY_LENGTH
from prep.format.manifest import StoredFile
from prep.format.samples import Layout, Offsets, Sample
from prep.format.storage import Store

TOP_FOLDERS = ("train", "val", "test", "masks")
NO_SAMPLES = ".empty"
"""The file that keeps the folder of a class that a split lacks, so that ImageFolder counts it."""

_SAMPLE_FILE = re.compile(rf"[0-9a-f]{{{KEY_LENGTH}}}\.(?:jpg|png|webp|json|txt)|\{NO_SAMPLES}")
_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|%]|^\.|[. ]$')
_LONGEST_NAME = 200


def class_folders(classes: Sequence[str]) -> list[str]:
    """A folder name for each class that is safe, and its own, on every usual file system.

    ImageFolder takes its ids from the order of the names, so they begin with the id where it must be forced.
    """
    names = [_UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name) for name in classes]
    names = [name.encode()[:_LONGEST_NAME].decode(errors="ignore") for name in names]
    spellings = Counter(name.casefold() for name in names)
    names = [name if spellings[name.casefold()] == 1 else f"{name}%%{i}" for i, name in enumerate(names)]
    digits = len(str(len(names) - 1))
    return names if names == sorted(names) else [f"{i:0{digits}}-{name}" for i, name in enumerate(names)]


def write_folder(
    path: Path, store: Store, layout: Layout, split: str, samples: Iterable[Sample]
) -> list[Offsets]:
    """Write the samples' files into `store`, and their list to `path`."""
    folders = class_folders(layout.classes)
    found: list[Offsets] = []

    def files() -> Iterator[tuple[str, bytes]]:
        for sample in samples:
            folder = f"{split}/{folders[sample.class_id]}" if sample.labels else split
            listed = {}
            for member, extension in layout.members.items():
                if (data := sample.members.get(member)) is not None:
                    name = f"{folder}/{sample.key}.{extension}"
                    name = f"masks/{split}/{sample.key}.png" if member == "mask" else name
                    listed[name] = len(data), xxh3_64_hexdigest(data)
                    yield name, data
            listing.write(b'{"files": %b, "meta": ' % json.dumps(listed).encode())
            found.append({"meta": listing.tell()})
            listing.write(sample.members["meta"] + b"}\n")

    with path.open("wb") as listing:
        store.write_many(files())
    return found


def listed_files(listing: bytes) -> Iterator[StoredFile]:
    for line in listing.splitlines():
        yield from (StoredFile(name, *facts) for name, facts in json.loads(line)["files"].items())


def sample_files(store: Store, folders: Iterable[str] = TOP_FOLDERS) -> Iterator[str]:
    """The files in the tree that are named like samples, whether or not a finished list has them."""
    for folder in folders:
        for name, size in store.children(folder).items():
            if size is None and "/" not in folder:
                yield from sample_files(store, [f"{folder}/{name}"])
            elif _SAMPLE_FILE.fullmatch(name):
                yield f"{folder}/{name}"
