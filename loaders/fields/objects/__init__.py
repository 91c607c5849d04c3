"""Boxes, keypoints and instance masks: a dict as torchvision's detectors take it. A batch is a list of those.

scene                                 one image's objects, and how they follow fused steps
for_torchvision, for_albumentations   how they go through a transform that runs as given
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from loaders.fields.base import Follower
from loaders.fields.columns import Column, Room
from loaders.fields.objects import for_albumentations, for_torchvision
from loaders.fields.objects.scene import Floats, Scene, masks_of
from loaders.pixels.drawn import Boxes, Move
from loaders.pixels.pictures import Size, size_of
from loaders.pixels.pipeline import Transform
from loaders.pixels.thin import Trim
from loaders.read.records import Record
from prep.format import Field
from prep.format.objects import Objects
from prep.kernel.steps import Crop, Step

OBJECTS = "objects"
_ROUNDING = 2  # pixels


@dataclass(frozen=True)
class ObjectList(Follower):
    classes: tuple[str, ...]
    points: tuple[str, ...]
    mirrored: tuple[int, ...]
    has_masks: bool = False
    ids: tuple[int, ...] | None = None
    """For each stored id, its place in `classes`. None if that is the stored id."""
    target_rank, follows_batches = 1, False

    @classmethod
    def of(cls, field: Field) -> Self:
        return cls(field.name, field.classes, field.points, field.mirrored)

    def told(self, options: Mapping[str, Any]) -> Self:
        return replace(self, has_masks=options.get("object_masks", False))

    @property
    def form(self) -> Hashable:
        return type(self), self.points, self.has_masks

    def renumbered(self, classes: Sequence[str]) -> Self:
        places = {name: number for number, name in enumerate(classes)}
        return replace(self, classes=tuple(classes), ids=tuple(map(places.__getitem__, self.classes)))

    def value(self, record: Record) -> Scene:
        objects, size = (
            Objects.decoded(record.member(self.name, b"")),
            Size(*map(record.number, Size._fields)),
        )
        labels = objects.labels if self.ids is None else [self.ids[label] for label in objects.labels]
        return Scene(
            size,
            np.array(objects.boxes, np.float32).reshape(-1, 4),
            np.array(labels, np.int64),
            np.array(objects.iscrowd, np.int64),
            np.array(objects.keypoints, np.float32).reshape(-1, len(self.points), 3) if self.points else None,
            masks_of(objects, size) if self.has_masks else None,
            self.mirrored,
        )

    def column(self, room: Room) -> Column:
        return Column(list)

    def trimmed(self, value: Scene, trim: Trim) -> Scene:
        box = [0, 0, *value.size]
        box[trim.axis :: 2] = int(trim.lines[0]), len(trim.lines)
        return value.moved(Crop(box[0], box[1], box[2], box[3]))

    def moved(self, value: Scene, moves: Sequence[Move]) -> dict[str, Any]:
        return (reduce(Scene.moved, moves, value).tidied() if moves else value).as_dict()

    def boxes(self, value: Scene) -> Boxes:
        def after(steps: Sequence[Step]) -> Floats:
            moves = [step for step in steps if isinstance(step, Move)]
            return reduce(Scene.moved, moves, replace(value, keypoints=None, masks=None)).tidied().boxes

        return after

    def untouched(self, value: Scene) -> dict[str, Any]:
        return value.as_dict()

    def for_function(self, value: Scene) -> dict[str, Any]:
        return for_torchvision.marked(value)

    for_torchvision = for_function

    def adapted(self, transform: Transform) -> Transform:
        return for_torchvision.thorough(transform)

    def from_function(self, value: Any, size: Size | None) -> Any:
        if not isinstance(value, Mapping) or "boxes" not in value or size is None:
            raise TypeError(
                f"A transform must return an image, and {self.name} as the dict that it was given."
            )
        # A rotation that expands the image rounds the boxes' canvas otherwise, and skips that of no boxes.
        canvas = getattr(value["boxes"], "canvas_size", size)
        if len(value["boxes"]) and np.abs(np.subtract(canvas, size)).max() > _ROUNDING:
            raise ValueError(
                f"The transform made an image of {tuple(size)}, and left the {self.name} behind in one of "
                f"{tuple(canvas)}: use torchvision.transforms.v2, and pass both through it."
            )
        return for_torchvision.unmarked(value, size, self.mirrored)

    def from_torchvision(self, value: Any) -> Any:
        return value

    def for_albumentations(self, value: Scene, pipeline: Any) -> Mapping[str, Any]:
        return for_albumentations.arguments(value, pipeline)

    def from_albumentations(self, result: Mapping[str, Any], value: Scene, pipeline: Any) -> Any:
        size = size_of(result["image"]) or value.size
        return for_albumentations.result_of(result, value, pipeline, size).as_dict()
