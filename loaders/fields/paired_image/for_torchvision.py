"""A pair in torchvision's v2 transforms, none of whose own types may differ from the image in size.

So it has a type of its own. The functionals that move pixels get a kernel for it, which restates their
arguments in the pair's pixels. Those that change colours get none, and so pass it by.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional

from loaders.fields.paired_image.pair import scaled_crop, times
from loaders.pixels.augment.geometry import CenterCrop
from loaders.pixels.pictures import Size
from loaders.pixels.recognise import name_of, torchvision_name
from loaders.pixels.recognise.settings import sides_of, size_of
from prep.kernel.steps import Crop

_CONVERSIONS = ("ConvertImageDtype", "Normalize", "ToDtype")
# These pick out the image themselves, and give other types no chance to follow.
_FOR_IMAGES_ALONE = frozenset(
    {"AugMix", "AutoAugment", "CutMix", "FiveCrop", "MixUp", "RandAugment", "TenCrop", "TrivialAugmentWide"}
)


class Marked(tv_tensors.TVTensor):  # type: ignore[misc]
    frame: Size
    """The size that its image has now."""
    scale: float
    holds_values: bool

    @classmethod
    def of(cls, pixels: torch.Tensor, frame: Size, scale: float, holds_values: bool) -> "Marked":
        marked = pixels.as_subclass(cls)
        marked.frame, marked.scale, marked.holds_values = frame, scale, holds_values
        return marked

    def through(self, function: Callable[..., Any], frame: Size, **options: Any) -> "Marked":
        """After a functional that leaves its image with this size. Values are never blended or made up."""
        if self.holds_values:
            is_resize = function is functional.resize
            nearest = InterpolationMode.NEAREST_EXACT if is_resize else InterpolationMode.NEAREST
            options |= {
                name: own for name, own in (("interpolation", nearest), ("fill", 0)) if name in options
            }
        moved = self.of(
            function(self.as_subclass(torch.Tensor), **options), frame, self.scale, self.holds_values
        )
        if moved.shape[-2:] == (wanted := times(frame, self.scale)):
            return moved
        return moved.through(functional.resize, frame, size=wanted, interpolation=InterpolationMode.BILINEAR)

    def scaled(self, lengths: Sequence[float] | None) -> list[float] | None:
        return None if lengths is None else [length * self.scale for length in lengths]

    def frame_after(self, function: Callable[..., Any], **options: Any) -> Size:
        return Size(*function(torch.zeros(1, *self.frame, dtype=torch.uint8), **options).shape[-2:])


def _kernel(function: Callable[..., Any]) -> Callable[[Callable[..., Marked]], Callable[..., Marked]]:
    return functional.register_kernel(function, Marked)  # type: ignore[no-any-return]


@_kernel(functional.horizontal_flip)
def _mirrored(pair: Marked) -> Marked:
    return pair.through(functional.horizontal_flip, pair.frame)


@_kernel(functional.vertical_flip)
def _upside_down(pair: Marked) -> Marked:
    return pair.through(functional.vertical_flip, pair.frame)


@_kernel(functional.crop)
def _cropped(pair: Marked, top: int, left: int, height: int, width: int) -> Marked:
    own = scaled_crop(Crop(top, left, height, width), pair.frame, Size(*pair.shape[-2:]))
    return pair.through(
        functional.crop, Size(height, width), **dict(zip(Crop._fields[:4], own, strict=False))
    )


@_kernel(functional.center_crop)
def _centred(pair: Marked, output_size: Any) -> Marked:
    return _cropped(pair, *CenterCrop(size_of(output_size)).window(pair.frame)[:4])


@_kernel(functional.resize)
def _resized(pair: Marked, size: Any, max_size: int | None = None, **options: Any) -> Marked:
    frame = pair.frame_after(functional.resize, size=size, max_size=max_size)
    options.setdefault("interpolation", InterpolationMode.BILINEAR)
    return pair.through(functional.resize, frame, size=times(frame, pair.scale), **options)


@_kernel(functional.resized_crop)
def _cropped_and_resized(
    pair: Marked, top: int, left: int, height: int, width: int, **options: Any
) -> Marked:
    return _resized(_cropped(pair, top, left, height, width), **options)


@_kernel(functional.pad)
def _padded(pair: Marked, padding: Any, **options: Any) -> Marked:
    left, top, right, bottom = (sides := sides_of(padding)) * (4 // len(sides))
    frame = Size(top + pair.frame.height + bottom, left + pair.frame.width + right)
    (height, width), left, top = times(frame, pair.scale), round(left * pair.scale), round(top * pair.scale)
    own = [left, top, width - left - pair.shape[-1], height - top - pair.shape[-2]]
    return pair.through(functional.pad, frame, padding=own, **options)


@_kernel(functional.rotate)
def _rotated(pair: Marked, angle: float, expand: bool = False, center: Any = None, **options: Any) -> Marked:
    frame = (
        pair.frame_after(functional.rotate, angle=angle, expand=True, center=center) if expand else pair.frame
    )
    return pair.through(
        functional.rotate, frame, angle=angle, expand=expand, center=pair.scaled(center), **options
    )


@_kernel(functional.affine)
def _skewed(pair: Marked, translate: Any, center: Any = None, **options: Any) -> Marked:
    own = {"translate": pair.scaled(translate), "center": pair.scaled(center)}
    return pair.through(functional.affine, pair.frame, **own, **options)


@_kernel(functional.perspective)
def _tilted(
    pair: Marked, startpoints: Any, endpoints: Any, coefficients: Any = None, **options: Any
) -> Marked:
    points = {"startpoints": startpoints, "endpoints": endpoints}
    options |= {name: own and list(map(pair.scaled, own)) for name, own in points.items()}
    if coefficients is not None:  # of (a x + b y + c, d x + e y + f) / (g x + h y + 1)
        coefficients = [
            one * pair.scale**power
            for one, power in zip(coefficients, (0, 0, 1, 0, 0, 1, -1, -1), strict=True)
        ]
    return pair.through(functional.perspective, pair.frame, coefficients=coefficients, **options)


@_kernel(functional.elastic)
def _warped(pair: Marked, displacement: torch.Tensor, **options: Any) -> Marked:
    """A displacement is in fractions of the sides, and so only needs the pair's size."""
    own = torch.nn.functional.interpolate(displacement.permute(0, 3, 1, 2), pair.shape[-2:], mode="bilinear")
    return pair.through(functional.elastic, pair.frame, displacement=own.permute(0, 2, 3, 1), **options)


def check_followed(transform: Any, name: str) -> None:
    if step := next(
        (step for step in _steps(transform) if torchvision_name(step) in _FOR_IMAGES_ALONE), None
    ):
        raise ValueError(f"{name_of(step)} may move an image's pixels and not its {name}'s: leave it out.")


def converted(picture: torch.Tensor, transform: Any) -> torch.Tensor:
    """In the type and the range that the transform gives the image."""
    for step in _steps(transform):
        if (name := torchvision_name(step)) == "ToTensor":
            picture = functional.to_dtype(picture, torch.get_default_dtype(), scale=True)
        elif name in _CONVERSIONS:
            picture = step(tv_tensors.Image(picture)).as_subclass(torch.Tensor)
    return picture


def _steps(transform: Any) -> Iterator[Any]:
    yield transform
    for step in getattr(transform, "transforms", ()):
        yield from _steps(step)
