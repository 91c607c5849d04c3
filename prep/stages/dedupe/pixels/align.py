"""Decide from two thumbnails whether they show the same shot.

The best matching pair of regions gives a first alignment, which an affine fit refines. The score is then the
correlation of fine detail over the overlap, with contrast levelled so that every textured place has an equal
say and one strong outline cannot carry the vote. It is taken in two bands and the lower one counts: a
difference of Gaussians, and the mixed derivative, which is blind to the rows and columns that pages of one
layout share. Pictures with few details, such as handwritten digits, agree by chance more easily, so their
correlation is marked down as its standard error grows.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from prep.stages.dedupe.pixels.decode import Pixels
from prep.stages.dedupe.pixels.regions import SIDE, view_frames
from prep.stages.dedupe.pixels.signature import cost_of_turning, distances

Affine = NDArray[np.floating]
"""A 3x3 map from the pixels of one picture to those of another."""

TIE_SCORE = 0.62
"""The score from which two pictures count as one shot. Unrelated look-alikes reach about 0.5."""

_WORST_STARTS = (40, 24)
"""In bits: of the closest pair of regions, and of the next, which chance must not be able to explain."""
_NEVER = 255
_LEAST_FIT = 0.45
_LEAST_SIDE = 20
_LEAST_SHARED = 0.4  # of the picture that shows less
_DOUBT = 10.0  # pixels of imagined disagreement, which keep a correlation below 1
_ENOUGH_DETAILS = 850
_TO_PIXELS = np.array([[SIDE / 2, 0, SIDE / 2 - 0.5], [0, SIDE / 2, SIDE / 2 - 0.5], [0, 0, 1]])
_TO_FRAME = np.linalg.inv(_TO_PIXELS)
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 3e-3)


@dataclass(frozen=True)
class Overlap:
    """Two pictures on one grid, cut to the box around what they share."""

    fixed: Pixels
    moved: Pixels
    mask: Pixels
    corner: Affine
    """From the box back into the fixed picture."""


def align(a: np.void, b: np.void) -> tuple[float, Affine]:
    """The score of two signatures' pictures, 0 if they do not line up, and the map from `a` to `b`."""
    best: tuple[float, Affine] = 0.0, np.eye(3)
    first, second = a["thumbnail"].astype(np.float32), b["thumbnail"].astype(np.float32)
    for start in _starts(a, b):
        # Compare at the coarser of the two resolutions: that of the picture that shows more.
        if _zoom(start) >= 1:
            score, warp = refine(first, second, start)
        else:
            score, warp = refine(second, first, np.linalg.inv(start))
            warp = np.linalg.inv(warp)
        if score > best[0]:
            best = score, warp
        if score >= TIE_SCORE:
            break
    return best


