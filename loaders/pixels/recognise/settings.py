"""Reading what a library's step is, and how it is set, without importing the library."""

from numbers import Integral
from typing import Any, NamedTuple

from PIL.Image import Resampling

from loaders.pixels.pictures import Size
from prep.kernel.steps import Colour


class NotFused(Exception):
    """The step, as it is set, is not one that the kernel reproduces."""


class Context(NamedTuple):
    """Where a step stands."""

    tensor_type: type | None
    """What the library would be holding: a tensor of bytes of this type, or else a PIL image."""
    is_followed: bool
    """Other fields lie on the image. They can follow only plain crops, resizes and flips."""

    @property
    def is_tensor(self) -> bool:
        return self.tensor_type is not None


def require(condition: object) -> None:
    if not condition:
        raise NotFused


def is_patched(step: object) -> bool:
    """Whether it has been given a method or a table in place of its class's, and so is the user's own."""
    inherited = (getattr(type(step), name, None) for name in getattr(step, "__dict__", ()))
    return any(callable(one) or isinstance(one, dict) for one in inherited)


def name_in(package: str, thing: Any) -> str | None:
    """The name of a function, or of an object's class, if this package defines it. A subclass has none."""
    named = thing if hasattr(thing, "__code__") else type(thing)
    is_theirs = str(named.__module__).startswith(package) and not is_patched(thing)
    return str(named.__name__) if is_theirs else None


def torchvision_name(step: object) -> str | None:
    return name_in("torchvision.transforms.", step)


def timm_name(step: object) -> str | None:
    return name_in("timm.data.", step)


def is_v2(step: object) -> bool:
    return any(kind.__module__.startswith("torchvision.transforms.v2") for kind in type(step).mro())


def name_of(step: object) -> str:
    return getattr(step, "__name__", type(step).__name__)


def sides_of(size: Any) -> list[int]:
    return [int(size)] if isinstance(size, Integral) else list(map(int, size))


def size_of(size: Any) -> Size:
    sides = sides_of(size)
    return Size(sides[0], sides[-1])


def filter_of(interpolation: Any, *allowed: Resampling) -> Resampling:
    """From torchvision's mode, its name or Pillow's number."""
    mode = getattr(interpolation, "value", interpolation)
    for filter in allowed:
        if mode in (filter.value, filter.name.lower()):
            return filter
    raise NotFused


def colour_of(fill: Any) -> Colour:
    values = list(fill) if isinstance(fill, list | tuple) else [0 if fill is None else fill]
    require(len(values) in (1, 3) and all(isinstance(one, int | float) and 0 <= one <= 255 for one in values))
    red, green, blue = map(int, values * (3 // len(values)))
    return red, green, blue
