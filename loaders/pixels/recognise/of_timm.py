"""timm's steps as augmentations: its crop, its RandAugment and AutoAugment, and its erasing."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from PIL.Image import Resampling

from loaders.pixels.augment import policies
from loaders.pixels.augment.choices import Always, AnyOf, InOrder, SomeOf, Sometimes, between
from loaders.pixels.augment.erasing import Erasing
from loaders.pixels.augment.geometry import RandomResizedCrop
from loaders.pixels.augment.policies import Effect, Matrix, Operation, Plain, Warp, either_way
from loaders.pixels.drawn import Augmentation, Drawn
from loaders.pixels.pictures import Size
from loaders.pixels.recognise.of_torchvision import resizing_filter
from loaders.pixels.recognise.settings import (
    Context,
    NotFused,
    colour_of,
    filter_of,
    require,
    size_of,
    timm_name,
)
from prep.kernel import steps

_FULL_LEVEL = 10
_NORMAL = NormalDist()


def augmentation(step: Any, context: Context) -> Augmentation:
    """Of a step that takes and gives a PIL image."""
    require(not context.is_tensor)
    match timm_name(step):
        case "RandomResizedCropAndInterpolation":
            filters = tuple(resizing_filter(step, one, context) for one in _several(step.interpolation))
            return RandomResizedCrop(size_of(step.size), tuple(step.scale), tuple(step.ratio), filters)
        case "RandAugment" if not context.is_followed:
            operations = tuple(map(_operation, step.ops))
            if step.choice_weights is None:
                return AnyOf(operations, step.num_layers)
            return SomeOf(operations, tuple(map(float, step.choice_weights)), step.num_layers)
        case "AutoAugment" if not context.is_followed:
            return AnyOf(tuple(InOrder(tuple(map(_operation, several))) for several in step.policy))
    raise NotFused


def erasing(step: Any) -> Augmentation:
    """Of a step that takes the finished image."""
    require(timm_name(step) == "RandomErasing")
    narrowest, widest = map(math.exp, step.log_aspect_ratio)
    patches = Erasing(
        (step.min_area, step.max_area),
        (narrowest, widest),
        "noise" if step.per_pixel else "random colour" if step.rand_color else (0.0,),
        range(step.min_count, step.max_count + 1),
    )
    return Sometimes(step.probability, patches)


def _several(choice: Any) -> tuple[Any, ...]:
    return tuple(choice) if isinstance(choice, list | tuple) else (choice,)


def _solarise_add(addition: float) -> steps.Step:
    return steps.BrightenBelow(128, int(addition))


def _desaturate(amount: float) -> steps.Step:
    return steps.Saturation(min(max(1 - amount, 0), 1))


def _blur_up_to(amount: float, image: Drawn) -> steps.Step:
    return steps.BoxBlur(between((0.1, 2 * amount), image.chance))


def _shift_x_by_part(part: float, size: Size) -> Matrix:
    return policies.shift_x(part * size.width, size)


def _shift_y_by_part(part: float, size: Size) -> Matrix:
    return policies.shift_y(part * size.height, size)


# By the names of timm's functions.
_FIXED: dict[str | None, steps.Step] = {
    "auto_contrast": steps.Autocontrast(),
    "equalize": steps.Equalise(),
    "invert": steps.Solarise(0),
}
_MATRICES: dict[str | None, Callable[[float, Size], Matrix]] = {
    "rotate": policies.rotate,
    "shear_x": policies.shear_x,
    "shear_y": policies.shear_y,
    "translate_x_abs": policies.shift_x,
    "translate_y_abs": policies.shift_y,
    "translate_x_rel": _shift_x_by_part,
    "translate_y_rel": _shift_y_by_part,
}
_EFFECTS: dict[str | None, Effect] = {
    "brightness": Plain(steps.Brightness),
    "color": Plain(steps.Saturation),
    "contrast": Plain(steps.Contrast),
    "desaturate": Plain(_desaturate),
    "gaussian_blur": Plain(steps.BoxBlur),
    "gaussian_blur_rand": _blur_up_to,
    "posterize": Plain(policies.posterise),
    "sharpness": Plain(steps.Sharpness),
    "solarize": Plain(steps.Solarise),
    "solarize_add": Plain(_solarise_add),
}
# These take no random sign, so they are called as they are.
_UNSIGNED = {
    f"_{name}_level_to_arg"
    for name in (
        *("enhance", "minmax", "posterize", "posterize_increasing", "posterize_original"),
        *("solarize", "solarize_add", "solarize_increasing"),
    )
}


def _operation(op: Any) -> Augmentation:
    require(timm_name(op) == "AugmentOp")
    name = timm_name(op.aug_fn)
    if name in _FIXED:
        return Sometimes(op.prob, Always(_FIXED[name]))
    effect = _EFFECTS.get(name)
    if name in _MATRICES:
        allowed = (Resampling.NEAREST, Resampling.BILINEAR, Resampling.BICUBIC)
        filters = tuple(filter_of(one, *allowed) for one in _several(op.kwargs["resample"]))
        require(len(fill := op.kwargs["fillcolor"]) == 3)  # Pillow reads one number as a red
        effect = Warp(_MATRICES[name], filters, colour_of(fill))
    if effect is None:
        raise NotFused
    return Sometimes(op.prob, Operation(effect, _amount(op)))


@dataclass(frozen=True)
class _Level:
    mean: float
    deviation: float
    """Infinite for any level up to the mean."""
    most: float

    def draw(self, image: Drawn) -> float:
        level = self.mean
        if self.deviation == math.inf:
            level *= image.chance()
        elif self.deviation > 0:
            level += self.deviation * _NORMAL.inv_cdf(image.chance() or 0.5)
        return max(0.0, min(level, self.most))


@dataclass(frozen=True)
class _Signed:
    level: _Level
    at_full_level: float
    is_factor: bool = False

    def __call__(self, image: Drawn) -> float:
        amount = either_way(self.level.draw(image) / _FULL_LEVEL * self.at_full_level, image)
        return max(0.1, 1 + amount) if self.is_factor else amount


@dataclass(frozen=True)
class _Unsigned:
    level: _Level
    to_arguments: Callable[[float, None], tuple[float]]

    def __call__(self, image: Drawn) -> float:
        return self.to_arguments(self.level.draw(image), None)[0]


def _amount(op: Any) -> _Signed | _Unsigned:
    level = _Level(op.magnitude, op.magnitude_std, op.magnitude_max or _FULL_LEVEL)
    match name := timm_name(getattr(op.level_fn, "func", op.level_fn)):  # it may be a `partial`
        case "_enhance_increasing_level_to_arg":
            return _Signed(level, 0.9, is_factor=True)
        case "_rotate_level_to_arg":
            return _Signed(level, 30)
        case "_shear_level_to_arg":
            return _Signed(level, 0.3)
        case "_translate_abs_level_to_arg" if "translate_const" in op.hparams:
            return _Signed(level, op.hparams["translate_const"])
        case "_translate_rel_level_to_arg":
            return _Signed(level, op.hparams.get("translate_pct", 0.45))
    require(name in _UNSIGNED)
    return _Unsigned(level, op.level_fn)
