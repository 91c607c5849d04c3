"""What a picture shows in front of a backdrop that it shares with many others.

The backdrop is the median of some thumbnails of one framing. A picture is laid over it, its tones are
matched, and what then differs is its *foreground*. Two pictures are one shot if the foreground of one is all
there in the other, which may add a watermark or a border of its own.
"""

from dataclasses import dataclass
from functools import cache
from operator import itemgetter

import cv2
import numpy as np
from numpy.typing import NDArray

from prep.stages.dedupe.pixels.align import TIE_SCORE, Affine, align, refine
from prep.stages.dedupe.pixels.decode import Pixels, rescale
from prep.stages.dedupe.pixels.regions import SIDE
from prep.stages.dedupe.pixels.signature import WORDS, Codes

_LEAST_SCORE = 0.4  # lower than a tie's, since a large foreground hides much of the backdrop
_SAME_FRAMING = 3.0  # pixels by which a corner may move
_NOISE = 6.0  # grey levels
_EDGE_SLACK = 0.6  # pixels by which an edge may be out of place
_FULL_STRENGTH = 12.0  # grey levels beyond those two
_LEAST_MARK = 1.0  # pixels at full strength
_MOST_LOST = 0.05
_LEAST_SHARED = 0.15
_CODE_SIDE = SIDE // 2
_CORNERS = np.array([[0, SIDE, 0, SIDE], [0, 0, SIDE, SIDE], [1, 1, 1, 1]])


@dataclass(frozen=True)
class Foreground:
    levels: Pixels
    """By how much each pixel of the backdrop is lighter in the picture."""
    slack: Pixels
    """How much of that may be noise or resampling. It is infinite where the picture does not reach."""


@dataclass(frozen=True)
class Backdrop:
    pixels: Pixels
    model: np.void
    """The signature of one picture in the backdrop's framing."""

    def locate(self, signature: np.void) -> Affine | None:
        """The map from the backdrop into a thumbnail, if that shows it."""
        thumbnail = signature["thumbnail"].astype(np.float32)
        score, warp = refine(self.pixels, thumbnail, np.eye(3))
        if score < TIE_SCORE:
            lines_up, start = align(self.model, signature)
            if lines_up:
                score, warp = max((score, warp), refine(self.pixels, thumbnail, start), key=itemgetter(0))
        return warp if score >= _LEAST_SCORE else None

    def shows_one_shot(self, thumbnails: Pixels, warps: NDArray[np.float32]) -> bool:
        """Of two pictures that `locate` has found."""
        (a, b), (to_a, to_b) = thumbnails.astype(np.float32), warps
        # A large foreground pulls each fit to the backdrop its own way, so the two are fitted to each other.
        score, a_to_b = refine(a, b, to_b @ np.linalg.inv(to_a))
        return bool(score) and _agree(self.subtract(a, to_a), self.subtract(b, a_to_b @ to_a))

    def subtract(self, thumbnail: Pixels, warp: Affine) -> Foreground:
        picture, backdrop = _smooth(_laid_over(thumbnail, warp)), _smooth(self.pixels)
        inside = _laid_over(np.ones_like(thumbnail), warp, cv2.BORDER_CONSTANT) > 0.99
        inside = cv2.erode(inside.astype(np.uint8), np.ones((3, 3), np.uint8), borderValue=0) > 0
        expected = _in_the_tones_of(picture, backdrop, inside)
        gain = max(float(expected[inside].std() / backdrop[inside].std()), 0.25)
        steepness = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) / 2
        slack = _NOISE + _EDGE_SLACK * steepness / gain
        return Foreground((picture - expected) / gain, np.where(inside, slack, np.inf))


def backdrop_of(model: np.void, others: NDArray[np.void], least: float) -> Backdrop | None:
    """What the signatures `others` have in common, if at least `least` are in the framing of `model`."""
    fixed, layers = model["thumbnail"].astype(np.float32), []
    for thumbnail in others["thumbnail"].astype(np.float32):
        score, warp = refine(fixed, thumbnail, np.eye(3))
        if score >= _LEAST_SCORE and is_same_framing(warp):
            layers.append(_laid_over(thumbnail, warp))
    return Backdrop(np.median(layers, axis=0), model) if len(layers) >= least else None


def is_same_framing(warp: Affine) -> bool:
    return bool(np.abs(warp @ _CORNERS - _CORNERS).max() <= _SAME_FRAMING)


def _agree(a: Foreground, b: Foreground) -> bool:
    slack = np.maximum(a.slack, b.slack)
    differs = _strength(a.levels - b.levels, slack)
    if differs.sum() < _LEAST_MARK:
        return True
    marks = [_strength(one.levels, slack) for one in (a, b)]
    return any(
        np.minimum(differs, own).sum() <= _MOST_LOST * own.sum() and own.sum() >= _LEAST_SHARED * other.sum()
        for own, other in (marks, marks[::-1])
    )


def code(foreground: Foreground) -> Codes:
    """Like foregrounds get close codes, and all that are empty get the same."""
    marks = _strength(foreground.levels, foreground.slack)
    if marks.sum() < _LEAST_MARK:
        return np.ones(WORDS, np.uint64)
    coarse = rescale((marks * np.sign(foreground.levels)).astype(np.float32), _CODE_SIDE, _CODE_SIDE)
    return np.packbits(_directions() @ coarse.ravel() > 0).view("<u8")


@cache
def _directions() -> Pixels:
    # RandomState's stream is frozen across NumPy versions.
    return np.random.RandomState(0).standard_normal((64 * WORDS, _CODE_SIDE**2)).astype(np.float32)


def _strength(levels: Pixels, slack: Pixels) -> Pixels:
    """How surely each pixel is a real difference, from 0 to 1."""
    strength: Pixels = np.clip((np.abs(levels) - slack) / _FULL_STRENGTH, 0, 1)
    return strength


def _in_the_tones_of(picture: Pixels, backdrop: Pixels, inside: Pixels) -> Pixels:
    """The backdrop under the tone curve that fits most of the picture, and so ignores its foreground."""
    powers = np.vander(backdrop.ravel() / 128.0 - 1, 4).astype(np.float64)
    known, levels = powers[inside.ravel()], picture[inside]
    weights = np.ones(len(levels))
    for _ in range(5):
        weighted = known.T * weights
        curve = np.linalg.lstsq(weighted @ known, weighted @ levels)[0]
        weights = 1 / (1 + ((known @ curve - levels) / _NOISE) ** 2)
    toned: Pixels = (powers @ curve).reshape(backdrop.shape).astype(np.float32)
    return toned


def _laid_over(thumbnail: Pixels, warp: Affine, border: int = cv2.BORDER_REPLICATE) -> Pixels:
    grey, flags = thumbnail.astype(np.float32), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(grey, warp[:2], (SIDE, SIDE), flags=flags, borderMode=border)


def _smooth(grey: Pixels) -> Pixels:
    return cv2.GaussianBlur(grey, (5, 5), 0.8)
