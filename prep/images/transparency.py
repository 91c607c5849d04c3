"""Tell whether a transparent image would show on a background."""

import numpy as np

from prep.images.conventions import Visibility
from prep.images.decode.source import Band, spans
from prep.images.model import Undecodable

_ALIKE = 24
"""A colour within so many levels of the background is hard to see on it."""
_UNSEEN = 8
_HIDDEN_TO_SHOWN = 10


def visibility(pixels: Band, background: tuple[int, int, int]) -> Visibility:
    """Of pixels that are multiplied by their alpha.

    A shape is lost where its colour and the clear area around it, or within it, become one. So what counts is
    the smaller of those two areas: a white page with clear corners loses nothing.
    """
    alphas = pixels[..., 3]
    if alphas.min() == 255:
        return "shows"
    if alphas.max() == 0:
        raise Undecodable("the image is wholly transparent")
    opaque = unlike = contrast = 0
    for top, bottom in spans((pixels.shape[1], pixels.shape[0])):
        alpha = alphas[top:bottom].astype(np.int32)
        change = np.zeros_like(alpha)  # What the image changes the background by, times 255.
        for channel, level in enumerate(background):
            colour = pixels[top:bottom, :, channel].astype(np.int32)
            np.maximum(change, np.abs(255 * colour - level * alpha), out=change)
        opaque += int(alpha.sum())
        unlike += int(alpha.sum(where=change > _ALIKE * alpha + 255))
        contrast = max(contrast, int(change.max()) // 255)
    if unlike * _HIDDEN_TO_SHOWN >= min(opaque - unlike, 255 * alphas.size - opaque):
        return "shows"
    return "vanishes" if contrast < _UNSEEN else "faint"
