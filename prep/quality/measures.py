"""The few numbers from which an image's flags follow. Dedupe takes them while it has the pixels."""

import numpy as np

MEASURES = np.dtype(
    [
        ("sharpness", "<f2"),  # in the smoothest direction: 0 for a gradient, 2 for hard edges, 3 for noise
        ("darkest", "u1"),  # grey levels, leaving out a few stray pixels
        ("median", "u1"),
        ("lightest", "u1"),
        ("contrast", "<u2"),  # between those, or if that is faint, between small patches in colour
        ("on_white", "?"),  # whether it lies on a plain white ground, as a product or a page does
    ]
)

FLAT = 8
"""The contrast that noise and compression leave in a picture of one colour."""
WHITE = 248
