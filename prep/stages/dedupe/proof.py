"""The pixel proofs that a drop needs, made in colour on the stored images.

Re-encoding and rescaling leave a small error that is spread over the picture and grows with the local
contrast. A different picture leaves a large error, and an edit leaves a concentrated one. So a copy must
be close on average, close at its worst place, and not much worse there than elsewhere.
"""

import cv2
import numpy as np

from prep.stages.dedupe.align import Affine, overlap, refine
from prep.stages.dedupe.pixels import Pixels, rescale
from prep.stages.dedupe.regions import SIDE

# Errors are in grey levels per level of local contrast, which is taken to lie within these bounds.
_LEAST_CONTRAST, _MOST_CONTRAST = 12, 48
_WORST_ERROR = 0.35
_TYPICAL_ERROR = 0.14
_ERROR_OF_WHOLE = 0.15  # as a share of the whole picture's contrast, so that faint pictures must agree too
_GRAIN = 0.36  # unsmoothed; more than this nearly everywhere is added noise, not compression
_COLOUR_LEVELS = 7
_TINY = 64
_MOST_PIXELS = 2_000_000

_FINE = 2 * SIDE
_VARIANT_SCORE = 0.9  # different shots of one face reach almost this
_RECOLOURED_SHARE = 0.02


def is_copy(a: Pixels, b: Pixels, shrink: float = 1) -> bool:
    """Whether two RGB images are one picture in one framing, but for compression and scale.

    They are compared at the smaller one's size divided by `shrink`, for a caller who knows that an image was
    enlarged and holds less detail than its size suggests.
    """
    height, width = min(a.shape[:2], b.shape[:2])
    shrink = max(shrink, (height * width / _MOST_PIXELS) ** 0.5)
    height, width = max(1, round(height / shrink)), max(1, round(width / shrink))
    a, b = (cv2.cvtColor(rescale(image, width, height), cv2.COLOR_RGB2YCrCb) for image in (a, b))
    luma_a, luma_b = (cv2.extractChannel(image, 0).astype(np.float32) for image in (a, b))
    squared_error = cv2.GaussianBlur(luma_a - luma_b, (5, 5), 1.0) ** 2
    # In a tiny picture the whole subject is a few pixels, and different subjects come close.
    leniency = 1 if min(height, width) >= _TINY else 0.5
    luma = (luma_a + luma_b) / 2
    if cv2.mean(squared_error)[0] ** 0.5 > leniency * _ERROR_OF_WHOLE * cv2.meanStdDev(luma)[1].item():
        return False

    contrast = np.sqrt(np.maximum(_local(luma * luma) - _local(luma) ** 2, 0))
    grain = np.sqrt(np.maximum(_local((luma_a - luma_b) ** 2), 0)) / (contrast + _LEAST_CONTRAST)
    if np.mean(grain > _GRAIN) > 0.5:
        return False
    error = np.sqrt(np.maximum(_local(squared_error), 0))
    error /= np.minimum(contrast + _LEAST_CONTRAST, _MOST_CONTRAST)
    busy = np.sort(error[contrast >= min(contrast.mean(), contrast.max())])
    typical = busy[len(busy) * 9 // 10]
    if typical > leniency * _TYPICAL_ERROR or error.max() > min(leniency * _WORST_ERROR, 0.06 + 6 * typical):
        return False

    tint = np.abs(_local(cv2.subtract(a, b, dtype=cv2.CV_32F), 12)[:, :, 1:])
    return bool(tint.max() <= _COLOUR_LEVELS and tint.mean() <= min(2, 0.25 * luma.std()))


def is_variant(a: Pixels, b: Pixels, warp: Affine) -> bool:
    """Whether two RGB pictures, whose thumbnails `warp` lines up, also agree in fine detail and colour."""
    if abs(np.linalg.det(warp)) < 1:
        a, b, warp = b, a, np.linalg.inv(warp).astype(np.float64)
    a, b = (cv2.cvtColor(rescale(x, _FINE, _FINE), cv2.COLOR_RGB2YCrCb).astype(np.float32) for x in (a, b))
    double = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]])
    score, warp = refine(a[:, :, 0], b[:, :, 0], double @ warp @ np.linalg.inv(double))
    if score < _VARIANT_SCORE or (shared := overlap(a, b, warp)) is None:
        return False
    a, b = (cv2.blur(image, (5, 5))[shared.mask > 0] for image in (shared.fixed, shared.moved))
    tint_a, tint_b = a[:, 1:] - 128, b[:, 1:] - 128
    strength_a, strength_b = np.hypot(*tint_a.T), np.hypot(*tint_b.T)
    if min(strength_a.max(), strength_b.max()) < 2 and np.abs(a[:, 0] - b[:, 0]).max() <= _COLOUR_LEVELS:
        return True  # one is the other in greyscale
    gain = (a[:, 0].mean() + 1) / (b[:, 0].mean() + 1)  # a lighter picture has stronger colours
    recoloured = np.hypot(*(tint_a - gain * tint_b).T) > _COLOUR_LEVELS + 0.15 * strength_a
    return bool(recoloured.mean() <= _RECOLOURED_SHARE)


def _local(values: Pixels, side: int = 6) -> Pixels:
    """Means over overlapping windows."""
    return cv2.blur(values, (side, side))[:: side // 2, :: side // 2]