def overlap(wide: Pixels, close: Pixels, warp: Affine) -> Overlap | None:
    """Lay the square picture `close` over `wide`, unless they share too little to judge by."""
    side = len(wide)
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    mask = cv2.warpAffine(np.ones((side, side), np.uint8), warp[:2], (side, side), flags=flags)
    x, y, width, height = cv2.boundingRect(mask)
    shared = cv2.countNonZero(mask) * max(1, _zoom(warp)) / side**2
    if min(width, height) < _LEAST_SIDE or shared < _LEAST_SHARED:
        return None
    steps = np.hypot(warp[:2, 0], warp[:2, 1])
    if steps.max() > 1.2:  # sampling it that sparsely would alias
        sigma = 0.45 * float(np.sqrt(max(steps.prod() - 1, 0.01)))
        close = cv2.GaussianBlur(close, (0, 0), sigma)
    corner = np.array([[1.0, 0, x], [0, 1, y], [0, 0, 1]])
    flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (width, height)
    moved = cv2.warpAffine(close, (warp @ corner)[:2], size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    box = np.s_[y : y + height, x : x + width]
    return Overlap(wide[box], moved, mask[box], corner)


def _agreement(a: Pixels, b: Pixels, mask: Pixels) -> float:
    """The score of two grey pictures that are already lined up."""
    inner = cv2.erode(mask, np.ones((7, 7), np.uint8), borderValue=0) > 0
    correlation = 1.0
    for band_a, band_b in zip(_bands(a), _bands(b), strict=True):
        x, y = _levelled(band_a) * inner, _levelled(band_b) * inner
        energy = cv2.norm(x) * cv2.norm(y) + _DOUBT
        correlation = min(correlation, float(np.vdot(x, y)) / energy)
    # How quickly the last band varies, across and down, counts the independent details in it.
    details = cv2.norm(np.diff(x + y, axis=0)) * cv2.norm(np.diff(x + y, axis=1)) / 4
    return math.tanh(math.atanh(correlation) * min(1, math.sqrt(details / _ENOUGH_DETAILS)))


def _starts(a: np.void, b: np.void) -> list[Affine]:
    """First guesses from the closest views and from the closest spots, the likelier first."""
    guesses = []
    turning = cost_of_turning(a["poses"][:, None], b["poses"])
    for codes_a, frames_a, codes_b, frames_b, cost in (
        (a["views"], view_frames(int(a["shape"])), b["views"], view_frames(int(b["shape"])), 0),
        (a["spots"], a["spot_frames"], b["spots"], b["spot_frames"], turning),
    ):
        apart = distances(codes_a[:, None], codes_b) + cost
        apart[codes_a[:, 0] == 0] = apart[:, codes_b[:, 0] == 0] = _NEVER
        for worst in _WORST_STARTS:
            i, j = divmod(int(apart.argmin()), len(codes_b))
            if apart[i, j] <= worst:
                guesses.append((int(apart[i, j]), frames_a[i], frames_b[j]))
            apart[i] = apart[:, j] = _NEVER
    return [
        _TO_PIXELS @ _square(frame_b) @ np.linalg.inv(_square(frame_a)) @ _TO_FRAME
        for _, frame_a, frame_b in sorted(guesses, key=lambda guess: guess[0])
    ]


def refine(wide: Pixels, close: Pixels, warp: Affine) -> tuple[float, Affine]:
    """Improve `warp`, which leads from one square grey picture to another. Returns its score, and it."""
    shared = overlap(wide, close, warp)
    if shared is None:
        return 0.0, warp
    # At half the size the fit is quicker and pulls in from further away.
    step = 2 if min(shared.mask.shape) >= 44 else 1
    fixed, moved = (_guide(picture, step) for picture in (shared.fixed, shared.moved))
    mask = np.ascontiguousarray(shared.mask[::step, ::step])
    unmoved = np.eye(2, 3, dtype=np.float32)
    try:
        fit, nudge = cv2.findTransformECC(fixed, moved, unmoved, cv2.MOTION_AFFINE, _STOP, mask, 1)
    except cv2.error:  # how OpenCV says that the fit diverged
        return 0.0, warp
    if not (fit >= _LEAST_FIT and np.abs(nudge[:, :2] - np.eye(2)).max() < 0.3):
        return 0.0, warp
    to_wide = shared.corner @ np.diag([step, step, 1])
    warp = warp @ to_wide @ _square(nudge) @ np.linalg.inv(to_wide)
    shared = overlap(wide, close, warp)
    return (0.0 if shared is None else _agreement(shared.fixed, shared.moved, shared.mask)), warp


def _guide(grey: Pixels, step: int) -> Pixels:
    """The levelled middle frequencies, by which a fit steers."""
    fine = np.ascontiguousarray(cv2.GaussianBlur(grey, (0, 0), 0.7 * step)[::step, ::step])
    return _levelled(fine - cv2.blur(fine, (7, 7)))


def _bands(grey: Pixels) -> tuple[Pixels, Pixels]:
    fine = cv2.GaussianBlur(grey, (5, 5), 0.8)
    return fine - cv2.GaussianBlur(grey, (11, 11), 2.0), cv2.Sobel(fine, cv2.CV_32F, 1, 1)


def _levelled(detail: Pixels) -> Pixels:
    levelled: Pixels = detail / np.sqrt(cv2.blur(detail * detail, (7, 7)) + 0.25)
    return levelled


def _zoom(warp: Affine) -> float:
    return abs(float(warp[0, 0] * warp[1, 1] - warp[0, 1] * warp[1, 0]))


def _square(frame: Pixels) -> Affine:
    matrix = np.eye(3)
    matrix[:2] = frame
    return matrix
