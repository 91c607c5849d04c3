"""What dedupe remembers of an image: a thumbnail, and a 128-bit code for each of its regions.

A region is sampled into a small patch whose contrast is then levelled, so that faint texture counts as
much as a hard edge; without that, every patch with an edge through it would hash alike. Its code holds the
signs of the patch's lowest DCT terms, coarsest first. Unrelated regions differ in about half of the
bits. Finer terms would add more noise than they tell, once a picture has been cropped and so rescaled.

A signature depends on the stored bytes alone, never on the images computed beside it.
"""

from functools import lru_cache

import cv2
import numpy as np
import xxhash
from numpy.typing import NDArray

from prep.stages.dedupe.pixels import regions
from prep.stages.dedupe.pixels.decode import Pixels, decode_colour, decode_grey, inside_borders, rescale
from prep.stages.dedupe.pixels.regions import SIDE, SPOTS, VIEWS, Frames

Codes = NDArray[np.uint64]
"""Codes along the last axis, in words of 64 bits. A first word of zero marks a region with nothing in it."""
Poses = NDArray[np.uint8]

WORDS = 4
"""In the code of a whole picture."""
_REGION_WORDS = 2

SIGNATURE = np.dtype(
    [
        ("outline", "<u8", (1, WORDS)),  # the image as it is, borders and all: what copies share
        ("views", "<u8", (VIEWS, _REGION_WORDS)),
        ("spots", "<u8", (SPOTS, _REGION_WORDS)),
        ("poses", "u1", (SPOTS,)),  # the direction of each spot in 256ths of a turn; odd if it was mirrored
        ("spot_frames", "<f2", (SPOTS, 2, 3)),
        ("box", "<f4", (4,)),  # where the thumbnail lies in the image, in shares of its sides
        ("shape", "<i8"),
        ("thumbnail", "u1", (SIDE, SIDE)),
    ]
)

_DECODED_SIDE = 128
_PATCH = 20
_FLAT_LEVELS = 3
_NOISE_LEVELS = 0.5
_AXIS = ((2 * np.arange(_PATCH) + 1) / _PATCH - 1).astype(np.float32)
_GRID = np.stack([*np.meshgrid(_AXIS, _AXIS), np.ones((_PATCH, _PATCH), np.float32)]).reshape(3, -1)
_X, _Y = _GRID[:2]
_RADIUS = np.hypot(_X, _Y)
_DISC = np.maximum(1 - _RADIUS**2, 0)
_SLOPES = np.stack([_X * _DISC, _Y * _DISC], axis=1)
_HANDEDNESS = _X * _Y * _DISC
# Between unrelated spots one pose in thirty agrees, and each bit less halves the chance matches too.
_TURNS = np.arange(256, dtype=np.uint8).view(np.int8)
_COST_OF_TURNING = np.where((_TURNS % 2 == 0) & (_TURNS >= -10) & (_TURNS <= 10), 0, 5).astype(np.uint16)


def _lowest_terms(skip: int, words: int) -> NDArray[np.intp]:
    """Where the lowest frequencies after the first `skip` lie in a patch's transform."""
    u, v = np.divmod(np.arange(_PATCH**2), _PATCH)
    return np.argsort(u**2 + v**2, kind="stable")[skip : skip + 64 * words]


def _smoothing(sigma: float) -> Pixels:
    steps = np.arange(_PATCH)
    # Rounded, because the far weights would be denormal numbers, on which some CPUs crawl.
    weights = np.exp(-0.5 * ((steps[:, None] - steps) / sigma) ** 2).round(6)
    smoothing: Pixels = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return smoothing


# Windows fade the rim, which a slight zoom or turn moves most, and which a crop may have cut from a spot. A
# spot's also fades the centre, where every spot has the same blob, and its coarsest terms are skipped because
# turning it upright fixed them.
_VIEW_WINDOW = np.sqrt(np.maximum(1 - (_RADIUS / 1.3) ** 2, 0))
_SPOT_WINDOW = np.sqrt(np.maximum(1 - (_RADIUS / 1.05) ** 2, 0)) * np.minimum(_RADIUS / 0.35, 1) ** 2
_OUTLINE_TERMS = _lowest_terms(1, WORDS)
_VIEW_TERMS, _SPOT_TERMS = _lowest_terms(1, _REGION_WORDS), _lowest_terms(3, _REGION_WORDS)
_COSINES = np.cos(np.outer(np.arange(_PATCH), _AXIS + 1) * np.pi / 2).astype(np.float32)
_REDUCE = rescale(np.eye(SIDE, dtype=np.float32), SIDE, _PATCH)
_NEAR, _AROUND = _smoothing(1.3), _smoothing(2.0)


