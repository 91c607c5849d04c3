"""A class id for each pixel: a PIL image, or after a transform a tensor. It follows by nearest neighbour."""

import sys
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from loaders.fields.base import Follower
from loaders.pixels.drawn import Move
from loaders.pixels.thin import Trim
from loaders.read.records import Record
from prep.kernel.steps import Crop, Flip, Resize


class Mask(Follower):
    target_rank = 1

    def value(self, record: Record) -> Image.Image:
        return record.opened(self.name)

    def trimmed(self, value: Image.Image, trim: Trim) -> Image.Image:
        trimmed = Image.fromarray(np.asarray(value).take(*trim))
        if palette := value.getpalette():
            trimmed.putpalette(palette)
        return trimmed

    def moved(self, value: Image.Image, moves: Sequence[Move]) -> torch.Tensor:
        return mask_tensor(reduce(moved_ids, moves, np.asarray(value)))

    def for_torchvision(self, value: Any) -> Any:
        """Its transforms pass over masks that are plain tensors."""
        mask, marked = mask_tensor(value) if isinstance(value, Image.Image) else value, _marked_type()
        return marked(mask) if marked and type(mask) is torch.Tensor else mask

    def from_torchvision(self, value: Any) -> Any:
        return value.as_subclass(torch.Tensor) if type(value) is _marked_type() else value

    def for_albumentations(self, value: Image.Image, pipeline: Any) -> dict[str, Any]:
        return {"mask": np.array(value)}

    def from_albumentations(self, result: Mapping[str, Any], value: Any, pipeline: Any) -> torch.Tensor:
        mask = np.asarray(result["mask"])
        is_transposed = mask.ndim == 3 and mask.shape[2] != 3  # by ToTensorV2(transpose_mask=True)
        return mask_tensor(mask.transpose(1, 2, 0) if is_transposed else mask)


MASK = Mask("mask")
"""Stands for the masks that users bring themselves, with no schema."""


def moved_ids(ids: NDArray[Any], move: Move) -> NDArray[Any]:
    """An array whose first axes are the image's. It gets 0 where a crop overhangs, as in torchvision."""
    match move:
        case Crop(top, left, height, width):
            part = ids[max(top, 0) : top + height, max(left, 0) : left + width]
            if part.shape[:2] == (height, width):
                return part
            ids = np.zeros((height, width, *part.shape[2:]), part.dtype)
            ids[max(-top, 0) :, max(-left, 0) :][: part.shape[0], : part.shape[1]] = part
        case Resize():
            for axis, new in enumerate(move[:2]):  # the value under each new pixel's centre
                ids = ids.take((2 * np.arange(new) + 1) * ids.shape[axis] // (2 * new), axis)
        case Flip(is_horizontal):
            ids = np.flip(ids, int(is_horizontal))
    return ids


def mask_tensor(mask: Image.Image | NDArray[Any]) -> torch.Tensor:
    """Class ids as losses take them: int64 (H, W), or (3, H, W) for a mask in colours."""
    values = np.asarray(mask)
    if values.ndim == 3:
        values = values.transpose(2, 0, 1)
    return torch.from_numpy(np.array(values, np.int64, order="C"))


def resembles_masks(item: Any, images: torch.Tensor) -> bool:
    """In the user's own batch, that is what has the images' size but is not another view of them."""
    if not isinstance(item, torch.Tensor) or item.ndim < 3 or item.shape[-2:] != images.shape[-2:]:
        return False
    if item.shape != images.shape:
        return True
    if not item.is_floating_point():
        return item.dtype != images.dtype
    return item.shape[1] == 1 and not item.frac().any() and bool(images.float().frac().any())


def _marked_type() -> Any:
    """None unless torchvision has been imported, as it has for any transform that looks for the mark."""
    return getattr(sys.modules.get("torchvision.tv_tensors"), "Mask", None)
