"""One stored object at a time, with its shape in the forms that the exports need."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

from prep.format.objects import Objects

Ring = NDArray[np.float64]
"""The corners of a polygon, as rows of x and y."""

_DIGITS = 4


class Shape(NamedTuple):
    """An entry of each list of `Objects`, and the size of the image."""

    box: list[float]
    label: int
    iscrowd: int
    keypoints: list[float]
    outlines: list[list[float]]
    runs: str
    width: int
    height: int

    @property
    def has_mask(self) -> bool:
        return bool(self.outlines or self.runs)

    @property
    def bbox(self) -> list[float]:
        """COCO's: x, y, width and height."""
        x1, y1, x2, y2 = self.box
        return [x1, y1, round(x2 - x1, _DIGITS), round(y2 - y1, _DIGITS)]

    @property
    def area(self) -> float:
        """Of the mask, or else the box. MMDetection skips an object whose area is 0."""
        _, _, width, height = self.bbox
        return float(self.has_mask and coco_mask.area(self.mask())) or round(width * height, _DIGITS)

    @property
    def gap(self) -> float:
        """The most by which a side of the box misses that of the mask, which there must be."""
        xs, ys = ([n for outline in self.outlines for n in outline[axis::2]] for axis in (0, 1))
        if self.runs:
            x, y, width, height = coco_mask.toBbox(self.mask()).tolist()
            xs, ys = [x, x + width], [y, y + height]
        sides = zip(self.box, (min(xs), min(ys), max(xs), max(ys)), strict=True)
        return max(abs(side - other) for side, other in sides)

    def mask(self) -> dict[str, Any]:
        """As pycocotools' run lengths."""
        merged: dict[str, Any] = coco_mask.merge(self._parts())
        return merged

    def ring(self) -> Ring:
        """One polygon that covers what the mask does. Failing that, the box."""
        rings = [np.array(outline, np.float64).reshape(-1, 2) for outline in self.outlines]
        if self.runs or (len(rings) > 1 and self._parts_overlap()):
            rings = _traced(coco_mask.decode(self.mask()))
        x1, y1, x2, y2 = self.box
        return _joined(rings) if rings else np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]], np.float64)

    def _parts(self) -> list[dict[str, Any]]:
        parts = coco_mask.frPyObjects(self.outlines, self.height, self.width) if self.outlines else []
        return [*parts, *([{"size": [self.height, self.width], "counts": self.runs}] if self.runs else [])]

    def _parts_overlap(self) -> bool:
        """In one polygon, what they share would be a hole."""
        parts = self._parts()
        return bool(sum(map(coco_mask.area, parts)) > coco_mask.area(coco_mask.merge(parts)))


def shapes_in(member: bytes | None, width: int, height: int) -> Iterator[Shape]:
    """Those of a sample's `KEY.objects.json`."""
    for attributes in zip(*Objects.decoded(member), strict=True) if member else ():
        yield Shape._make((*attributes, width, height))


def _traced(mask: NDArray[np.uint8]) -> list[Ring]:
    """The borders of a mask's pieces and holes, along the edges of its pixels."""
    import cv2  # late, as few datasets have run lengths

    left, top, width, height = cv2.boundingRect(mask := np.ascontiguousarray(mask))
    if not width:
        return []
    # OpenCV goes through the centres of the outermost pixels. At twice the size, each is nearest one corner.
    doubled = mask[top : top + height, left : left + width].repeat(2, 0).repeat(2, 1)
    borders, _ = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    rings = [(border[:, 0].astype(np.float64) + 1) // 2 + (left, top) for border in borders]
    return [ring[(ring != np.roll(ring, 1, 0)).any(1)] for ring in rings]


def _joined(rings: Sequence[Ring]) -> Ring:
    """The longest ring, with a path of no width from its nearest corner to each of the others and back."""
    trunk, *others = sorted(rings, key=len, reverse=True)
    if not others:
        return trunk
    from scipy.spatial import KDTree  # late, as it is slow to load

    tree, places, detours = KDTree(trunk), [], []
    for ring in others:
        distances, nearest = tree.query(ring)
        place = nearest[first := distances.argmin()]
        detours.append(np.vstack([trunk[place], ring[first:], ring[: first + 1]]))
        places += [place] * len(detours[-1])
    return np.insert(trunk, places, np.vstack(detours), axis=0)
