"""What pycocotools and MMDetection read: `images/SPLIT/NAME.jpg` and `annotations/instances_SPLIT.json`.

Workers leave each sample's annotations in its shard's list, as JSON that lacks only the ids. At the end a
split's file is pieced together from those, so it is never held in memory, and no outline is parsed again.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any

from prep.exports.detection import OBJECTS, ForDetectors, image_file, image_name, shapes_at
from prep.exports.shapes import Shape
from prep.format.batches import Batch
from prep.format.manifest import ANNOTATIONS_FOLDER, Split
from prep.format.schema import META, Field, Schema
from prep.format.storage import Store
from prep.format.tree import IMAGES, entries, write_tree
from prep.format.writing import Target, Written

_FIRST_ID = 1
"""COCOeval takes an annotation's id of 0 for no match, and many models a category's for the background."""


class Coco(ForDetectors):
    name = "coco"

    def folders(self, schema: Schema, splits: Iterable[str]) -> list[str]:
        return [IMAGES]

    def write(self, target: Target, batches: Iterable[Batch]) -> Written:
        def entry_of(batch: Batch, at: int) -> object:
            image = {
                "file_name": image_name(target, batch, at),
                "width": batch.widths[at],
                "height": batch.heights[at],
                META: json.loads(batch.members[META][at] or b"{}"),
            }
            return _members(image), [_members(_annotation(shape)) for shape in shapes_at(batch, at)]

        return write_tree(target, batches, lambda batch, at: [image_file(target, batch, at)], entry_of)

    def extra_names(self, splits: Iterable[str]) -> list[str]:
        return [f"{ANNOTATIONS_FOLDER}/instances_{split}.json" for split in splits]

    def extras(self, store: Store, schema: Schema, splits: Mapping[str, Split]) -> Iterable[Iterable[bytes]]:
        """Ids run on from split to split, so that the files can be merged."""
        first_image, annotation_ids = _FIRST_ID, count(_FIRST_ID)
        for split in splits.values():
            yield map(str.encode, _file(store, schema[OBJECTS], split, first_image, annotation_ids))
            first_image += split.samples


def _annotation(shape: Shape) -> dict[str, Any]:
    segmentation: object = shape.outlines
    if shape.runs:
        segmentation = {"size": [shape.height, shape.width], "counts": shape.mask()["counts"].decode()}
    found = {
        "category_id": shape.label + _FIRST_ID,
        "bbox": shape.bbox,
        "area": shape.area,
        "iscrowd": shape.iscrowd,
        "segmentation": segmentation,
    }
    if points := shape.keypoints:
        found["keypoints"] = [int(number) if at % 3 == 2 else number for at, number in enumerate(points)]
        found["num_keypoints"] = sum(visibility > 0 for visibility in points[2::3])
    return found


def _categories(objects: Field) -> list[dict[str, Any]]:
    points: dict[str, Any] = {"keypoints": objects.points, "skeleton": []} if objects.points else {}
    if objects.mirrored:  # COCO has no key for it, and the points' names may not tell
        points["flip_idx"] = objects.mirrored
    return [
        {"id": number, "name": name, "supercategory": "", **points}
        for number, name in enumerate(objects.classes, _FIRST_ID)
    ]


def _file(
    store: Store, objects: Field, split: Split, first_image: int, annotation_ids: Iterator[int]
) -> Iterator[str]:
    def samples() -> Iterator[tuple[int, tuple[str, list[str]]]]:
        return enumerate(entries(store, split.shards), first_image)

    # Some versions of pycocotools cannot load results for a file without `info`.
    yield "{" + _members({"info": {}, "licenses": [], "categories": _categories(objects)})
    yield from _list("images", (f'"id":{number},{image}' for number, (image, _) in samples()))
    yield from _list(
        "annotations",
        (f'"id":{next(annotation_ids)},"image_id":{n},{one}' for n, (_, own) in samples() for one in own),
    )
    yield "}\n"


def _list(key: str, items: Iterable[str]) -> Iterator[str]:
    yield f',\n"{key}":['
    for number, members in enumerate(items):
        yield f"{',' if number else ''}\n{{{members}}}"
    yield "\n]"


def _members(content: Mapping[str, Any]) -> str:
    """A JSON object without its braces. It is ASCII, as pycocotools reads in the system's encoding."""
    return json.dumps(content, separators=(",", ":"))[1:-1]


FORMAT = Coco()
