"""Recognising a torchvision `Compose` (v1 or v2) and rewriting it as a `Pipeline`.

Only exact classes with settings that are reproduced faithfully are rewritten. A subclass or an
unusual option makes a step the user's own, which runs unchanged in its place. Steps are told by
name, so torchvision is never imported for those who do not use it.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, TypeGuard

import torch
from PIL import Image

from loaders.pixels.geometry import CenterCrop, Geometry, RandomCrop, RandomFlip, RandomResizedCrop, Resize
from loaders.pixels.pictures import Size
from loaders.pixels.pipeline import BuiltIn, Pipeline, Transform, UserSteps
from loaders.pixels.resample import Filter
from loaders.pixels.run import Finish
from loaders.pixels.thin import Place, ResizeAndCrop

# Steps that move no pixel and keep three channels, so that what follows the image needs no matching change.
_COLOUR_ONLY = frozenset(
    {
        "ColorJitter",
        "GaussianBlur",
        "Normalize",
        "RandomAdjustSharpness",
        "RandomAutocontrast",
        "RandomEqualize",
        "RandomErasing",
        "RandomGrayscale",
        "RandomInvert",
        "RandomPhotometricDistort",
        "RandomPosterize",
        "RandomSolarize",
    }
)
_CROPS: dict[str, Place] = {
    "CenterCrop": "centre",
    "FiveCrop": "centre and corners",
    "RandomCrop": "anywhere",
    "RandomResizedCrop": "centre",  # which it falls back on, since no random shape fits a very thin image
    "TenCrop": "centre and corners",
}


def torchvision_name(step: object) -> str | None:
    """The class name of one of torchvision's own transforms."""
    kind = type(step)
    return kind.__name__ if kind.__module__.startswith("torchvision.transforms.") else None


def is_v2(step: object) -> bool:
    return any(kind.__module__.startswith("torchvision.transforms.v2") for kind in type(step).mro())


def is_built_in(step: object) -> TypeGuard[BuiltIn]:
    """A subclass that only inherits its pipeline is not: it may do more than that says."""
    return isinstance(step, BuiltIn) and "pipeline" in vars(type(step))


def recognise(transform: Transform | None, *, is_followed: bool) -> Pipeline | None:
    """The pipeline that does what `transform` does, or None if it has to run as it is.

    If other fields follow the image, every step that moves pixels has to be one that is drawn.
    """
    if transform is None:
        return None
    steps = list(_flatten(transform))
    if len(steps) == 1 and is_built_in(only := steps[0]):
        return only.pipeline
    pipeline = _rewrite(steps)
    if pipeline is not None and is_followed and not all(map(_moves_no_pixel, pipeline.user_steps)):
        return None
    return pipeline


def resize_and_crop(transform: Any) -> ResizeAndCrop | None:
    """The resize to a shorter side that a transform starts its geometry with, if a crop follows it."""
    side = 0
    for step in _flatten(transform, modules=True):
        name, size = torchvision_name(step), getattr(step, "size", None)
        if is_built_in(step):
            return step.pipeline.resize_and_crop
        if name == "ImageClassification" and len(step.resize_size) == 1:  # `weights.transforms()`
            return ResizeAndCrop(step.resize_size[0], max(step.crop_size))
        if name == "Resize":
            if size is None or len(sides := _sides(size)) > 1 or step.max_size is not None:
                return None
            side = max(side, sides[0])
        elif name == "RandomResize":
            side = max(side, step.max_size)
        elif name == "RandomShortestSize" and step.max_size is None:
            side = max(side, *step.min_size)
        elif name in _CROPS:
            return ResizeAndCrop(side, max(_sides(size)), _CROPS[name]) if side else None
    return None


def _sides(size: Any) -> list[int]:
    return [size] if isinstance(size, int) else list(map(int, size))


def _flatten(transform: Any, *, modules: bool = False) -> Iterator[Any]:
    is_sequence = modules and type(transform) is torch.nn.Sequential
    if is_sequence or torchvision_name(transform) == "Compose":
        for step in transform if is_sequence else transform.transforms:
            yield from _flatten(step, modules=modules)
    else:
        yield transform


def _moves_no_pixel(step: Any) -> bool:
    if torchvision_name(step) == "RandomApply":
        return all(map(_moves_no_pixel, step.transforms))
    return torchvision_name(step) in _COLOUR_ONLY


