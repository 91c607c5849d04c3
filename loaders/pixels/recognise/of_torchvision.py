"""torchvision's steps, v1 and v2, as augmentations."""

import math
from functools import partial
from typing import Any

import torch
from PIL.Image import Resampling

from loaders.pixels.augment.choices import Always, InOrder, SomeOf, Sometimes
from loaders.pixels.augment.colour import Jitter, RandomBlur
from loaders.pixels.augment.detection import OverlapCrop, PhotometricDistort, ZoomOut
from loaders.pixels.augment.erasing import Erasing
from loaders.pixels.augment.geometry import (
    CenterCrop,
    RandomCrop,
    RandomFlip,
    RandomResizedCrop,
    RandomShortestSize,
    Resize,
    ScaleJitter,
)
from loaders.pixels.drawn import Augmentation
from loaders.pixels.pictures import Size
from loaders.pixels.recognise.of_autoaugment import policy
from loaders.pixels.recognise.settings import (
    Context,
    NotFused,
    colour_of,
    filter_of,
    is_v2,
    require,
    sides_of,
    size_of,
    torchvision_name,
)
from prep.kernel import steps

_SWITCHES: dict[str | None, steps.Step] = {
    "RandomAutocontrast": steps.Autocontrast(),
    "RandomEqualize": steps.Equalise(),
    "RandomGrayscale": steps.Saturation(0),
    "RandomInvert": steps.Solarise(0),
}


def augmentation(step: Any, context: Context) -> Augmentation:
    """Of a step that takes and gives RGB bytes."""
    match name := torchvision_name(step):
        case "RandomHorizontalFlip" | "RandomVerticalFlip":
            return RandomFlip(steps.Flip(name == "RandomHorizontalFlip"), step.p)
        case "CenterCrop":
            return CenterCrop(size_of(step.size))
        case "RandomCrop":
            return _random_crop(step, context)
        case "RandomResizedCrop":
            filters = (resizing_filter(step, step.interpolation, context),)
            return RandomResizedCrop(size_of(step.size), tuple(step.scale), tuple(step.ratio), filters)
        case "Resize" if step.size is not None:
            wanted = sides[0] if len(sides := sides_of(step.size)) == 1 else size_of(sides)
            return Resize(wanted, step.max_size, resizing_filter(step, step.interpolation, context))
        case "ScaleJitter":
            size = Size(*step.target_size[::-1])  # which it reads as a width and a height
            return ScaleJitter(
                size, tuple(step.scale_range), resizing_filter(step, step.interpolation, context)
            )
        case "RandomShortestSize":
            filter = resizing_filter(step, step.interpolation, context)
            return RandomShortestSize(tuple(step.min_size), step.max_size or math.inf, filter)
        case "SanitizeBoundingBoxes" if context.is_followed and step.min_size == step.min_area == 1:
            return InOrder(())  # objects always lose such boxes
        case "ColorJitter":
            hue = partial(steps.Hue, in_bytes=not context.is_tensor)
            kinds: tuple[Any, ...] = (steps.Brightness, steps.Contrast, steps.Saturation, hue)
            ranges = (step.brightness, step.contrast, step.saturation, step.hue)
            return Jitter(tuple(pair for pair in zip(kinds, ranges, strict=True) if pair[1] is not None))
        case "RandomPhotometricDistort":
            hue = partial(steps.Hue, in_bytes=not context.is_tensor)
            return PhotometricDistort(step.p, step.brightness, step.contrast, step.saturation, step.hue, hue)
        case "RandomZoomOut":
            return Sometimes(step.p, ZoomOut(tuple(step.side_range), _fill(step.fill, context)))
        case "RandomIoUCrop" if context.is_followed:
            ratio = step.min_aspect_ratio, step.max_aspect_ratio
            return OverlapCrop((step.min_scale, step.max_scale), ratio, tuple(step.options), step.trials)
        case "GaussianBlur":
            across, down = step.kernel_size
            return RandomBlur(down // 2, across // 2, tuple(step.sigma))
        case "Grayscale" if step.num_output_channels == 3:
            return Always(steps.Saturation(0))
        case "RandomAdjustSharpness":
            return Sometimes(step.p, Always(steps.Sharpness(step.sharpness_factor)))
        case "RandomPosterize":
            return Sometimes(step.p, Always(steps.Posterise(step.bits)))
        case "RandomSolarize":
            return Sometimes(step.p, Always(steps.Solarise(step.threshold)))
        case _ if name in _SWITCHES:
            return Sometimes(step.p, Always(_SWITCHES[name]))
        case "AutoAugment" | "RandAugment" | "TrivialAugmentWide":
            return policy(step, context)
        case "Compose":
            return InOrder(_parts(step, context))
        case "RandomApply":
            return Sometimes(step.p, InOrder(_parts(step, context)))
        case "RandomChoice":
            return SomeOf(_parts(step, context), tuple(step.p or [1] * len(step.transforms)))
    raise NotFused


def erasing(step: Any) -> Augmentation:
    """Of a step that takes the finished image."""
    require(torchvision_name(step) == "RandomErasing")
    if step.value in (None, "random"):
        return Sometimes(step.p, Erasing(tuple(step.scale), tuple(step.ratio), "noise"))
    values = step.value if isinstance(step.value, list | tuple) else [step.value]
    require(len(values) in (1, 3))
    return Sometimes(step.p, Erasing(tuple(step.scale), tuple(step.ratio), tuple(map(float, values))))


def resizing_filter(step: Any, interpolation: Any, context: Context) -> Resampling:
    if not context.is_tensor:
        return filter_of(interpolation, Resampling.BILINEAR, Resampling.BICUBIC, Resampling.LANCZOS)
    require(step.antialias is True)
    # v1 resizes tensors as floats, so its bicubic overshoot is not clipped between the two passes.
    return filter_of(interpolation, Resampling.BILINEAR, *[Resampling.BICUBIC] * is_v2(step))


def _fill(fill: Any, context: Context) -> steps.Colour:
    """The image's. Fields that follow it are padded with 0, so that has to be the fill of all other types."""
    fills = dict(fill) if isinstance(fill, dict) else {"others": fill}
    own = fills.pop(context.tensor_type, fills.get("others"))
    require(context.is_tensor or list(fills) == ["others"])
    require(not context.is_followed or (context.tensor_type is not torch.Tensor and not any(fills.values())))
    return colour_of(own)


def _parts(step: Any, context: Context) -> tuple[Augmentation, ...]:
    return tuple(augmentation(part, context) for part in step.transforms)


def _random_crop(step: Any, context: Context) -> RandomCrop:
    if not step.padding and not step.pad_if_needed:
        return RandomCrop(size_of(step.size))
    margins = sides_of(step.padding or 0)
    require(not context.is_followed and len(margins) in (1, 2, 4) and min(margins) >= 0)
    require((mode := step.padding_mode.upper()) in steps.Padding.__members__)
    left, top, right, bottom = margins * (4 // len(margins))
    if is_v2(step):  # which has sorted them its own way
        top, right = right, top
    else:  # which pads twice, and so would mirror its own mirror images
        require(not (step.padding and step.pad_if_needed) or mode in ("CONSTANT", "EDGE"))
    sides = (left, top, right, bottom)
    return RandomCrop(
        size_of(step.size), sides, step.pad_if_needed, steps.Padding[mode], colour_of(step.fill)
    )
