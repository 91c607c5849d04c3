"""Whether an image's objects were drawn on it upright, or on its pixels as the file stores them.

A quarter turn swaps the sides, so a declared size tells, and so does a box that fits in only one way. A half
turn, a mirror or a square cannot tell, and goes the way of the images that can.
"""

import logging
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask, as_ints, as_mask
from prep.errors import PrepError
from prep.fields.objects.column import counts_of, items_of
from prep.spill import cells_at
from prep.wording import counted, some

Drawn = Literal["upright", "stored", "scaled"] | None

_OVERHANG = 1.05

log = logging.getLogger(__name__)


def on_stored_pixels(column: pa.ChunkedArray, rows: pa.Table, asked: Drawn) -> Mask:
    """`rows` has each image's `path`, `orientation` and upright original size. `asked` is the user's word."""
    declared = np.stack([as_ints(pc.struct_field(column, side)) for side in ("width", "height")], axis=1)
    real = np.stack([as_ints(rows[f"original_{side}"]) for side in ("width", "height")], axis=1)
    orientation, counts = as_ints(rows["orientation"]), counts_of(column)
    is_declared = (counts > 0) & (declared > 0).all(axis=1)
    turned, oblong = (counts > 0) & (orientation > 1), real[:, 0] != real[:, 1]
    same, swapped = ((declared == sides).all(axis=1) for sides in (real, real[:, ::-1]))
    is_telling = turned & oblong & (orientation >= 5)
    upright, stored = is_telling & same, is_telling & swapped
    in_pixels = ~as_mask(pc.struct_field(column, "in_fractions"))
    if not asked and len(at := np.flatnonzero(is_telling & in_pixels & ~is_declared)):
        items, starts = items_of(cells_at(column, at)).flatten(), np.cumsum(counts[at]) - counts[at]
        reach = np.stack(
            [np.maximum.reduceat(items.field(end).to_numpy(), starts) for end in ("x2", "y2")], 1
        )
        fits, fits_turned = ((reach <= _OVERHANG * sides).all(axis=1) for sides in (real[at], real[at, ::-1]))
        upright[at], stored[at] = fits & ~fits_turned, fits_turned & ~fits

    def shown(chosen: Mask) -> str:
        return some(cells_at(rows["path"], np.flatnonzero(chosen)[:4]).to_pylist())

    unrecorded = (counts > 0) & (orientation < 0)
    if (unknown := unrecorded & ((swapped & oblong & (not asked)) | (asked == "stored"))).any():
        raise PrepError(
            f"The objects of {shown(unknown)} need their images' EXIF turns, which the release that made "
            "this workspace did not record; use a new workspace."
        )
    if (misfits := is_declared & ~same & ~stored).any() and asked != "scaled":
        first = int(misfits.argmax())
        said, found = ("{}×{}".format(*sides[first]) for sides in (declared, real))
        fault = (
            f"The annotations of {counted(int(misfits.sum()), 'image')} declare the wrong size "
            f"({shown(misfits)}): the first says {said} of an image of {found}"
        )
        if not asked:
            raise PrepError(
                f"{fault}. Give --objects-drawn scaled if they were drawn on copies of the declared size, or "
                "--objects-drawn upright if only that size is wrong; or leave those out with --exclude."
            )
        log.warning("%s. The declared size is ignored, as --objects-drawn says.", fault)
    unclear = turned & ~upright & ~stored
    if asked:
        return np.asarray(stored | (unclear & (asked == "stored")))
    unclear &= ~as_mask(pc.struct_field(column, "is_upright"))
    if unclear.any() and upright.any() == stored.any():
        raise PrepError(
            f"The objects of {counted(int(unclear.sum()), 'image')} with an EXIF turn ({shown(unclear)}) fit "
            "before and after it; give --objects-drawn upright if they were drawn as viewers show them, "
            "or else --objects-drawn stored."
        )
    return np.asarray(stored | (unclear & stored.any()))
