"""Score a resizer against a full decode and Lanczos, before any lossy encoding."""

import io
import math
from pathlib import Path

import numpy as np
from PIL import Image

_START_OF_SCAN, _EXIF, _PROFILE = 0xDA, 0xE1, 0xE2


def bare(jpeg: bytes) -> bytes:
    """The JPEG without its orientation and colour profile, which some resizers apply and some ignore."""
    kept, at = [jpeg[:2]], 2
    while jpeg[at] == 0xFF and jpeg[at + 1] not in (_START_OF_SCAN, 0xFF):
        end = at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])
        if jpeg[at + 1] not in (_EXIF, _PROFILE):
            kept.append(jpeg[at:end])
        at = end
    return b"".join([*kept, jpeg[at:]])


def psnr(original: Path, resized: bytes) -> float:
    result = Image.open(io.BytesIO(resized)).convert("RGB")
    exact = Image.open(original).convert("RGB").resize(result.size, Image.Resampling.LANCZOS)
    error = np.mean((np.asarray(result, float) - np.asarray(exact, float)) ** 2)
    return 10 * math.log10(255**2 / error) if error else math.inf
