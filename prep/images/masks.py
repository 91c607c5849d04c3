"""Give a segmentation mask its image's geometry.

A mask's samples are ids, so they are only ever picked (nearest neighbour), never averaged, scaled or
colour-managed. `prep.images.mask_forms` then gives it the form that the dataset's masks share.
"""

import io
import sys
from dataclasses import replace

import numpy as np
from PIL import Image

from prep.images.conventions import Traits
from prep.images.decode import open_source
from prep.images.decode.source import Band, Encoded, Notes, Source
from prep.images.frame import Followed, Frame, orientation_of
from prep.images.geometry import Geometry, centre, set_upright, turned
from prep.images.mask_forms import MaskLook, look_of
from prep.images.mask_ids import count_values
from prep.images.model import NO_PIXELS, Undecodable

_LOSSY = "it is lossy, and not plainly black and white, so its ids cannot be told from noise; save it as PNG"
_NOISE, _FLAT_BLOCK = 12, 4
_MOST_COUNTS = 256


def follow_with_mask(data: Encoded, frame: Frame, notes: Notes) -> Followed:
    if data == NO_PIXELS:
        data = _encoded(Image.new("L", frame.geometry.original))
        frame = frame._replace(orientation=1)
    mask = open_source(data, notes, frame.settings.max_pixels)
    turns = _orientations(mask, orientation_of(mask, frame.settings), frame.orientation, frame.geometry)
    with frame.alone_if_huge(mask):
        ids = _ids(mask, turns[-1 if frame.conventions.masks_drawn == "upright" else 0], frame.geometry)
    look, rule = look_of(ids, mask.palette)._replace(fits_either_way=len(turns) > 1), frame.conventions.masks
    if rule and rule.change(look):
        ids, mask = rule.apply(ids, mask.palette, look), replace(mask, palette=None, transparent=None)
    ids = centre(ids, frame.geometry.canvas, frame.conventions.mask_fill)
    image, options = _to_store(ids, mask)
    counts = count_values(image, ids if ids.shape[2] == 1 else None)
    kept = counts.tobytes() if len(counts) <= _MOST_COUNTS else None
    return Followed(_encoded(image, **options), Traits(mask=look), kept)


def _orientations(mask: Source, own: int, images: int, geometry: Geometry) -> list[int]:
    """How the mask may be turned, given its own orientation and its image's.

    Some annotation tools draw on the picture as stored, and some on the upright one. If the shape cannot tell
    which, there are two answers, in that order.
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
    return fitting


def _ids(mask: Source, orientation: int, geometry: Geometry) -> Band:
    """The ids at the geometry's size, upright and not yet padded."""
    if mask.mode not in ("L", "LA", "P", "RGB", "RGBA"):
        raise Undecodable(f"{mask.mode} pixels are not class ids; save it as a grey, palette or RGB PNG")
    ids = set_upright(_as_ids(picked(mask, orientation, geometry), mask), orientation)
    return ids if mask.lossless else _two_levels(ids)


def picked(source: Source, orientation: int, geometry: Geometry) -> Band:
    """The samples under the centres of the scaled pixels, as they lie in the file."""
    columns, rows = geometry.nearest(orientation)
    bands, top = [], 0
    for band in source.read(1):
        first, last = np.searchsorted(rows, (top, top + len(band)))
        bands.append(band.take(rows[first:last] - top, axis=0).take(columns, axis=1)[..., : len(source.mode)])
        top += len(band)
    return np.concatenate(bands)


def _two_levels(samples: Band) -> Band:
    """A lossy mask as the black and white that was drawn. Its noise lies along edges, and is never flat."""
    low, high = samples.min(axis=2).astype(np.int16), samples.max(axis=2).astype(np.int16)
    height, width = (side // _FLAT_BLOCK for side in high.shape)
    blocks = high[: height * _FLAT_BLOCK, : width * _FLAT_BLOCK].reshape(
        height, _FLAT_BLOCK, width, _FLAT_BLOCK
    )
    least, most = blocks.min(axis=(1, 3), initial=255), blocks.max(axis=(1, 3), initial=0)
    has_grey_area = ((most - least <= 2) & (least > _NOISE) & (most < 255 - _NOISE)).any()
    if samples.dtype != np.uint8 or has_grey_area or (high - low).max() > _NOISE or 0 < high.max() < 128:
        raise Undecodable(_LOSSY)
    return np.where(high[..., None] < 128, 0, 255).astype(np.uint8)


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


def _to_store(ids: Band, mask: Source) -> tuple[Image.Image, dict[str, object]]:
    """With the options to save it by."""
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
    return image, options


def _encoded(image: Image.Image, **options: object) -> bytes:
    out = io.BytesIO()
    image.save(out, "PNG", **options)
    return out.getvalue()
