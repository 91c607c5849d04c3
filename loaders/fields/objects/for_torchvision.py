"""Objects as the `tv_tensors` that torchvision's v2 transforms move, and back.

Those transforms swap no keypoints in a mirror, so three corners of the image go along as keypoints too. If
they come back turning the other way, the image was mirrored.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch

from loaders.fields.objects.scene import Scene
from loaders.pixels.pictures import Size
from loaders.pixels.pipeline import Transform
from loaders.pixels.recognise import torchvision_name

_OF_EACH = ("labels", "iscrowd", "keypoints", "visibility", "masks")
_OURS = ("boxes", "corners", *_OF_EACH)


def marked(scene: Scene) -> dict[str, Any]:
    from torchvision import tv_tensors

    objects: dict[str, Any] = scene.as_dict()
    objects["boxes"] = tv_tensors.BoundingBoxes(
        objects["boxes"], format="XYXY", canvas_size=tuple(scene.size)
    )
    if scene.masks is not None:
        objects["masks"] = tv_tensors.Mask(objects["masks"])
    if scene.keypoints is not None:
        (height, width), points = scene.size, objects["keypoints"]
        corners = torch.tensor([[0.0, 0], [width, 0], [0, height]])
        objects["visibility"] = points[..., 2]
        for name, places in (("keypoints", points[..., :2]), ("corners", corners)):
            objects[name] = tv_tensors.KeyPoints(places, canvas_size=(height, width))
    return objects


def unmarked(objects: Mapping[str, Any], size: Size, mirrored: tuple[int, ...]) -> dict[str, Any]:
    """What the transform has added stays."""
    arrays = {name: np.asarray(objects[name]) for name in _OURS if name in objects}
    count = len(arrays["boxes"])
    if not arrays.get("iscrowd", np.zeros(0)).any():
        arrays["iscrowd"] = np.zeros(count, np.int64)
    stale = [name for name in _OF_EACH if name in arrays and len(arrays[name]) != count]
    if "keypoints" in objects and type(objects["keypoints"]) is not type(objects["corners"]):
        stale.append("keypoints")  # no later step has moved them
    if stale:
        raise ValueError(
            f"A step dropped some boxes, and their {stale[0]} did not follow: leave that to the loader, "
            "or put SanitizeBoundingBoxes at the top level of a Compose."
        )
    if (form := getattr(objects["boxes"], "format", None)) is not None and form.value != "XYXY":
        raise ValueError(
            f"Boxes are delivered as corners, not as {form.value}: convert them in target_transform."
        )
    keypoints = None
    if "keypoints" in arrays:
        keypoints = np.concatenate(
            [arrays["keypoints"], arrays["visibility"][..., None]], 2, dtype=np.float32
        )
    boxes, masks = arrays["boxes"].astype(np.float32), arrays.get("masks")
    scene = Scene(size, boxes, arrays["labels"], arrays["iscrowd"], keypoints, masks, mirrored)
    if keypoints is not None and np.linalg.det(arrays["corners"][1:] - arrays["corners"][0]) < 0:
        scene = scene.swapped()
    return {**scene.tidied().as_dict(), **{name: one for name, one in objects.items() if name not in _OURS}}


def thorough(transform: Transform) -> Transform:
    """The transform, with each `SanitizeBoundingBoxes` dropping all that belongs to a box.

    A keypoint that one step cuts off stays unmarked, even if a later one pads the place where it was.
    """
    from torchvision.transforms import v2

    step: Any = transform
    match torchvision_name(step):
        case "Compose":
            steps = [one for own in step.transforms for one in (thorough(own), _without_lost_keypoints)]
            return v2.Compose(steps)  # type: ignore[no-any-return]
        case "SanitizeBoundingBoxes":
            return partial(_sanitised, v2.SanitizeBoundingBoxes(step.min_size, step.min_area, _with_a_box))
        case "SanitizeKeyPoints":
            raise ValueError(
                "Leave out SanitizeKeyPoints: a keypoint that leaves the image gets a visibility of 0."
            )
    return transform


def _without_lost_keypoints(*inputs: Any) -> tuple[Any, ...]:
    for objects in (one for one in inputs if isinstance(one, dict)):
        if canvas := getattr(objects.get("keypoints"), "canvas_size", None):
            places = objects["keypoints"].as_subclass(torch.Tensor)
            is_inside = ((places >= 0) & (places <= torch.tensor(canvas[::-1]))).all(-1)
            if is_inside.shape == objects["visibility"].shape:  # or else `unmarked` says what is wrong
                objects["visibility"] = objects["visibility"] * is_inside
    return inputs


def _sanitised(step: Transform, *inputs: Any) -> Any:
    from torchvision import tv_tensors

    outputs = step(*inputs)
    if "keypoints" in (objects := _objects_in(outputs)):  # they come back as a plain tensor
        objects["keypoints"] = tv_tensors.wrap(objects["keypoints"], like=objects["corners"])
    return outputs


def _with_a_box(inputs: tuple[Any, ...]) -> list[torch.Tensor]:
    objects = _objects_in(inputs)
    return [objects[name] for name in _OF_EACH if name in objects and name != "masks"]


def _objects_in(values: tuple[Any, ...]) -> dict[str, Any]:
    return next(one for one in values if isinstance(one, dict))
