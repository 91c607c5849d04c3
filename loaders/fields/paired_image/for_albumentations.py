"""A pair in an Albumentations pipeline, all of whose targets must have the image's size.

The pair becomes a further target of the steps that move pixels, and of no others. A coarser one is enlarged
for that. For a finer one, the numbers of the image's pixels go through in its place, and show what was done.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from loaders.fields.paired_image.pair import Pair, Valued, centres, planes_of, times
from loaders.pixels.pictures import Size

_CONVERSIONS = ("Normalize", "ToFloat", "ToTensorV2")
_SPOILERS = ("BaseDropout", "ImageOnlyTransform", "MaskDropout", "PixelDropout")


def arguments(name: str, pair: Pair, pipeline: Any) -> dict[str, Any]:
    key, is_finer = _key(name), pair.scale > 1
    target = "mask" if is_finer or isinstance(pair, Valued) else "image"
    for step in _steps(pipeline):
        if {*_CONVERSIONS, *_SPOILERS}.isdisjoint(kind.__name__ for kind in type(step).__mro__):
            step.add_targets({key: target})
    if is_finer:  # from 1, so that padding shows
        return {key: np.indices(pair.frame, np.float32).transpose(1, 2, 0).copy() + 1}
    array = _resized(pair, pair.array(), pair.frame)
    return {key: array.astype(np.float32) if isinstance(pair, Valued) else array}


def result_of(name: str, result: Mapping[str, Any], pair: Pair, pipeline: Any) -> Any:
    moved = np.atleast_3d(result[_key(name)])
    if pair.scale > 1:
        array = _moved_alike(name, pair, moved)
    else:
        array = _resized(pair, moved, times(Size(*moved.shape[:2]), pair.scale))
    if isinstance(pair, Valued):
        return planes_of(array)
    for step in _steps(pipeline):
        array = step(image=array)["image"] if type(step).__name__ in _CONVERSIONS else array
    return array


def _moved_alike(name: str, pair: Pair, numbers: NDArray[Any]) -> NDArray[Any]:
    """`numbers` has each new pixel's old row and column. They must be a window, perhaps flipped or turned."""
    first, last = (ends(numbers[[0, -1], [0, -1]], axis=0).astype(np.int64) - 1 for ends in (np.min, np.max))
    window = np.indices(pair.frame).transpose(1, 2, 0)[first[0] : last[0] + 1, first[1] : last[1] + 1] + 1
    for turns in range(8):
        if np.array_equal(_turned(window, turns), numbers):
            whole = _resized(pair, pair.array(), times(pair.frame, pair.scale))
            size = times(Size(*window.shape[:2]), pair.scale)
            top, left = np.minimum(np.rint(first * pair.scale), np.subtract(whole.shape[:2], size)).astype(
                int
            )
            return np.ascontiguousarray(
                _turned(whole[top : top + size.height, left : left + size.width], turns)
            )
    raise ValueError(
        f"The {name} is finer than its image, so it can follow Albumentations only through crops, flips and "
        "quarter turns: resize, pad or warp with torchvision.transforms.v2."
    )


def _turned(array: NDArray[Any], turns: int) -> NDArray[Any]:
    """One of the eight ways in which a rectangle can lie."""
    return np.rot90(array if turns < 4 else array[::-1], turns)


def _resized(pair: Pair, array: NDArray[Any], size: Size) -> NDArray[Any]:
    if array.shape[:2] == size:
        return array
    if not isinstance(pair, Valued):
        method = cv2.INTER_AREA if size.height < array.shape[0] else cv2.INTER_LINEAR
        return np.asarray(cv2.resize(array, size[::-1], interpolation=method))
    for axis, count in enumerate(size):
        array = array.take(centres(array.shape[axis], count).astype(np.int64), axis)
    return array


def _key(name: str) -> str:
    return f"paired {name}"


def _steps(pipeline: Any) -> Iterator[Any]:
    if not hasattr(pipeline, "transforms"):
        yield pipeline
    for step in getattr(pipeline, "transforms", ()):
        yield from _steps(step)
