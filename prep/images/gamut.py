"""Colour spaces that a file names by number (ITU-T H.273), without an ICC profile."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from prep.images.model import Undecodable

_SRGB, _WHITE = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06)), (0.3127, 0.3290)
_WIDE = {
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),  # BT.2020
    12: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),  # Display P3
}
_NEAR_SRGB = (0, 1, 2, 4, 5, 6, 7, 22)  # Unspecified, sRGB's own, and those of television.
_HDR_CURVES = (8, 16, 18)  # Linear, PQ and HLG.


def wide_gamut(codes: bytes) -> int | None:
    """The primaries, from a file's codes for them and for its curve, if they call for `from_wide_gamut`."""
    if len(codes) < 2:
        return None
    if codes[1] in _HDR_CURVES or codes[0] not in (*_NEAR_SRGB, *_WIDE):
        raise Undecodable(
            "the image is HDR or in a rare colour space, and has no ICC profile; convert it to sRGB"
        )
    return codes[0] if codes[0] in _WIDE else None


def from_wide_gamut(primaries: int, image: Image.Image) -> Image.Image:
    """An RGB image in sRGB. Colours that it cannot show are clipped."""
    values = np.asarray(image, np.float32) / 255
    light = np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    return Image.fromarray(coded(np.einsum("ij,yxj->yxi", _to_srgb(primaries), light).clip(0, 1)))


def coded(light: NDArray[np.floating]) -> NDArray[np.uint8]:
    """The values that sRGB has for light from 0 to 1."""
    values = np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
    rounded: NDArray[np.uint8] = np.rint(values * 255).astype(np.uint8)
    return rounded


@cache
def _to_srgb(primaries: int) -> NDArray[np.floating]:
    return np.linalg.solve(_to_xyz(_SRGB), _to_xyz(_WIDE[primaries]))


def _to_xyz(corners: tuple[tuple[float, float], ...]) -> NDArray[np.floating]:
    *columns, white = ((x / y, 1, (1 - x - y) / y) for x, y in (*corners, _WHITE))
    matrix = np.array(columns).T
    scaled: NDArray[np.floating] = matrix * np.linalg.solve(matrix, white)
    return scaled
