"""What Ultralytics trains on: `images/SPLIT/NAME.jpg`, `labels/SPLIT/NAME.txt` and `data.yaml`.

A line is a class with a box, an outline, or a box and keypoints, in fractions of the image's sides.
Ultralytics misreads a mixture, so all lines of a dataset have one form, and what that loses is counted.
"""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import yaml

from prep.errors import PrepError
from prep.exports.detection import OBJECTS, ForDetectors, image_file, shapes_at
from prep.exports.shapes import Shape, shapes_in
from prep.format.batches import Batch
from prep.format.manifest import Split
from prep.format.schema import Schema
from prep.format.storage import Store
from prep.format.tree import IMAGES, LABELS, write_tree
from prep.format.writing import Samples, Target, Tree, Written
from prep.splits import TRAIN, VAL
from prep.wording import counted

_BOXES, _OUTLINES, _POSES = "boxes", "outlines", "poses"
_KEYS = {"path", "names", "nc", "channels", "download", "kpt_shape", "kpt_names", "flip_idx", "yaml_file"}
"""Those of `data.yaml` that are no splits."""
_LEAST_SIDE, _CLOSE = 10, 2
"""In pixels."""

log = logging.getLogger(__name__)


class Yolo(ForDetectors):
    name = "yolo"

    def folders(self, schema: Schema, splits: Iterable[str]) -> list[str]:
        return [IMAGES, LABELS]

    def tree(self, schema: Schema, splits: Mapping[str, Samples]) -> Tree:
        if taken := sorted(_KEYS & splits.keys()):
            raise PrepError(f"In data.yaml, `{taken[0]}` cannot be a split; give that split another name.")
        counts = _census(splits.values())
        # A box makes a poor mask, so a few outlines among many boxes do not make a dataset of outlines.
        form = _POSES if schema[OBJECTS].points else _OUTLINES if counts["masks"] > counts["bare"] else _BOXES
        for loss in _losses(form, counts):
            log.warning("%s.", loss)
        if lacking := [split for split in (TRAIN, VAL) if split not in splits]:
            log.warning("Ultralytics needs train and val, and this dataset has no %s.", " or ".join(lacking))
        return replace(super().tree(schema, splits), form=form)

    def write(self, target: Target, batches: Iterable[Batch]) -> Written:
        def files_of(batch: Batch, at: int) -> Iterator[tuple[str, bytes]]:
            lines = (_line(shape, target.form) for shape in shapes_at(batch, at) if not shape.iscrowd)
            yield image_file(target, batch, at)
            yield f"{LABELS}/{target.split}/{batch.stems[at]}.txt", "".join(lines).encode()

        return write_tree(target, batches, files_of)

    def extra_names(self, splits: Iterable[str]) -> list[str]:
        return ["data.yaml"]

    def extras(self, store: Store, schema: Schema, splits: Mapping[str, Split]) -> Iterable[Iterable[bytes]]:
        """With no `path`, the folders are found beside the file, wherever it is moved."""
        objects = schema[OBJECTS]
        content: dict[str, Any] = {split: f"{IMAGES}/{split}" for split in splits}
        content |= {"nc": len(objects.classes), "names": list(objects.classes)}
        if objects.points:
            content["kpt_shape"] = [len(objects.points), 3]
            if objects.mirrored:  # without it, Ultralytics mirrors nothing
                content["flip_idx"] = list(objects.mirrored)
            content["kpt_names"] = {label: list(objects.points) for label in range(len(objects.classes))}
        text = yaml.safe_dump(
            content, sort_keys=False, allow_unicode=True, default_flow_style=None, width=math.inf
        )
        return [[text.encode()]]


def _line(shape: Shape, form: str | None) -> str:
    x1, y1, x2, y2 = shape.box
    places = (
        shape.ring().tolist() if form == _OUTLINES else [((x1 + x2) / 2, (y1 + y2) / 2), (x2 - x1, y2 - y1)]
    )
    words = [str(shape.label), *(_fractions(shape, x, y) for x, y in places)]
    points = shape.keypoints if form == _POSES else []
    for x, y, visibility in zip(points[0::3], points[1::3], points[2::3], strict=True):
        words.append(f"{_fractions(shape, x, y)} {visibility:.0f}")
    return " ".join(words) + "\n"


def _fractions(shape: Shape, x: float, y: float) -> str:
    return f"{x / shape.width:.6f} {y / shape.height:.6f}"


def _census(splits: Iterable[Samples]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for samples in splits:
        for member, width, height in zip(samples(OBJECTS), samples("width"), samples("height"), strict=True):
            counts["tiny"] += min(width, height) < _LEAST_SIDE
            for shape in shapes_in(member, width, height):
                counts["crowds" if shape.iscrowd else "masks" if shape.has_mask else "bare"] += 1
                counts["apart"] += shape.has_mask and not shape.iscrowd and shape.gap > _CLOSE
    return counts


def _losses(form: str, counts: Counter[str]) -> Iterator[str]:
    kept = "--format coco keeps them"
    if counts["crowds"]:
        yield f"Left out {counted(counts['crowds'], 'crowd')}, as YOLO has none; {kept}"
    if form == _OUTLINES and counts["bare"]:
        yield (
            f"Wrote the box as the outline of {counted(counts['bare'], 'object')} with none, as YOLO cannot "
            "mix boxes and outlines"
        )
    if form != _OUTLINES and counts["masks"]:
        yield (
            f"Left out the outlines of {counted(counts['masks'], 'object')}, as YOLO cannot mix them with "
            f"{form}; {kept}"
        )
    if form == _OUTLINES and counts["apart"]:
        yield (
            f"YOLO takes a box from its outline, which moves {counted(counts['apart'], 'box', 'boxes')} by "
            f"over {_CLOSE} pixels; {kept}"
        )
    if counts["tiny"]:
        yield f"Ultralytics will skip {counted(counts['tiny'], 'image')} under {_LEAST_SIDE} pixels a side"


FORMAT = Yolo()
