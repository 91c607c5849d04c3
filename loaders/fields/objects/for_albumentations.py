"""Objects as an Albumentations pipeline is set up to take them, and back.

Every box and keypoint carries its number in an extra column, which tells what the pipeline has dropped. It
swaps no keypoints in a mirror, so each has two more just beside it. If the three come back turning the other
way, the image was mirrored.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from loaders.fields.objects.scene import Floats, Scene
from loaders.pixels.pictures import Size

_CORNERS = np.eye(4)
# By Albumentations' names: the matrix from corners to that format, and whether it is in parts of the sides.
_FORMATS = {
    "pascal_voc": (_CORNERS, False),
    "albumentations": (_CORNERS, True),
    "coco": (np.kron([[1, -1], [0, 1]], np.eye(2)), False),
    "yolo": (np.kron([[0.5, -1], [0.5, 1]], np.eye(2)), True),
}
_BESIDE = 0.05  # pixels


def arguments(scene: Scene, pipeline: Any) -> dict[str, Any]:
    boxes = _parameters(pipeline, "bboxes", "bbox_params=A.BboxParams('pascal_voc')", *_FORMATS)
    given: dict[str, Any] = {"bboxes": _numbered(scene.boxes @ _matrix(boxes.format, scene.size))}
    given |= dict.fromkeys(boxes.label_fields or (), scene.labels)
    if scene.masks is not None and len(scene.masks):
        given["masks"] = scene.masks
    if scene.keypoints is not None:
        points = _parameters(pipeline, "keypoints", "keypoint_params=A.KeypointParams('xy')", "xy")
        last = np.subtract(scene.size[::-1], 2 * _BESIDE)  # it refuses a point on the far edges
        places = np.minimum(scene.keypoints[..., :2], last).reshape(-1, 1, 2)
        triples = _numbered((places + _BESIDE * np.array([[0, 0], [1, 0], [0, 1]])).reshape(-1, 2))
        given["keypoints"] = triples[np.repeat(scene.keypoints[..., 2].ravel() > 0, 3)]
        given |= dict.fromkeys(points.label_fields or (), given["keypoints"][:, 2].astype(int) // 3)
    return given


def result_of(result: Mapping[str, Any], scene: Scene, pipeline: Any, size: Size) -> Scene:
    found = np.asarray(result["bboxes"], np.float32).reshape(-1, 5)
    kept = found[:, 4].round().astype(np.int64)
    moved = replace(scene, size=size)
    if scene.masks is not None:
        moved.masks = np.asarray(result["masks"]) if len(scene.masks) else np.zeros((0, *size), np.uint8)
    if scene.keypoints is not None:
        moved = _with_keypoints(
            moved, scene.keypoints, np.asarray(result["keypoints"], np.float32).reshape(-1, 3)
        )
    if len(set(kept.tolist())) < len(kept) and (scene.masks is not None or scene.keypoints is not None):
        raise ValueError(
            "The pipeline repeats objects, but not their masks or keypoints: pad with a constant."
        )
    moved = moved.only(kept)
    moved.boxes = (
        found[:, :4] @ np.linalg.inv(_matrix(pipeline.processors["bboxes"].params.format, size))
    ).astype("f")
    return moved.tidied()


def _with_keypoints(scene: Scene, before: Floats, found: Floats) -> Scene:
    triples = np.full(
        (before.size, 2), np.nan, np.float32
    )  # three for each keypoint, as it has three numbers
    triples[found[:, 2].round().astype(np.int64)] = found[:, :2]
    triples = triples.reshape(*before.shape, 2)
    places, beside = triples[..., 0, :], triples[..., 1:, :] - triples[..., :1, :]
    scene = replace(scene, keypoints=np.concatenate([places, before[..., 2:]], 2)).clipped()
    turning = beside[..., 0, 0] * beside[..., 1, 1] - beside[..., 0, 1] * beside[..., 1, 0]
    return scene.swapped() if np.nansum(np.sign(turning)) < 0 else scene


def _parameters(pipeline: Any, target: str, example: str, *formats: str) -> Any:
    processor = getattr(pipeline, "processors", {}).get(target)
    if processor is None or processor.params.format not in formats:
        raise ValueError(f"This Albumentations pipeline would leave the {target} behind: give it {example}.")
    return processor.params


def _matrix(format: str, size: Size) -> Any:
    matrix, is_relative = _FORMATS[format]
    return matrix / np.tile(size[::-1], 2) if is_relative else matrix


def _numbered(rows: Any) -> Floats:
    return np.column_stack([rows, np.arange(len(rows))]).astype(np.float32)
