"""JPEGs of every form that the kernel takes, and a way to call it with no library behind it."""

import io
import platform
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image, ImageFile

from prep import kernel

_CPU = Path("/proc/cpuinfo")
CAN_RUN = platform.machine() == "x86_64" and _CPU.exists() and "avx2" in _CPU.read_text()
needs_avx2 = pytest.mark.skipif(not CAN_RUN, reason="The kernel needs an x86-64 CPU with AVX2.")
SAMPLINGS = ("4:2:0", "4:2:2", "4:4:4")


class Declined(Exception):
    pass


def picture(height, width, seed=0, noise=30):
    """Smooth colours with noise on top, so that blocks have many coefficients and few are clipped."""
    rng = np.random.default_rng([height, width, seed])
    coarse = Image.fromarray(rng.integers(0, 256, (height // 12 + 2, width // 12 + 2, 3), np.uint8))
    smooth = np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC))
    return (smooth + rng.normal(0, noise, smooth.shape)).clip(0, 255).astype(np.uint8)


def jpeg(pixels, subsampling="4:2:0", **saving):
    image, file = Image.fromarray(pixels), io.BytesIO()
    if subsampling == "grey":
        image, subsampling = image.convert("L"), "4:4:4"
    with patch.object(ImageFile, "MAXBLOCK", 1 << 22):  # `optimize` needs room for the whole file
        image.save(file, "JPEG", subsampling=subsampling, **{"quality": 90, **saving})
    return file.getvalue()


def run(source, steps, height, width):
    """What the kernel itself makes, by row, column and channel."""
    planes = np.empty((3, height, width), np.uint8)
    if kernel._native.run(kernel._native.new_scratch(), ((source, kernel.packed(steps), planes),)):
        raise Declined
    return planes.transpose(1, 2, 0)
