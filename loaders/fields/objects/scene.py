"""The objects of one image as arrays, and how they follow a crop, a resize or a flip."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from loaders.fields.mask import moved_ids
from loaders.pixels.drawn import CropOfCentres, Move
from loaders.pixels.pictures import Size
from prep.format.objects import Objects
from prep.kernel.steps import Crop, Flip, Resize

_LEAST_SIDE = 1  # pixels, as for torchvision's SanitizeBoundingBoxes

Floats = NDArray[np.float32]


@dataclass(slots=True)
class Scene:
    size: Size
    boxes: Floats
    labels: NDArray[np.int64]
    iscrowd: NDArray[np.int64]
    keypoints: Floats | None
    """(N, K, 3)."""
    masks: NDArray[np.uint8] | None
    """(N, H, W)."""
    mirrored: tuple[int, ...]
    """What each keypoint becomes in a mirror. Empty if that is not known."""

    def moved(self, move: Move) -> "Scene":
        (height, width), scale, shift = self.size, (1.0, 1.0), (0, 0)
        match move:
            case Crop(top, left):
                size, shift = Size(move.height, move.width), (-left, -top)
            case Resize():
                size, scale = Size(move.height, move.width), (move.width / width, move.height / height)
            case Flip(is_horizontal):
                size = self.size
                scale, shift = ((-1, 1), (width, 0)) if is_horizontal else ((1, -1), (0, height))
        scales, shifts = np.array([scale, shift], np.float32)
        corners = self.boxes.reshape(-1, 2, 2) * scales + shifts
        scene = replace(self, size=size, boxes=np.sort(corners, 1).reshape(-1, 4))
        if isinstance(move, CropOfCentres):
            centres = corners.mean(1)
            scene.boxes[((centres <= 0) | (centres >= size[::-1])).any(1)] = 0  # which `tidied` drops
        if self.keypoints is not None:
            scene.keypoints = self.keypoints * np.append(scales, 1).astype("f") + np.append(shifts, 0).astype(
                "f"
            )
        if self.masks is not None:
            scene.masks = moved_ids(self.masks.transpose(1, 2, 0), move).transpose(2, 0, 1)
        return (
            scene.swapped()
            if isinstance(move, Flip)
            else scene.clipped()
            if isinstance(move, Crop)
            else scene
        )

    def swapped(self) -> "Scene":
        """With the left keypoints for the right, as a mirror calls for."""
        if self.keypoints is None or not self.keypoints[..., 2].any():
            return self
        if not self.mirrored:
            raise ValueError(
                "The transform mirrors an image, and the dataset does not say which keypoints change sides: "
                "leave out the flip, or prepare it with flip_idx in data.yaml, or sides in their names."
            )
        return replace(self, keypoints=self.keypoints[:, self.mirrored])

    def clipped(self) -> "Scene":
        """With boxes that end at the image's edges, and keypoints beyond those no longer marked."""
        ends = np.array(self.size[::-1], np.float32)
        scene = replace(self, boxes=self.boxes.reshape(-1, 2, 2).clip(0, ends).reshape(-1, 4))
        if (points := self.keypoints) is not None:
            is_marked = (points[..., 2] > 0) & ((points[..., :2] >= 0) & (points[..., :2] <= ends)).all(2)
            scene.keypoints = np.where(is_marked[..., None], points, np.float32(0))
        return scene

    def only(self, kept: NDArray[Any]) -> "Scene":
        keypoints, masks = (None if one is None else one[kept] for one in (self.keypoints, self.masks))
        boxes, labels, iscrowd = self.boxes[kept], self.labels[kept], self.iscrowd[kept]
        return Scene(self.size, boxes, labels, iscrowd, keypoints, masks, self.mirrored)

    def tidied(self) -> "Scene":
        """Clipped, and without the objects of which next to nothing is left, which would stop a detector."""
        scene = self.clipped()
        is_left: Any = (scene.boxes[:, 2:] - scene.boxes[:, :2] >= _LEAST_SIDE).all(1)
        return scene if is_left.all() else scene.only(is_left)

    def as_dict(self) -> dict[str, torch.Tensor]:
        arrays = (
            (name, getattr(self, name)) for name in ("boxes", "labels", "iscrowd", "keypoints", "masks")
        )
        return {name: torch.from_numpy(array.copy()) for name, array in arrays if array is not None}


def masks_of(objects: Objects, size: Size) -> NDArray[np.uint8]:
    """Raises `ValueError` if an object has only a box."""
    from pycocotools import mask as coco  # late, as few runs need it

    masks = np.empty((len(objects.boxes), *size), np.uint8)
    for mask, outline, runs in zip(masks, objects.outlines, objects.runs, strict=True):
        if not outline and not runs:
            raise ValueError("an object has only a box, so object_masks=True has nothing to give")
        coded = {"size": list(size), "counts": runs} if runs else coco.merge(coco.frPyObjects(outline, *size))
        mask[:] = coco.decode(coded)
    return masks
