"""The user's corrections: a table with the columns `action`, `path` and, for `not-a-match`, `other`.

They are committed with the stage's result, and a run without `--overrides` takes them from there.
`--overrides none` forgets them.
"""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.errors import PrepError
from prep.options.base import AnyPath
from prep.sources.tables import read_table
from prep.stages.dedupe.graph import Mask, Numbers, Pairs, distinct, paired
from prep.wording import counted, some
from prep.workspace import Workspace

log = logging.getLogger(__name__)

KEEP, DROP, NOT_A_MATCH = ACTIONS = ("keep", "drop", "not-a-match")

_SCHEMA = pa.schema([(name, pa.string()) for name in ("action", "path", "other")])


@dataclass(frozen=True)
class Overrides:
    table: pa.Table
    keep: Mask
    """By row, as is `drop`."""
    drop: Mask
    apart: Pairs
    """Images that do not match."""


def read_overrides(
    workspace: Workspace, file: AnyPath | None, paths: pa.Array, image_of: Numbers
) -> Overrides:
    """Those in `file`, or else those of the last run, for the rows with these `paths`."""
    if file == "none":
        table = _SCHEMA.empty_table()
    elif file is not None:
        table = _read_file(Path(file))
    else:
        record = workspace.last("dedupe")
        table = workspace.table(record, name="overrides") if record else _SCHEMA.empty_table()
    first, second = (pc.index_in(table[name], paths).fill_null(-1).to_numpy() for name in ("path", "other"))
    keep, drop, apart = (pc.equal(table["action"], action).to_numpy() for action in ACTIONS)

    lost = (
        table["path"].filter(first < 0).to_pylist() + table["other"].filter(apart & (second < 0)).to_pylist()
    )
    if lost and file is not None and len(lost) == len(table) + apart.sum():
        raise PrepError(f"{file} names no known image ({some(lost)}); use the paths of `prep list`.")
    if lost:
        log.warning(
            "The overrides name %s that the source lacks: %s.", counted(len(lost), "path"), some(lost)
        )

    rows = paired(first, second)[apart & (first >= 0) & (second >= 0)]
    rows = rows[(image_of[rows] >= 0).all(axis=1)]
    twins = rows[image_of[rows[:, 0]] == image_of[rows[:, 1]]]
    if len(twins):
        one, another = paths.take(twins[0]).to_pylist()
        raise PrepError(
            f"{file or 'The last --overrides'} says that {one} and {another} do not match, but their bytes "
            "are equal; give --overrides with `keep` for both instead."
        )
    every_row = np.arange(len(paths))
    return Overrides(
        table, np.isin(every_row, first[keep]), np.isin(every_row, first[drop]), distinct(image_of[rows])
    )


def _read_file(path: Path) -> pa.Table:
    table = read_table(path)
    actions, paths = (table.column(name).to_pylist() for name in ("action", "path"))
    others = table.column("other").to_pylist() if table.find("other") else [""] * len(table)
    rows = set[tuple[str, str, str]]()
    for number, (action, first, other) in enumerate(zip(map(str.lower, actions), paths, others, strict=True)):
        if action not in ACTIONS:
            raise PrepError(f"{table.where(number)}: '{action}' is no action; use {some(ACTIONS)}.")
        if not first or bool(other) != (action == NOT_A_MATCH):
            wanted = "an image under `other` too" if action == NOT_A_MATCH else "nothing under `other`"
            raise PrepError(f"{table.where(number)}: {action} takes an image under `path`, and {wanted}.")
        if action != NOT_A_MATCH and (DROP if action == KEEP else KEEP, first, "") in rows:
            raise PrepError(f"{table.where(number)}: {first} is both kept and dropped; remove one line.")
        rows.add((action, first, other))
    return pa.Table.from_pylist([dict(zip(_SCHEMA.names, row, strict=True)) for row in sorted(rows)], _SCHEMA)
