"""`KEY.objects.json`: the objects in one stored image, in its pixels.

It has a list for each attribute, with an entry for each object, and no nulls, so that any reader finds the
same types in every sample. Pixel (0, 0) covers the square from (0, 0) to (1, 1).
"""

import json
from typing import NamedTuple

EXTENSION = "objects.json"


class Objects(NamedTuple):
    boxes: list[list[float]]
    """x1, y1, x2, y2: inside the image, and not empty."""
    labels: list[int]
    """Ids into the field's `classes`."""
    iscrowd: list[int]
    keypoints: list[list[float]]
    """x, y and COCO's visibility for each of the field's `points`. One unmarked or outside is 0, 0, 0."""
    outlines: list[list[list[float]]]
    """Any number of polygons inside the image, each as x, y, x, y and so on for three corners or more."""
    runs: list[str]
    """The `counts` of COCO's compressed run lengths, at the image's size. Empty unless it has such a mask."""

    def encoded(self) -> bytes:
        return json.dumps(self._asdict(), separators=(",", ":")).encode()

    @classmethod
    def decoded(cls, member: bytes) -> "Objects":
        return cls(**json.loads(member))
