"""`pad_collate`, for images of mixed sizes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from loaders.fields.columns import stack_samples
from loaders.fields.mask import mask_tensor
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
            is_mask = bool(sizes) or values[0].mode != "RGB"
            values = [mask_tensor(image) if is_mask else to_planes(np.asarray(image)) for image in values]
        if isinstance(values[0], torch.Tensor) and values[0].ndim >= 2:
            sizes = sizes or [value.shape[-2:] for value in values]
            batch.append(_padded(values, mask_fill if values[0].dtype == torch.int64 else fill, multiple))
        else:
            batch.append(list(values) if isinstance(values[0], dict) else stack_samples(values))
    batch += [torch.tensor(sizes)] if with_sizes else []
    return batch if keys is None else dict(zip([*keys, "sizes"], batch, strict=False))


def _padded(tensors: Sequence[torch.Tensor], fill: float, multiple: int) -> torch.Tensor:
    largest = [max(tensor.shape[axis] for tensor in tensors) for axis in (-2, -1)]
    shape = (len(tensors), *tensors[0].shape[:-2], *(side + -side % multiple for side in largest))
    batch = torch.full(shape, fill, dtype=tensors[0].dtype)
    for row, tensor in zip(batch, tensors, strict=True):
        row[..., : tensor.shape[-2], : tensor.shape[-1]] = tensor
    return batch
