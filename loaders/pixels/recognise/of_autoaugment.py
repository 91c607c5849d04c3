"""torchvision's AutoAugment, RandAugment and TrivialAugmentWide, v1 and v2."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from PIL.Image import Resampling

from loaders.pixels.augment import policies
from loaders.pixels.augment.choices import Always, AnyOf, InOrder, Sometimes, pick
from loaders.pixels.augment.policies import Operation, Plain, Warp, either_way
from loaders.pixels.drawn import Augmentation, Drawn
from loaders.pixels.recognise.settings import (
    Context,
    colour_of,
    filter_of,
    is_v2,
    name_in,
    require,
    torchvision_name,
)
from prep.kernel import steps


class _Limits(NamedTuple):
    """How far each kind of operation goes in the last bin."""

    shear: float
    shift: float
    is_shift_relative: bool
    degrees: float
    colour: float
    bits: int


_USUAL = _Limits(0.3, 150 / 331, True, 30, 0.9, 4)
_WIDE = _Limits(0.99, 32, False, 135, 0.99, 6)
_AUTOAUGMENT_BINS, _OPERATIONS = 10, 14


@dataclass(frozen=True)
class _Amount:
    """One of `bins` even steps from `first` to `last`."""

    bins: int
    bin: int | None
    """None for any."""
    first: float
    last: float
    form: Literal["signed", "factor", "pixels", "rounded", "level", "tensor level", "plain"]
    axis: int | None = None
    """The side of the image that `last` is a part of."""

    def __call__(self, image: Drawn) -> float:
        last = self.last if self.axis is None else self.last * image.size[self.axis]
        amounts = _even_steps(self.first, last, self.bins)
        amount = pick(amounts, image.chance) if self.bin is None else amounts[self.bin]
        match self.form:
            case "signed":
                return either_way(amount, image)
            case "factor":
                return 1 + either_way(amount, image)
            case "pixels":
                return int(either_way(amount, image))
            case "rounded":
                return round(amount)
            case "level":
                return 255 * amount
            case "tensor level":
                return float(np.float32(255 * amount))
        return amount


@lru_cache(maxsize=1024)
def _even_steps(first: float, last: float, count: int) -> list[float]:
    """In float32 as in torchvision, which decides where a shift is cut to whole pixels."""
    return torch.linspace(first, last, count, dtype=torch.float32, device="cpu").tolist()


def policy(step: Any, context: Context) -> Augmentation:
    require(not context.is_followed)
    if space := getattr(step, "_AUGMENTATION_SPACE", None):  # v2's, which scripts edit to drop an operation
        require(len(space) == _OPERATIONS)
        require(all(name_in("torchvision.", magnitudes) for magnitudes, _ in space.values()))
    if torchvision_name(step) == "TrivialAugmentWide":
        return AnyOf(tuple(_operations(step, context, _WIDE, step.num_magnitude_bins, None).values()))
    if torchvision_name(step) == "RandAugment":
        require(0 <= step.magnitude < step.num_magnitude_bins)
        operations = _operations(step, context, _USUAL, step.num_magnitude_bins, step.magnitude)
        return AnyOf(tuple(operations.values()), step.num_ops)
    by_bin = [
        {**_operations(step, context, _USUAL, _AUTOAUGMENT_BINS, bin), "Invert": Always(steps.Solarise(0))}
        for bin in range(_AUTOAUGMENT_BINS)
    ]
    return AnyOf(
        tuple(
            InOrder(tuple(Sometimes(probability, by_bin[bin or 0][name]) for name, probability, bin in pair))
            for pair in (step.policies if hasattr(step, "policies") else step._policies)  # v2 hides them
        )
    )


def _operations(
    step: Any, context: Context, most: _Limits, bins: int, bin: int | None
) -> dict[str, Augmentation]:
    # On tensors, torchvision blends the fill into the picture's edge unless it takes the nearest pixel.
    smooth = () if context.is_tensor else (Resampling.BILINEAR, Resampling.BICUBIC)
    look = (filter_of(step.interpolation, Resampling.NEAREST, *smooth),), colour_of(step.fill)
    shear, factor = _Amount(bins, bin, 0, most.shear, "signed"), _Amount(bins, bin, 0, most.colour, "factor")
    down, across = (
        _Amount(bins, bin, 0, most.shift, "pixels", axis if most.is_shift_relative else None)
        for axis in (0, 1)
    )
    threshold = _Amount(bins, bin, 255, 0, "plain")
    if is_v2(step):  # the same but for rounding, which can tip a whole level over
        threshold = _Amount(bins, bin, 1, 0, "tensor level" if context.is_tensor else "level")
    return {
        "Identity": InOrder(()),
        "ShearX": Operation(Warp(policies.shear_x, *look), shear),
        "ShearY": Operation(Warp(policies.shear_y, *look), shear),
        "TranslateX": Operation(Warp(policies.shift_x, *look), across),
        "TranslateY": Operation(Warp(policies.shift_y, *look), down),
        "Rotate": Operation(Warp(policies.rotate, *look), _Amount(bins, bin, 0, most.degrees, "signed")),
        "Brightness": Operation(Plain(steps.Brightness), factor),
        "Color": Operation(Plain(steps.Saturation), factor),
        "Contrast": Operation(Plain(steps.Contrast), factor),
        "Sharpness": Operation(Plain(steps.Sharpness), factor),
        "Posterize": Operation(Plain(policies.posterise), _Amount(bins, bin, 8, 8 - most.bits, "rounded")),
        "Solarize": Operation(Plain(steps.Solarise), threshold),
        "AutoContrast": Always(steps.Autocontrast()),
        "Equalize": Always(steps.Equalise()),
    }
