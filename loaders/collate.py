"""`pad_collate`, for images of mixed sizes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from loaders.fields.columns import stack_samples
from loaders.fields.mask import mask_tensor
from loaders.fields.paired_image.pair import IS_PAIR
from loaders.pixels.pictures import to_planes

IGNORE_INDEX = -100  # what torch's losses skip by default


def pad_collate(
    samples: Sequence[Any],
    *,
    fill: float = 0,
    mask_fill: int = IGNORE_INDEX,
    multiple: int = 1,
    with_sizes: bool = False,
) -> Any:
    """A `collate_fn` that pads images and masks, below and to the right, to the batch's largest.

    Set the options with `functools.partial`.

    Args:
        fill: The padding of images.
        mask_fill: The padding of masks, which are the int64 tensors.
        multiple: Round height and width up to a multiple of this, such as a model's stride.
        with_sizes: Append an (N, 2) tensor of each image's height and width before padding. In a dict
            it is `sizes`.
    """
    keys = list(samples[0]) if isinstance(samples[0], Mapping) else None
    batch: list[Any] = []
    sizes: list[torch.Size] = []
    for column in zip(*(one if keys is None else map(one.get, keys) for one in samples), strict=True):
        values: Sequence[Any] = column
        if isinstance(values[0], Image.Image):
            is_mask = (bool(sizes) or values[0].mode != "RGB") and IS_PAIR not in values[0].info
            values = [mask_tensor(image) if is_mask else to_planes(np.asarray(image)) for image in values]
        if isinstance(values[0], torch.Tensor) and values[0].ndim >= 2:
            sizes = sizes or [value.shape[-2:] for value in values]
            own_fill = mask_fill if values[0].dtype == torch.int64 else fill
            batch.append(_padded(values, own_fill, _canvas(values, sizes, multiple)))
        else:
            batch.append(list(values) if isinstance(values[0], dict) else stack_samples(values))
    batch += [torch.tensor(sizes)] if with_sizes else []
    return batch if keys is None else dict(zip([*keys, "sizes"], batch, strict=False))


def _canvas(tensors: Sequence[torch.Tensor], images: Sequence[torch.Size], multiple: int) -> list[int]:
    """What has the images' shapes at another scale, as a pair has, keeps that scale."""
    own, theirs = np.array([tensor.shape[-2:] for tensor in tensors]), np.array(images)
    scale = own.max() / theirs.max()
    is_scaled = tensors[0].ndim > 2 and bool((abs(own - theirs * scale) <= 1).all())
    largest = (theirs if is_scaled else own).max(axis=0)
    canvas = np.rint((largest + -largest % multiple) * (scale if is_scaled else 1))
    return list(map(int, np.maximum(canvas, own.max(axis=0))))


def _padded(tensors: Sequence[torch.Tensor], fill: float, canvas: Sequence[int]) -> torch.Tensor:
    shape = (len(tensors), *tensors[0].shape[:-2], *canvas)
    batch = torch.full(shape, fill, dtype=tensors[0].dtype)
    for row, tensor in zip(batch, tensors, strict=True):
        row[..., : tensor.shape[-2], : tensor.shape[-1]] = tensor
    return batch
