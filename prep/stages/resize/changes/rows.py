"""`--where`, `--limit` and `--limit-per-class`: which rows are chosen."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prep.columns import Ints, Mask, as_ints, as_mask, numbered, whole
from prep.conditions import SIZES, Condition, columns_for, meeting, named, values_of
from prep.errors import PrepError
from prep.format import Schema
from prep.graph import place_in_run
from prep.spill import cells_at, rows_at
from prep.stages.resize.changes.asked import Asked
from prep.stages.resize.changes.renames import classified
from prep.wording import some
from prep.workspace.schema import column_of


def judgeable(conditions: Sequence[Condition], table: pa.Table) -> list[Condition]:
    """Those that need nothing which only decoding tells, if the table is from before that."""
    available = [*table.column_names, *SIZES]
    return [one for one in conditions if set(columns_for([one], available)) <= set(table.column_names)]


def unmet(table: pa.Table, conditions: Sequence[Condition], candidates: Mask) -> Ints:
    """For each candidate the first condition that it fails, or -1. Stops if all fail."""
    failed, rows = np.full(len(table), -1), np.flatnonzero(candidates)
    # As `meeting` has them, so that one condition can set aside the cells that another could not compare.
    for number in sorted(range(len(conditions)), key=lambda number: conditions[number].orders):
        condition = conditions[number]
        column = named(condition.column, table.column_names)
        cells = rows_at(table.select(column.stored), rows)
        met = meeting(cells, [condition])
        if len(rows) and not met.any():
            values = pc.unique(values_of(cells, column)[1])[:11].to_pylist()
            others = " that the other conditions leave" if (failed >= 0).any() else ""
            raise PrepError(
                f"No image{others} meets --where '{condition}', since {column.name} is "
                f"{some(map(repr, values), 10) or 'blank'}; mend or drop it."
            )
        failed[rows[~met]], rows = number, rows[met]
    return failed


def idle(table: pa.Table, conditions: Sequence[Condition]) -> Iterator[Condition]:
    """Those that rule out a value which no row has, and which may thus be mistyped."""
    for one in conditions:
        if one.operator == "!=" and one.value and not meeting(table, [replace(one, operator="=")]).any():
            yield one


def without_ruled_out(table: pa.Table, schema: Schema, conditions: Sequence[Condition]) -> Schema:
    """Less the classes that a condition on the label leaves no image. Any other choice keeps all ids."""
    column = (column_of(schema.label),)
    on_labels = [one for one in conditions if named(one.column, table.column_names).stored == column]
    classes = schema.label.classes
    if not on_labels or classes == tuple(map(str, range(len(classes)))):
        return schema
    (lists,) = table.select(column).columns
    had, left = (
        set(pc.unique(pc.list_flatten(own)).to_pylist())
        for own in (lists, lists.filter(meeting(table, on_labels)))
    )
    gone = had - left
    return schema.replacing(
        replace(schema.label, classes=tuple(name for name in classes if name not in gone))
    )


def over_limits(table: pa.Table, schema: Schema, asked: Asked, candidates: Mask, before: Mask) -> list[Mask]:
    """The candidates that `--limit-per-class` leaves out, and those that `--limit` then does.

    Rows queue by a hash of seed and path, behind those chosen `before`, so new files displace none.
    """
    rows = np.flatnonzero(candidates)
    queue = rows[np.lexsort((_ranks(cells_at(table["key"], rows), asked.seed), ~before[rows]))]
    # Each given split keeps a row, or split would cut another from train, and that would last.
    leading = np.sort(np.unique(numbered(table["given_split"].take(queue))[0], return_index=True)[1])
    queue = np.append(queue[leading], np.delete(queue, leading))
    by_class, by_count = np.zeros_like(candidates), np.zeros_like(candidates)
    if asked.limit_per_class:
        if not (fields := classified(schema)):
            raise PrepError("--limit-per-class finds no classes, of images or of objects; use --limit.")
        is_early = _first_of_a_class(fields[0].strata(table), queue, asked.limit_per_class)
        by_class[queue[~is_early]], queue = True, queue[is_early]
    if asked.limit:
        by_count[queue[asked.limit :]] = True
    return [by_class, by_count]


def _first_of_a_class(lists: pa.Array, queue: Ints, most: int) -> Mask:
    """Which of the queue are among the first of any class that they have. Having none is a class too."""
    lists = whole(lists).take(queue)
    bare = np.flatnonzero(~as_mask(pc.greater(pc.list_value_length(lists), 0)))
    places = np.append(as_ints(pc.list_parent_indices(lists)), bare)
    codes = np.append(numbered(lists.flatten())[0], np.full(len(bare), -1))
    order = np.argsort(codes, kind="stable")
    is_early = np.zeros(len(queue), np.bool_)
    is_early[places[order][place_in_run(codes[order]) < most]] = True
    return is_early


def _ranks(keys: pa.ChunkedArray, seed: int) -> NDArray[np.uint64]:
    """A key is a hash of the path already. SplitMix64's finaliser stirs the seed into it."""
    heads = whole(pc.utf8_slice_codeunits(keys, 0, 16).cast(pa.binary(16)))
    ranks = np.asarray(np.random.SeedSequence(seed).generate_state(1, np.uint64), np.uint64)
    for word in np.frombuffer(heads.buffers()[1] or b"", "<u8", 2 * len(heads)).reshape(-1, 2).T:
        ranks = ranks ^ word
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            ranks = (ranks ^ ranks >> np.uint64(shift)) * np.uint64(factor)
    return ranks
