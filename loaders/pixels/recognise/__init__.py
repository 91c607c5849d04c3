"""Recognising a `Compose` of torchvision's (v1 or v2) and timm's steps, and rewriting it as a `Pipeline`.

Only exact classes with settings that are reproduced faithfully are rewritten. A subclass or an unusual option
makes a step the user's own, which runs unchanged in its place. Steps are told by name, so a library is never
imported for those who do not use it.

    of_torchvision, of_autoaugment, of_timm   one step as an augmentation, or `NotFused`
    settings                                  reading their options
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any, TypeGuard

import torch

from loaders.pixels.drawn import Augmentation
from loaders.pixels.finish import Finish
from loaders.pixels.pipeline import BuiltIn, Pipeline, Transform, UserSteps
from loaders.pixels.recognise import of_timm, of_torchvision
from loaders.pixels.recognise.settings import (
    Context,
    NotFused,
    is_v2,
    name_of,
    sides_of,
    timm_name,
    torchvision_name,
)
from loaders.pixels.thin import Place, ResizeAndCrop

__all__ = ["is_built_in", "is_v2", "name_of", "recognise", "resize_and_crop", "torchvision_name"]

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
    pipeline = _rewrite(steps, is_followed)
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
            if size is None or len(sides := sides_of(size)) > 1 or step.max_size is not None:
                return None
            side = max(side, sides[0])
        elif name == "RandomResize":
            side = max(side, step.max_size)
        elif name == "RandomShortestSize" and step.max_size is None:
            side = max(side, *step.min_size)
        elif name in _CROPS:
            return ResizeAndCrop(side, max(sides_of(size)), _CROPS[name]) if side else None
    return None


def _flatten(transform: Any, *, modules: bool = False) -> Iterator[Any]:
    is_sequence = modules and type(transform) is torch.nn.Sequential
    if is_sequence or torchvision_name(transform) == "Compose":
        for step in transform if is_sequence else transform.transforms:
            yield from _flatten(step, modules=modules)
    else:
        yield transform


def _moves_no_pixel(step: Any) -> bool:
    if torchvision_name(step) in ("Compose", "RandomApply", "RandomChoice"):
        return all(map(_moves_no_pixel, step.transforms))
    return torchvision_name(step) in _COLOUR_ONLY


def _rewrite(steps: list[Any], is_followed: bool) -> Pipeline | None:
    stages: list[Augmentation | UserSteps] = []
    fused: list[bool] = []
    tensor_type: type | None = None  # what the library would be holding; None is a PIL image
    finish: Finish | None = None
    is_erased = False
    for at, step in enumerate(steps):
        name, context = torchvision_name(step), Context(tensor_type, is_followed)
        known = True
        if finish is not None:
            if name == "Normalize" and finish == Finish(finish.dtype) and not is_erased and _fits_rgb(step):
                finish = Finish(finish.dtype, _floats(step.mean), _floats(step.std))
            elif erasing := _first((of_torchvision.erasing, of_timm.erasing), step):
                stages.append(erasing)
                is_erased = True
            elif name != "ToPureTensor":
                break
        elif dtype := _scales_to(step, tensor_type):
            finish = Finish(dtype)
        elif tensor_type is None and (name == "PILToTensor" or timm_name(step) == "MaybePILToTensor"):
            tensor_type = torch.Tensor
        elif name == "ToImage":
            from torchvision import tv_tensors

            tensor_type = tv_tensors.Image
        elif augmentation := _first((of_torchvision.augmentation, of_timm.augmentation), step, context):
            stages.append(augmentation)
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


def _first(libraries: tuple[Callable[..., Augmentation], ...], *arguments: Any) -> Augmentation | None:
    for library in libraries:
        # The others are what a setting of an unforeseen form raises, as in a later release of the library.
        with suppress(NotFused, AttributeError, KeyError, TypeError, ValueError):
            return library(*arguments)
    return None


def _summary(steps: list[Any], fused: list[bool]) -> str:
    flags = fused + [False] * (len(steps) - len(fused))
    return "; ".join(
        ("fused " if known else "as given ") + ", ".join(name_of(step) for step, _ in run)
        for known, run in groupby(zip(steps, flags, strict=True), key=lambda pair: pair[1])
    )


def _floats(values: Any) -> tuple[float, ...]:
    return tuple(torch.as_tensor(values, dtype=torch.float64).flatten().tolist())


def _fits_rgb(normalize: Any) -> bool:
    mean, std = _floats(normalize.mean), _floats(normalize.std)
    return len(mean) == len(std) and len(mean) in (1, 3) and all(std)


def _scales_to(step: Any, tensor_type: type | None) -> torch.dtype | None:
    """The float type, if this step turns bytes into numbers from 0 to 1."""
    name = torchvision_name(step)
    if tensor_type is None:
        return torch.get_default_dtype() if name == "ToTensor" or timm_name(step) == "MaybeToTensor" else None
    if name == "ConvertImageDtype" or (name == "ToDtype" and step.scale):
        dtype = step.dtype
        return dtype if isinstance(dtype, torch.dtype) and dtype.is_floating_point else None
    return None
