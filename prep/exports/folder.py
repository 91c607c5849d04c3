"""An ImageFolder tree: `SPLIT/CLASS/KEY.jpg`, with `KEY.json` and `KEY.txt` beside each image.

Other pictures, such as masks, go to `masks/SPLIT/KEY.png`, where ImageFolder does not take them for images.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from prep.errors import PrepError
from prep.format.batches import Batch
from prep.format.manifest import LIST_PATTERN
from prep.format.schema import Schema
from prep.format.tree import PLACEHOLDER, write_tree
from prep.format.writing import Format, Samples, Target, Tree, Written
from prep.splits import with_the_usual
from prep.wording import counted, some

_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|%]|^\.|[. ]$')
_LONGEST_NAME = 200

log = logging.getLogger(__name__)


class ImageFolder(Format):
    name = "folder"
    shard_pattern = LIST_PATTERN

    def folders(self, schema: Schema, splits: Iterable[str]) -> list[str]:
        return [*with_the_usual(splits), *_apart(schema).values()]

    def write(self, target: Target, batches: Iterable[Batch]) -> Written:
        split, label, members = target.split, target.schema.label, target.schema.members
        classes, apart = class_folders(label.classes), _apart(target.schema)

        def files_of(batch: Batch, number: int) -> Iterator[tuple[str, bytes]]:
            key, ids = batch.keys[number], batch.ids[label.name][number]
            folder = f"{split}/{classes[ids[0]]}" if ids else split
            for member, extension in members.items():
                if (data := batch.members[member][number]) is not None:
                    home = f"{apart[member]}/{split}" if member in apart else folder
                    yield f"{home}/{key}.{extension.rpartition('.')[2]}", data

        return write_tree(target, batches, files_of)

    def check(self, schema: Schema) -> None:
        if schema.label.is_list:
            raise PrepError("An image with several labels has no one class folder; choose another --format.")
        if schema.label.is_number:
            raise PrepError("An image whose label is a number has no class folder; choose another --format.")

    def tree(self, schema: Schema, splits: Mapping[str, Samples]) -> Tree:
        """ImageFolder numbers each split's folders by itself, so a labelled split needs every class's."""
        classes = class_folders(schema.label.classes)
        empty, unlabelled = [], 0
        for split, samples in splits.items():
            counts = Counter(ids[0] if ids else None for ids in samples(schema.label.name))
            unlabelled += counts.pop(None, 0)
            empty += [f"{split}/{name}" for i, name in enumerate(classes) if counts and i not in counts]
        if empty:
            log.info("ImageFolder needs allow_empty=True, as a split lacks a class (%s).", some(empty))
        if classes and unlabelled:
            log.info(
                "ImageFolder passes over %s, in no class folder.", counted(unlabelled, "unlabelled image")
            )
        placeholders = [f"{folder}/{PLACEHOLDER}" for folder in empty]
        return Tree(placeholders, [classes, placeholders])


def _apart(schema: Schema) -> dict[str, str]:
    """The top folder of each member that has a compound extension, such as `mask.png`."""
    apart = (member for member, extension in schema.members.items() if "." in extension)
    return {member: member if member == "objects" else f"{member}s" for member in apart}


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


FORMAT = ImageFolder()
