"""Read the receipts of workspace version 1, which record no traits, without decoding any original."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from prep.images import Traits, is_portable
from prep.images.masks import look_of_stored
from prep.images.model import NEARLY_BLACK, VANISHED
from prep.workspace.parts import Place, StoredBytes
from prep.workspace.remembered import TURNED_WITH_ITS_IMAGE

# From the warnings with which version 1 kept wrong pixels.
_WRONG = (VANISHED, "scaled to fit; pass --window", "colours were not converted")


def upgraded(rows: pa.Table, part: Path) -> pa.Table:
    """The rows with `traits` and `treatment`. An outcome whose pixels are wrong is no longer `decoded`."""
    decoded, texts = [], []
    with StoredBytes(part) as stored:
        for row in rows.to_pylist():
            traits = _traits(row, stored) if row["decoded"] else Traits()
            decoded.append(None if traits is None else row["decoded"])
            texts.append(traits.to_text() if traits else None)
    rows = rows.set_column(rows.schema.get_field_index("decoded"), "decoded", pa.array(decoded, pa.bool_()))
    rows = rows.append_column("traits", pa.array(texts, pa.large_string()))
    return rows.append_column("treatment", pa.nulls(len(rows), pa.large_string()))


def came_out_black(rows: pa.Table) -> pa.ChunkedArray:
    """Which outcomes say so. Unless the user gave the window, they are from version 1, and wrong."""
    return pc.match_substring(rows["reason"], NEARLY_BLACK).fill_null(False)


def _traits(row: dict[str, Any], stored: StoredBytes) -> Traits | None:
    """None if the image must be prepared again."""
    if any(warning in (row["reason"] or "") for warning in _WRONG):
        return None
    may_be_verbatim = not row["lossless"] and row["width"] == row["original_width"]
    if may_be_verbatim and not ((image := stored.of(row, Place.of("image"))) and is_portable(image)):
        return None
    if not row.get("mask_length"):
        return Traits(unmeasured=row["lossless"])
    mask = stored.of(row, Place.of("mask"))
    if mask is None:
        return None
    look = look_of_stored(mask)._replace(fits_either_way=TURNED_WITH_ITS_IMAGE in (row["reason"] or ""))
    return Traits(mask=look, unmeasured=row["lossless"])
