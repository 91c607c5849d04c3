"""Give a segmentation mask its image's geometry.

A mask's samples are ids, so they are only ever picked (nearest neighbour), never averaged, scaled or
colour-managed. `prep.images.mask_forms` then gives it the form that the dataset's masks share.
"""

import io
import sys
from dataclasses import replace

import numpy as np
from PIL import Image

from prep.images.decode import open_source
from prep.images.decode.source import Band, Encoded, Notes, Source
from prep.images.frame import Frame, orientation_of
from prep.images.geometry import Geometry, centre, set_upright, turned
from prep.images.mask_forms import MaskLook, MaskRule, look_of
from prep.images.model import Undecodable

_PADDING_ID = 0


def follow_with_mask(data: Encoded, frame: Frame, notes: Notes) -> tuple[bytes, dict[str, MaskLook]]:
    mask = open_source(data, notes, frame.settings.max_pixels)
    turn = _orientation(mask, orientation_of(mask, frame.settings), frame.orientation, frame.geometry, notes)
    with frame.alone_if_huge(mask):
        stored, look = _prepare(mask, turn, frame.geometry, frame.conventions.masks, notes)
    return stored, {"mask": look}


def _orientation(mask: Source, own: int, images: int, geometry: Geometry, notes: Notes) -> int:
    """How the mask must be turned, given its own orientation and its image's.

    Some annotation tools draw on the picture as stored, and some on the upright one. Only the shape can tell
    which.
    """
    candidates = [own] if own != 1 or images == 1 else [images, 1]
    fitting = [
        orientation for orientation in candidates if turned(mask.size, orientation) == geometry.original
    ]
    if not fitting:
        (width, height), wanted = turned(mask.size, own), geometry.original
        raise Undecodable(
            f"it is {width}x{height}, but its image is {wanted[0]}x{wanted[1]}; save both at one size"
        )
    if len(fitting) > 1:
        notes.append(
            f"its image has EXIF orientation {images} and the mask's shape fits either way, so it was turned"
            " with the image; if it was drawn on the upright image, save that image upright"
        )
    return fitting[0]


def _prepare(
    mask: Source, orientation: int, geometry: Geometry, rule: MaskRule | None, notes: Notes
) -> tuple[bytes, MaskLook]:
    """The mask as a PNG of the geometry's size, and what it held before `rule` was applied."""
    if mask.mode not in ("L", "LA", "P", "RGB", "RGBA"):
        raise Undecodable(f"{mask.mode} pixels are not class ids; save it as a grey, palette or RGB PNG")
    if not mask.lossless:
        notes.append("its format is lossy, so it may hold ids that nobody drew")
    columns, rows = geometry.nearest(orientation)
    picked, top = [], 0
    for band in mask.read(1):
        first, last = np.searchsorted(rows, (top, top + len(band)))
        picked.append(band.take(rows[first:last] - top, axis=0).take(columns, axis=1)[..., : len(mask.mode)])
        top += len(band)
    ids = set_upright(_as_ids(np.concatenate(picked), mask), orientation)
    look = look_of(ids, mask.palette)
    if rule and rule.change(look):
        ids, mask = rule.apply(ids, mask.palette, look), replace(mask, palette=None, transparent=None)
    return _encode(centre(ids, geometry.canvas, _PADDING_ID), mask), look


def look_of_stored(data: bytes) -> MaskLook:
    """What a mask holds that was stored as it was saved."""
    mask = open_source(data, [], sys.maxsize)
    return look_of(np.concatenate(list(mask.read(1)))[..., : len(mask.mode)], mask.palette)


def _as_ids(samples: Band, mask: Source) -> Band:
    if samples.dtype == np.uint8:
        return samples
    if mask.mode != "L":
        raise Undecodable("a mask with several channels may have only 8 bits in each; save it as 16-bit grey")
    with np.errstate(invalid="ignore"):
        ids = samples.astype(np.uint16)
    if not np.array_equal(ids, samples):
        raise Undecodable("its values are not all whole numbers from 0 to 65535, which is what PNG holds")
    return ids


def _encode(ids: Band, mask: Source) -> bytes:
    image = Image.fromarray(ids[..., 0] if ids.shape[2] == 1 else ids)
    options: dict[str, object] = {}
    if mask.palette is not None:
        # Pillow stores only as many bits as the palette needs, which would cut the ids that lie beyond it.
        palette = np.pad(mask.palette[:, :3], ((0, max(0, int(ids.max()) + 1 - len(mask.palette))), (0, 0)))
        image.putpalette(palette.tobytes())
        if mask.palette[:, 3].min() < 255:
            options["transparency"] = mask.palette[:, 3].tobytes()
    if mask.transparent is not None:
        options["transparency"] = mask.transparent if mask.mode == "RGB" else mask.transparent[0]
    out = io.BytesIO()
    image.save(out, "PNG", **options)
    return out.getvalue()
