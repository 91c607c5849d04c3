"""What YOLO and COCO share: `images/SPLIT/NAME.jpg`, under the name that the image had in the source."""

import json
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from prep.errors import PrepError
from prep.exports.shapes import Shape, shapes_in
from prep.format.batches import Batch
from prep.format.manifest import LIST_PATTERN
from prep.format.schema import META, Field, Schema
from prep.format.tree import IMAGES
from prep.format.writing import Format, Samples, Target, Tree
from prep.wording import some

OBJECTS = "objects"

_EXTENSION = re.compile(r"(?<=.)\.[A-Za-z][A-Za-z0-9]{1,4}$")
# Readers pass over a name that begins with a dot, and in a URL these characters have meanings.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f\\:*?"<>|#]|^\.')
_LONGEST_STEM = 200

log = logging.getLogger(__name__)


class ForDetectors(Format):
    shard_pattern = LIST_PATTERN

    def check(self, schema: Schema) -> None:
        if OBJECTS in schema:
            return
        if any(field.form == "boxes" for field in schema):
            raise PrepError(
                f"--format {self.name} writes objects, but this workspace reads its YOLO files as plain "
                "text; name their data.yaml with --labels, or use a new workspace."
            )
        raise PrepError(
            f"--format {self.name} writes boxes, outlines or keypoints, and the source gave none; name "
            "their file with --labels, or choose another --format."
        )

    def tree(self, schema: Schema, splits: Mapping[str, Samples]) -> Tree:
        if others := [field.name for field in schema if _is_left_out(field)]:
            log.warning(
                "--format %s holds only images and objects, and leaves out: %s. --format parquet holds all.",
                self.name,
                some(others, 8),
            )
        return Tree(stems={split: own_stems(_paths(own), own("key")) for split, own in splits.items()})


def _is_left_out(field: Field) -> bool:
    is_blank = field.name == "label" and field == Field(field.name, "class")
    return not (field.name in ("image", OBJECTS) or field.form == "yolo" or is_blank)


def _paths(samples: Samples) -> Iterator[str]:
    return (json.loads(meta)["path"] for meta in samples(META))


def own_stems(paths: Iterable[str], keys: Iterable[str]) -> list[str]:
    """Each file's name less its extension. Those that a file system could confuse get their keys too."""
    stems = [_UNSAFE.sub("_", _EXTENSION.sub("", path.rpartition("/")[2])) for path in paths]
    stems = [stem.encode()[:_LONGEST_STEM].decode(errors="ignore") for stem in stems]
    with_keys = [f"{stem}-{key}" for stem, key in zip(stems, keys, strict=True)]
    taken = Counter(map(_folded, [*stems, *with_keys]))
    return [stem if taken[_folded(stem)] == 1 else long for stem, long in zip(stems, with_keys, strict=True)]


def _folded(stem: str) -> str:
    return unicodedata.normalize("NFD", stem).casefold()


def image_name(target: Target, batch: Batch, at: int) -> str:
    return f"{batch.stems[at]}.{target.schema.members['image']}"


def image_file(target: Target, batch: Batch, at: int) -> tuple[str, bytes]:
    return f"{IMAGES}/{target.split}/{image_name(target, batch, at)}", batch.members["image"][at] or b""


def shapes_at(batch: Batch, at: int) -> Iterator[Shape]:
    return shapes_in(batch.members[OBJECTS][at], batch.widths[at], batch.heights[at])
