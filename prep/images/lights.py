"""Convert by an ordinary RGB profile seven times as fast as LittleCMS does, with tables that it fills.

Such a profile is three curves and a matrix, so a pixel's light is the sum of what each channel gives alone.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from prep import kernel
from prep.images.decode.source import Band
from prep.images.gamut import coded

_PERCEPTUAL = 0  # the intent that Pillow asks for


def by_lights(profile: bytes, probe: Band, expected: Band) -> Callable[[Band], Band] | None:
    """The conversion, if it makes the RGB pixels `expected` of `probe`, to within a level."""
    if kernel.MISSING:
        return None
    from imagecodecs import CmsError, cms_profile, cms_transform

    alone = np.eye(3, dtype=np.float32)[:, None] * np.linspace(0, 1, 256, dtype=np.float32)[:, None]
    try:  # Floats come back unclipped, which a sum needs.
        light = cms_transform(alone, profile, cms_profile("linearrgb"), colorspace="rgb", intent=_PERCEPTUAL)
    except CmsError:
        return None
    light[1:] -= light[0, 0]  # Black counts once.
    lights = np.zeros((3, 256, 4), np.float32)
    lights[..., :3] = light * (kernel.LIGHT_STEPS - 1)
    convert = partial(kernel.mix_lights, lights, _coding())
    found = convert(np.dstack([probe, probe[..., 0]]))[..., :3]
    return convert if np.abs(found.astype(np.int16) - expected).max() <= 1 else None


@cache
def _coding() -> NDArray[np.uint8]:
    return coded(np.linspace(0, 1, kernel.LIGHT_STEPS))
