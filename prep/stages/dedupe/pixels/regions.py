"""The regions of a thumbnail that get a hash each.

A hash forgives a shift of a few percent and no more, so an edited picture is found when some region
of it lines up with some region of the original. Two kinds of region see to that:

- *Views* lie at fixed places: the whole picture, crops, tilts. One of them lines up with the whole
  of a mildly edited copy, however smooth or tiny the picture is.
- *Spots* lie around the picture's strongest blobs, and take their size and direction from the blob.
  They move with the content, so they survive heavy crops, any rotation, bars and stickers.

A region is a *frame*: the 2x3 affine map from the square [-1, 1]^2 into the thumbnail, whose own
corners are at -1 and 1 too. Two regions that match therefore say how the two pictures line up.
"""

import math
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from prep.stages.dedupe.pixels.decode import Pixels

Frames = NDArray[np.float32]

SIDE = 64
"""Thumbnails are this many pixels each way, whatever the shape of the picture."""

VIEWS = 24
SPOTS = 32

BLURS = 1.1 * 2 ** (np.arange(8) / 3)
"""The Gaussian scale space, in thumbnail pixels as they would be if they were square."""

_SPOT_RADIUS = 7.0  # in units of the blob's scale
_SPOT_INSIDE = 0.6  # the share of its radius that must lie within the picture
_LEAST_RESPONSE = 0.15  # in grey levels


def stretch(shape: int) -> float:
    """How many times wider than a square pixel of equal area a thumbnail's pixel is."""
    return float(2 ** (shape / 64))


def shape_of(width: int, height: int) -> int:
    """The aspect ratio in steps of 2%, so that what depends on it alone can be cached."""
    return max(-96, min(96, round(32 * math.log2(width / height))))


@lru_cache(maxsize=256)
def view_frames(shape: int) -> Frames:
    """The fixed views of a picture: first the whole of it, upright and under each flip and quarter turn."""
    frames: list[list[list[float]]] = [
        [[0, x, 0], [y, 0, 0]] if transposed else [[x, 0, 0], [0, y, 0]]
        for transposed in (False, True)
        for y in (1, -1)
        for x in (1, -1)
    ]
    aspect = stretch(shape) ** 2
    boxes = [(side, side, 0.0, 0.0) for side in (0.92, 0.84, 0.77, 0.7)]
    boxes.append((min(1, 1 / aspect), min(1, aspect), 0, 0))
    boxes += [(0.88, 1, 0.12, 0), (0.88, 1, -0.12, 0), (1, 0.88, 0, 0.12), (1, 0.88, 0, -0.12)]
    boxes += [(0.9, 0.9, x, y) for x in (0.1, -0.1) for y in (0.1, -0.1)]
    boxes.append((1, 0.8, 0, 0))
    frames += [[[width, 0, x], [0, height, y]] for width, height, x, y in boxes]
    for degrees in (-7, 7):
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        frames.append([[cos, -sin / aspect, 0], [sin * aspect, cos, 0]])
    return np.array(frames, np.float32)


def scale_space(thumbnail: Pixels, shape: int) -> Pixels:
    """The thumbnail under each of BLURS, round in the picture's true proportions."""
    down, across = _blur_matrices(shape)
    levels: Pixels = (down @ thumbnail.astype(np.float32)).reshape(-1, SIDE, SIDE) @ across
    return levels


@lru_cache(maxsize=256)
def _blur_matrices(shape: int) -> tuple[Pixels, Pixels]:
    def blur(sigma: float) -> Pixels:
        # Sampling the thumbnail has blurred it by about half a pixel already.
        sigma = math.sqrt(max(sigma**2 - 0.2, 0.05))
        identity = np.eye(SIDE, dtype=np.float32)
        return cv2.GaussianBlur(identity, (1, 0), 0, sigmaY=sigma, borderType=cv2.BORDER_REFLECT)

    down = np.concatenate([blur(sigma * stretch(shape)) for sigma in BLURS])
    across = np.stack([blur(sigma / stretch(shape)).T for sigma in BLURS])
    return down, np.ascontiguousarray(across)


def find_spots(levels: Pixels, shape: int) -> tuple[Frames, NDArray[np.intp]]:
    """The frames of up to SPOTS blobs, strongest first, and the level at which each was found."""
    response = np.abs(levels[1:] - levels[:-1])
    nearby = cv2.dilate(response.reshape(-1, SIDE), np.ones((3, 3), np.uint8))
    nearby = nearby.reshape(response.shape)
    ceiling = np.maximum(np.maximum(nearby[1:-1], _floor(shape)), np.maximum(response[:-2], response[2:]))
    peaks = np.flatnonzero(response[1:-1] >= ceiling) + SIDE * SIDE

    steps = np.array([1, SIDE, SIDE * SIDE, SIDE + 1, SIDE - 1])[:, None]
    flat = response.ravel()
    centre, ahead, behind = flat[peaks], flat[peaks + steps], flat[peaks - steps]
    curve = 2 * centre - ahead - behind + 1e-6
    twist = (curve[3] - curve[4]) / 4
    determinant = np.maximum(curve[0] * curve[1] - twist**2, 1e-12)
    level, y, x = np.unravel_index(peaks, response.shape)
    # The determinant is small along an edge, where a peak could slide. A fourth power would treat all
    # scales alike; the fifth favours large blobs, which still show when a picture is scaled down.
    strength = determinant * BLURS[level] ** 5
    best = np.argsort(-strength, kind="stable")[:SPOTS]

    slope = (ahead - behind) / 2
    dx = np.clip((curve[1] * slope[0] - twist * slope[1]) / determinant, -1, 1)
    dy = np.clip((curve[0] * slope[1] - twist * slope[0]) / determinant, -1, 1)
    radius = _SPOT_RADIUS * BLURS[level] * 2 ** (slope[2] / curve[2] / 3) * 2 / SIDE
    frames = np.zeros((len(peaks), 2, 3), np.float32)
    frames[:, 0, 0], frames[:, 1, 1] = radius / stretch(shape), radius * stretch(shape)
    frames[:, 0, 2], frames[:, 1, 2] = (2 * (x + dx) + 1) / SIDE - 1, (2 * (y + dy) + 1) / SIDE - 1
    return frames[best], level[best]


@lru_cache(maxsize=256)
def _floor(shape: int) -> Pixels:
    """The response a spot needs at each place: out of reach where it would hang over the edge."""
    room = np.minimum(np.arange(SIDE), np.arange(SIDE)[::-1])
    floor = np.full((len(BLURS) - 3, SIDE, SIDE), _LEAST_RESPONSE, np.float32)
    for plane, sigma in zip(floor, BLURS[1:], strict=False):
        margin = _SPOT_INSIDE * _SPOT_RADIUS * sigma
        plane[room < margin * stretch(shape)] = np.inf
        plane[:, room < margin / stretch(shape)] = np.inf
    return floor
