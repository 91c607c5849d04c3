"""The pixel proofs that a drop needs, made in colour on the stored images.

Re-encoding and rescaling leave a small error that is spread over the picture and grows with the local
contrast. A different picture leaves a large error, and an edit leaves a concentrated one. So a copy must
be close on average, close at its worst place, and not much worse there than elsewhere.
"""

import cv2
import numpy as np

from prep.stages.dedupe.pixels.align import Affine, overlap, refine
from prep.stages.dedupe.pixels.decode import Pixels, rescale
from prep.stages.dedupe.pixels.regions import SIDE

# Errors are in grey levels per level of local contrast, which is taken to lie within these bounds.
_LEAST_CONTRAST, _MOST_CONTRAST = 12, 48
_WORST_ERROR = 0.35
_TYPICAL_ERROR = 0.14
_ERROR_OF_WHOLE = 0.15  # as a share of the whole picture's contrast, so that faint pictures must agree too
_FAINT_ERROR = 0.25  # grey levels that ringing around a small object leaves on a plain background
_UNTOUCHED_SHARE = 0.7
_GRAIN = 0.36  # unsmoothed; more than this nearly everywhere is added noise, not compression
_COLOUR_LEVELS = 7
_TINY = 64
_MOST_PIXELS = 2_000_000

_FINE = 2 * SIDE
_VARIANT_SCORE = 0.975  # different shots of one face reach 0.967
_VARIANT_TINT = 4
_RECOLOURED_SHARE = 0.01


def is_copy(a: Pixels, b: Pixels, shrink: float) -> bool:
    """Whether two RGB images are one picture in one framing, but for compression and scale.

    They are compared at the smaller one's size divided by `shrink`, for a caller who knows that an image was
    enlarged and holds less detail than its size suggests.
    """
    height, width = min(a.shape[:2], b.shape[:2])
    shrink = max(shrink, (height * width / _MOST_PIXELS) ** 0.5)
    height, width = max(1, round(height / shrink)), max(1, round(width / shrink))
    a, b = (cv2.cvtColor(rescale(image, width, height), cv2.COLOR_RGB2YCrCb) for image in (a, b))
    luma_a, luma_b = (cv2.extractChannel(image, 0).astype(np.float32) for image in (a, b))
    squared_error = _squared_error(luma_a, luma_b)
    # In a tiny picture the whole subject is a few pixels, and different subjects come close.
    leniency = 1 if min(height, width) >= _TINY else 0.5
    luma = (luma_a + luma_b) / 2
    if cv2.mean(squared_error)[0] ** 0.5 > leniency * _ERROR_OF_WHOLE * cv2.meanStdDev(luma)[1].item():
        return False
    if _differs_faintly(luma_a, luma_b):
        return False

    contrast = np.sqrt(np.maximum(_local(luma * luma) - _local(luma) ** 2, 0))
    grain = np.sqrt(np.maximum(_local((luma_a - luma_b) ** 2), 0)) / (contrast + _LEAST_CONTRAST)
    if np.mean(grain > _GRAIN) > 0.5:
        return False
    error = np.sqrt(np.maximum(_local(squared_error), 0))
    error /= np.minimum(contrast + _LEAST_CONTRAST, _MOST_CONTRAST)
    is_busy = contrast >= min(contrast.mean(), contrast.max())
    # Re-encoding touches all of the detail. If most of it is exactly equal, the rest was edited.
    if grain.any() and np.mean(grain[is_busy] == 0) > _UNTOUCHED_SHARE:
        return False
    busy = np.sort(error[is_busy])
    typical = busy[len(busy) * 9 // 10]
    if typical > leniency * _TYPICAL_ERROR or error.max() > min(leniency * _WORST_ERROR, 0.06 + 6 * typical):
        return False

    tint = np.abs(_local(cv2.subtract(a, b, dtype=cv2.CV_32F), 12)[:, :, 1:])
    return bool(tint.max() <= _COLOUR_LEVELS and tint.mean() <= min(2, 0.25 * luma.std()))


def is_variant(a: Pixels, b: Pixels, warp: Affine) -> bool:
    """Whether two RGB pictures, whose thumbnails `warp` lines up, also agree in fine detail and colour.

    No change of brightness is allowed for, since a lighter picture of a grey shirt is one of a white shirt.
    """
    if abs(np.linalg.det(warp)) < 1:
        a, b, warp = b, a, np.linalg.inv(warp).astype(np.float64)
    a, b = (cv2.cvtColor(rescale(x, _FINE, _FINE), cv2.COLOR_RGB2YCrCb).astype(np.float32) for x in (a, b))
    double = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]])
    score, warp = refine(a[:, :, 0], b[:, :, 0], double @ warp @ np.linalg.inv(double))
    if score < _VARIANT_SCORE or (shared := overlap(a, b, warp)) is None:
        return False
    a, b = (cv2.blur(image, (5, 5))[shared.mask > 0] for image in (shared.fixed, shared.moved))
    tint_a, tint_b = a[:, 1:] - 128, b[:, 1:] - 128
    recoloured = np.hypot(*(tint_a - tint_b).T) > _VARIANT_TINT + 0.1 * np.hypot(*tint_a.T)
    recoloured |= np.abs(a[:, 0] - b[:, 0]) > _COLOUR_LEVELS
    return bool(recoloured.mean() <= _RECOLOURED_SHARE)


def _differs_faintly(a: Pixels, b: Pixels) -> bool:
    """Whether two grey pictures differ once their extremes, such as a marker on a dark scan, are cut off."""
    levels = np.sort(a[::4, ::4] + b[::4, ::4], axis=None) / 2
    tail = len(levels) // 20
    a, b = (image.clip(levels[tail], levels[-1 - tail]) for image in (a, b))
    allowed = max(_FAINT_ERROR, _ERROR_OF_WHOLE * cv2.meanStdDev(a + b)[1].item() / 2)
    return bool(cv2.mean(_squared_error(a, b))[0] ** 0.5 > allowed)


def _squared_error(a: Pixels, b: Pixels) -> Pixels:
    return cv2.GaussianBlur(a - b, (5, 5), 1.0) ** 2


def _local(values: Pixels, side: int = 6) -> Pixels:
    """Means over overlapping windows."""
    return cv2.blur(values, (side, side))[:: side // 2, :: side // 2]
