"""The end of a resize: the column of objects goes from the annotations' coordinates to the stored pixels.

It needs only each image's size and turn, so a change of the annotations decodes nothing.
"""

import logging
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask, as_ints, as_mask, whole
from prep.errors import PrepError
from prep.fields.objects.column import ROW, Flat, counts_of, items_of
from prep.fields.objects.drawn import on_stored_pixels
from prep.fields.objects.follow import Way, follow
from prep.format import Field
from prep.images.geometry import geometry_of, turned
from prep.options.resize import ResizeOptions
from prep.spill import Spill, cells_at, let_go
from prep.wording import counted, some

_ROWS_AT_ONCE = 2048
_FEW, _MOST_EMPTY = 3, 0.25

log = logging.getLogger(__name__)


def placed(field: Field, rows: pa.Table, options: ResizeOptions, spool: Path) -> tuple[pa.ChunkedArray, Mask]:
    """The column, and the rows whose objects lie at other fractions of the sides than they did."""
    column = rows[field.name]
    on_stored = on_stored_pixels(column, rows, options.objects_drawn)
    chunks, empty, cropped = Spill(spool), [], 0
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = rows[start : start + _ROWS_AT_ONCE]
        flat = Flat.of(items_of(part[field.name]), len(field.points))
        ways = _ways(part[field.name], part, on_stored[start : start + len(part)], options)
        followed = follow(flat, ways, field.mirrored)
        empty.append(start + followed.empty)
        cropped += followed.cropped
        sides = [whole(part[side]).fill_null(0) for side in ("width", "height")]
        values = [
            *sides,
            *(np.full(len(part), flag) for flag in (False, True)),
            followed.objects.lists(len(part)),
        ]
        chunk = pa.StructArray.from_arrays(values, fields=list(ROW), mask=whole(part[field.name]).is_null())
        chunks.add(pa.table({field.name: chunk}))
        let_go()

    if count := len(owners := np.concatenate(empty)):
        total, paths = (
            int(counts_of(column).sum()),
            some(cells_at(rows["path"], np.unique(owners)[:4]).to_pylist()),
        )
        if count > max(_FEW, _MOST_EMPTY * total) and not options.allow_loss:
            raise PrepError(
                f"{count:,} of {total:,} objects have no area inside their images ({paths}); check that the "
                "annotations are of these images and in their pixels, or drop those with --allow-loss.",
                add=["--allow-loss"],
            )
        log.warning("Dropped %s with no area inside the image: %s.", counted(count, "object"), paths)
    if cropped:
        log.warning("--fit crop cuts off %s; --fit pad would keep all.", counted(cropped, "object"))
    return chunks.table()[0], on_stored | (options.fit in ("crop", "pad"))


def _ways(column: pa.ChunkedArray, rows: pa.Table, on_stored: Mask, options: ResizeOptions) -> list[Way]:
    @cache
    def way(width: int, height: int, in_fractions: bool, orientation: int, *original: int) -> Way:
        real = max(original[0], 1), max(original[1], 1)  # an image that was never decoded has no size
        is_scaled = options.objects_drawn == "scaled" and width > 0 and height > 0
        unit = (1, 1) if in_fractions else (width, height) if is_scaled else turned(real, orientation)
        return Way(
            (width, height) if width else real,
            unit,
            orientation,
            geometry_of(real, options.size, options.fit),
        )

    facts = (
        *(as_ints(pc.struct_field(column, side)) for side in ("width", "height")),
        as_mask(pc.struct_field(column, "in_fractions")),
        np.where(on_stored, as_ints(rows["orientation"]), 1),
        *(as_ints(rows[f"original_{side}"]) for side in ("width", "height")),
    )
    return list(map(way, *(own.tolist() for own in facts)))
