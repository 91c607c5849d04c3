"""Tell the pictures in which a few pixels can matter, and whose stored form thus cannot prove a copy.

Two photos that agree at the stored size are one photo. Two invoices, forms, screenshots or scans that agree
there may differ in a figure or a mark, which resizing has made fainter than compression noise. Such
pictures are known by their lines of print, by being mostly paper, or by being large and grey. To mistake a
photo for one of them only keeps its copy.
"""

import cv2
import numpy as np

from prep.stages.dedupe.pixels.decode import Pixels, rescale

_BLURS_PRINT = 0.55  # stored pixels to an original one
_BLURS_MARKS = 0.25

_SIDE = 256  # the shorter side at which the sizes below hold
_WORD = 31
_LINE = 10
_PARAGRAPH, _SENTENCE, _PHRASE = 400, 250, 100  # pixels of print
_PAPER_SHARE, _BARE_SHARE = 0.5, 0.75
_OFF_LINE = 0.1

# In grey levels.
_PAPER_NOISE = 12
_INK = 12
_STEP = 4


def may_hide_a_difference(a: Pixels, b: Pixels, scales: tuple[float, float], cropped: bool) -> bool:
    """Of two stored RGB images that agree. `scales` has the stored pixels to an original one of each."""
    if min(scales) >= 1 and not cropped:
        return False
    # Only what both have lost can be a difference, so the less shrunk one counts. The more that has
    # lost, the less print it takes to raise a doubt.
    image, scale = (a, scales[0]) if scales[0] >= scales[1] else (b, scales[1])
    height, width = image.shape[:2]
    shrink = max(1, min(height, width) / _SIDE)
    image = rescale(image, round(width / shrink), round(height / shrink))
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    printed = max(_print_along_rows(grey), _print_along_rows(np.ascontiguousarray(grey.T)))
    paper = _paper_share(grey)
    # Such a sheet's print may be too small to be known by its lines.
    if paper >= _BARE_SHARE and np.ptp(grey) >= _INK and _has_one_ink(image):
        return True
    is_paper = paper >= _PAPER_SHARE
    if scale > _BLURS_PRINT and not cropped:
        return printed >= _SENTENCE if is_paper else scale < 1 and printed >= _PARAGRAPH
    is_scan = scale <= _BLURS_MARKS and np.ptp(image, axis=2).mean() <= _STEP
    return bool(printed >= _PHRASE or is_paper or is_scan)


def _print_along_rows(grey: Pixels) -> int:
    """How many pixels lie in a busy strip with plain paper of one tone above and below, dark or light."""
    word, line = np.ones((1, _WORD), np.uint8), np.ones((_LINE, 1), np.uint8)
    is_paper = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, word) <= _PAPER_NOISE
    steps = np.abs(np.diff(grey.astype(np.int16), append=grey[:, -1:])) >= _STEP
    is_busy = cv2.blur(steps.astype(np.float32), (_WORD, 1)) >= 0.45
    counts = []
    for tones in (grey, 255 - grey):
        above, below = (cv2.dilate(tones * is_paper, line, anchor=(0, y)) for y in (_LINE - 1, 0))
        is_inked = cv2.subtract(np.minimum(above, below), cv2.blur(tones, (_WORD, 1))) >= _INK
        counts.append(int((is_busy & is_inked & (cv2.absdiff(above, below) <= _STEP)).sum()))
    return max(counts)


def _has_one_ink(image: Pixels) -> bool:
    """Whether all colours are mixtures of two, so that they spread along one line."""
    colours = image.reshape(-1, 3).astype(np.float32)
    colours -= colours.mean(axis=0)
    _, across, along = np.linalg.eigvalsh(colours.T @ colours)
    return bool(across < _OFF_LINE**2 * along)


def _paper_share(grey: Pixels) -> float:
    """The share of the pixels that have the commonest tone."""
    return float(np.convolve(np.bincount(grey.ravel()), np.ones(2 * _STEP + 1)).max() / grey.size)