def signature(data: bytes) -> NDArray[np.void]:
    """The signature of a stored image, as one SIGNATURE record."""
    record = np.zeros((), SIGNATURE)
    grey = decode_grey(data, _DECODED_SIDE)
    height, width = grey.shape
    left, top, right, bottom = inside_borders(grey)
    thumbnail = rescale(grey[top:bottom, left:right], SIDE, SIDE)
    shape = regions.shape_of(right - left, bottom - top)
    record["thumbnail"], record["shape"] = thumbnail, shape
    record["box"] = left / width, top / height, right / width, bottom / height
    if np.ptp(thumbnail) <= _FLAT_LEVELS:
        record["outline"] = _colour_code(data)
        return record

    is_trimmed = (right - left, bottom - top) != (width, height)
    record["outline"] = _outline_code(rescale(grey, SIDE, SIDE) if is_trimmed else thumbnail)
    levels = regions.scale_space(thumbnail, shape)
    views = cv2.remap(levels[1], *_view_maps(shape), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    record["views"] = _signs(_levelled(views) * _VIEW_WINDOW, _VIEW_TERMS, 0.2)
    frames, found_at = regions.find_spots(levels, shape)
    if len(frames):
        frames, poses, patches = _upright_spots(levels, frames, np.maximum(found_at - 2, 0))
        record["spot_frames"][: len(frames)], record["poses"][: len(frames)] = frames, poses
        record["spots"][: len(frames)] = _signs(_levelled(patches) * _SPOT_WINDOW, _SPOT_TERMS, 0.2)
    return record


def distances(a: Codes, b: Codes) -> NDArray[np.uint16]:
    """The number of bits in which codes differ, broadcast over the leading axes."""
    counts = np.bitwise_count(a ^ b)
    total: NDArray[np.uint16] = counts[..., 0].astype(np.uint16)
    for word in range(1, counts.shape[-1]):
        total += counts[..., word]
    return total


def cost_of_turning(a: Poses, b: Poses) -> NDArray[np.uint16]:
    """The bits by which two spots count as further apart if matching them turns or mirrors the picture.

    The faintest true matches are those of heavy crops, which seldom do, while most chance matches would.
    """
    return _COST_OF_TURNING.take(a - b)


def _pixel_maps(frames: Frames) -> tuple[Pixels, Pixels]:
    rows = frames.transpose(1, 0, 2) * np.float32(SIDE / 2)
    rows[:, :, 2] += SIDE / 2 - 0.5
    x, y = (rows.reshape(-1, 3) @ _GRID).reshape(2, len(frames), -1)
    return x, y


@lru_cache(maxsize=256)
def _view_maps(shape: int) -> tuple[Pixels, Pixels]:
    return _pixel_maps(regions.view_frames(shape))


def _upright_spots(levels: Pixels, frames: Frames, level: NDArray[np.intp]) -> tuple[Frames, Poses, Pixels]:
    """Turn each spot to face its lighter side and mirror it to one handedness, then sample it."""
    stacked, offsets = levels.reshape(-1, SIDE), (level * SIDE).astype(np.float32)[:, None]

    def sample() -> Pixels:
        x, y = _pixel_maps(frames)
        y = y.clip(0, SIDE - 1) + offsets
        return cv2.remap(stacked, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    slope = sample() @ _SLOPES
    angle = np.arctan2(slope[:, 1], slope[:, 0])
    cos, sin = np.cos(angle), np.sin(angle)
    frames[:, :, :2] = frames[:, :, :2] @ np.array([cos, -sin, sin, cos]).T.reshape(-1, 2, 2)
    patches = sample()
    mirrored = patches @ _HANDEDNESS < 0
    frames[mirrored, :, 1] *= -1
    square = patches.reshape(-1, _PATCH, _PATCH)
    square[mirrored] = square[mirrored, ::-1]
    return frames, (2 * np.rint(angle * 64 / np.pi).astype(int) + mirrored).astype(np.uint8), patches


def _levelled(patches: Pixels) -> Pixels:
    detail: Pixels = patches - _both_ways(_NEAR, patches)
    detail /= _both_ways(_AROUND, np.abs(detail)) + _NOISE_LEVELS
    return detail


def _both_ways(matrix: Pixels, patches: Pixels) -> Pixels:
    """Apply a linear map to the rows and to the columns of each patch."""
    across = (patches.reshape(-1, _PATCH) @ matrix.T).reshape(-1, _PATCH, _PATCH)
    both: Pixels = (matrix @ across).reshape(patches.shape)
    return both


def _signs(patches: Pixels, terms: NDArray[np.intp], dead_zone: float) -> Codes:
    """In a symmetric picture most terms are zero but for noise, which the dead zone keeps from the bits."""
    positive = (_both_ways(_COSINES, patches) > dead_zone).take(terms, axis=-1)
    return np.packbits(positive, axis=-1, bitorder="little").view("<u8")


def _outline_code(thumbnail: Pixels) -> Codes:
    """Not levelled, so that compression noise in the smooth parts of a copy changes little."""
    patch = (_REDUCE @ thumbnail.astype(np.float32) @ _REDUCE.T).ravel()
    code = _signs((patch - patch.mean()) * _VIEW_WINDOW, _OUTLINE_TERMS, 6.0)
    code[0] |= np.uint64(code[0] == 0)
    return code


def _colour_code(data: bytes) -> Codes:
    """A flat image has no pattern to hash, so its code is equal for equal colours and near for none."""
    colour = bytes(round(mean) for mean in cv2.mean(decode_colour(data))[:3])
    return np.array([xxhash.xxh64_intdigest(colour, seed) for seed in range(WORDS)], np.uint64)
