"""A drop loses nothing: the copy that is kept takes over the captions of those that are not."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import position_in


def with_inherited_captions(rows: pa.Table, column: str) -> pa.Table:
    """In this column, each keeper's value becomes its own and its copies' distinct captions, one a line."""
    gives = pc.and_(rows["duplicate_of"].is_valid(), pc.not_equal(pc.utf8_trim_whitespace(rows[column]), ""))
    givers = rows.select(["duplicate_of", column]).filter(gives)
    if not len(givers):
        return rows
    inherited = defaultdict(list)
    keepers = position_in(givers["duplicate_of"], rows["path"]).tolist()
    for keeper, text in zip(keepers, givers[column].to_pylist(), strict=True):
        inherited[keeper].append(text)
    heirs = list(inherited)
    own = rows[column].take(heirs).to_pylist()
    merged = [_merged(text or "", inherited[heir]) for heir, text in zip(heirs, own, strict=True)]
    order = np.arange(len(rows))
    order[heirs] = len(rows) + np.arange(len(heirs))
    texts = pa.chunked_array([*rows[column].chunks, pa.array(merged, pa.large_string())]).take(order)
    return rows.set_column(rows.schema.get_field_index(column), column, texts)


def _merged(own: str, others: list[str]) -> str:
    known = {line.strip() for line in own.split("\n")} | {""}
    lines = dict.fromkeys(line.strip() for text in others for line in text.split("\n"))
    new = [line for line in lines if line not in known]
    return "\n".join([own.rstrip(), *new]).lstrip("\n") if new else own