def _rewrite(steps: list[Any]) -> Pipeline | None:
    stages: list[Geometry | UserSteps] = []
    fused: list[bool] = []
    tensor_type: type | None = None  # what torchvision would be holding; None is a PIL image
    finish: Finish | None = None
    for at, step in enumerate(steps):
        name = torchvision_name(step)
        known = True
        if finish is not None:
            if name == "Normalize" and finish == Finish(finish.dtype) and _fits_rgb(step):
                finish = Finish(finish.dtype, _floats(step.mean), _floats(step.std))
            elif name != "ToPureTensor":
                break
        elif dtype := _scales_to(step, tensor_type):
            finish = Finish(dtype)
        elif name == "PILToTensor" and tensor_type is None:
            tensor_type = torch.Tensor
        elif name == "ToImage":
            from torchvision import tv_tensors

            tensor_type = tv_tensors.Image
        elif geometry := _geometry(step, tensor_type):
            stages.append(geometry)
        else:
            known = False
            run: tuple[Transform, ...] = (step,)
            if fused and not fused[-1] and isinstance(previous := stages.pop(), UserSteps):
                run = (*previous.steps, step)
            stages.append(UserSteps(run, tensor_type, tuple(steps[at + 1 :])))
        fused.append(known)
    if finish is None and tensor_type is None:
        return None
    return Pipeline(tuple(stages), finish or Finish(), tuple(steps[len(fused) :]), _summary(steps, fused))


def _summary(steps: list[Any], fused: list[bool]) -> str:
    flags = fused + [False] * (len(steps) - len(fused))
    return "; ".join(
        ("fused " if known else "as given ") + ", ".join(name_of(step) for step, _ in run)
        for known, run in groupby(zip(steps, flags, strict=True), key=lambda pair: pair[1])
    )


def name_of(step: object) -> str:
    return getattr(step, "__name__", type(step).__name__)


def _floats(values: Any) -> tuple[float, ...]:
    return tuple(torch.as_tensor(values, dtype=torch.float64).flatten().tolist())


def _fits_rgb(normalize: Any) -> bool:
    mean, std = _floats(normalize.mean), _floats(normalize.std)
    return len(mean) == len(std) and len(mean) in (1, 3) and all(std)


def _scales_to(step: Any, tensor_type: type | None) -> torch.dtype | None:
    """The float type, if this step turns bytes into numbers from 0 to 1."""
    name = torchvision_name(step)
    if tensor_type is None:
        return torch.get_default_dtype() if name == "ToTensor" else None
    if name == "ConvertImageDtype" or (name == "ToDtype" and step.scale):
        dtype = step.dtype
        return dtype if isinstance(dtype, torch.dtype) and dtype.is_floating_point else None
    return None


def _geometry(step: Any, tensor_type: type | None) -> Geometry | None:
    match torchvision_name(step):
        case "RandomHorizontalFlip":
            return RandomFlip(1, step.p)
        case "RandomVerticalFlip":
            return RandomFlip(0, step.p)
        case "CenterCrop":
            return CenterCrop(Size(*map(int, step.size)))
        case "RandomCrop" if not step.padding and not step.pad_if_needed:
            return RandomCrop(Size(*map(int, step.size)))
        case "RandomResizedCrop" if mode := _interpolation(step, tensor_type):
            size = Size(*map(int, step.size))
            return RandomResizedCrop(size, tuple(step.scale), tuple(step.ratio), mode)
        case "Resize" if step.size is not None and (mode := _interpolation(step, tensor_type)):
            sides = _sides(step.size)
            return Resize(sides[0] if len(sides) == 1 else Size(*sides), step.max_size, mode)
    return None


def _interpolation(step: Any, tensor_type: type | None) -> Filter | None:
    mode: str = getattr(step.interpolation, "value", step.interpolation)
    if tensor_type is not None:
        # v1 resizes tensors as floats, so its bicubic overshoot is not clipped between the two passes.
        faithful = mode == "bilinear" or (mode == "bicubic" and is_v2(step))
        return mode if step.antialias is True and faithful else None
    if mode in ("bicubic", "lanczos"):
        # These overshoot, and are clipped between the two passes. Pillow picks the order of its passes,
        # so no other library stays close to it on hard edges.
        return Image.Resampling[mode.upper()]
    return mode if mode == "bilinear" else None
