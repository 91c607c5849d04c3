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
    the smaller of those two areas: a white page with clear corners loses nothing. Less of it may be lost if
    the outline goes too, as that of white letters beside a red emblem does.
    """
    alphas = pixels[..., 3]
    if alphas.min() == 255:
        return "shows"
    if alphas.max() == 0:
        raise Undecodable("the image is wholly transparent")
    opaque = unlike = contrast = outline = outline_shown = 0
    for top, bottom in spans((pixels.shape[1], pixels.shape[0])):
        alpha = alphas[top:bottom].astype(np.int32)
        change = np.zeros_like(alpha)  # What the image changes the background by, times 255.
        for channel, level in enumerate(background):
            colour = pixels[top:bottom, :, channel].astype(np.int32)
            np.maximum(change, np.abs(255 * colour - level * alpha), out=change)
        opaque += int(alpha.sum())
        shows, solid = change > _ALIKE * alpha + 255, alpha > 127
        unlike += int(alpha.sum(where=shows))
        rows, columns = np.nonzero(solid[:, 1:] != solid[:, :-1])
        outline += len(rows)
        outline_shown += int((shows[rows, columns] | shows[rows, columns + 1]).sum())
        contrast = max(contrast, int(change.max()) // 255)
    most_hidden = 1 if 2 * outline_shown < outline else _HIDDEN_TO_SHOWN
    if unlike * most_hidden >= min(opaque - unlike, 255 * alphas.size - opaque):
        return "shows"
    return "vanishes" if contrast < _UNSEEN else "faint"
