"""Each row as its source gave it, so that `--append` can do without that source.

Resize's table says most of this. The columns that decoding has changed, such as objects that were moved to
the stored pixels, are committed beside it as the table `read`. Most datasets have none.
"""

import numpy as np
import pyarrow as pa

from prep.columns import as_mask
from prep.fields import annotations, columns_of
from prep.format import Schema
from prep.spill import rows_at

EARLIER = "earlier"
"""A column of a plan under `--append`. For a row that SRC does not have, its status so far."""

AS_READ = "read"


def tables_as_read(planned: pa.Table, decoded: pa.Table, schema: Schema) -> dict[str, pa.Table]:
    """What to commit beside resize's table. Nothing is kept of a row that was left out."""
    included = as_mask(planned["left_out"].is_null())
    changed = ["warning"] if planned["warning"].null_count < len(planned) else []
    for name in columns_of(annotations(schema)):
        if name in planned.column_names and not planned[name].equals(decoded[name]):
            changed += [] if planned[name].filter(included).equals(decoded[name].filter(included)) else [name]
    if not changed:
        return {}
    return {AS_READ: rows_at(planned.select(changed), np.where(included, np.arange(len(planned)), -1))}
