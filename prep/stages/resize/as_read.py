"""Each row as its source gave it, so that `--append` can do without that source.

Resize's table says most of this. The columns that decoding has changed, such as objects that were moved to
the stored pixels, are committed beside it as the table `read`. Most datasets have none.
"""

import numpy as np
import pyarrow as pa

from prep.columns import as_mask
from prep.fields import annotations, columns_of
from prep.format import Schema
from prep.spill import pieces, taken
from prep.workspace.files import Batches

EARLIER = "earlier"
"""A column of a plan under `--append`. For a row that SRC does not have, its status so far."""

AS_READ = "read"


def tables_as_read(planned: pa.Table, decoded: pa.Table, schema: Schema) -> dict[str, Batches]:
    """What to commit beside resize's table. Nothing is kept of a row that was left out."""
    included = as_mask(planned["left_out"].is_null())

    def differs(name: str) -> bool:
        both = pa.table({"planned": planned[name], "decoded": decoded[name], "included": included})
        own = (piece.filter(piece["included"]) for piece in pieces(both))
        return not all(piece[0].equals(piece[1]) for piece in own)

    changed = ["warning"] if planned["warning"].null_count < len(planned) else []
    changed += filter(
        differs, (own for own in columns_of(annotations(schema)) if own in planned.column_names)
    )
    if not changed:
        return {}
    return {AS_READ: taken(planned.select(changed), np.where(included, np.arange(len(planned)), -1))}
