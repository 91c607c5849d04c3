"""The `label` lines of `--overrides`. Each gives an image's label, or changes one class as `OLD=NEW`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa

from prep.columns import Ints, position_in, whole
from prep.errors import PrepError
from prep.fields import Kind, kind_of
from prep.format import Schema
from prep.spill import rows_at
from prep.stages.resize.changes.renames import classified, new_names, spelt_as, with_columns
from prep.vocabulary import fold
from prep.wording import some
from prep.workspace.schema import CORRECTION, KEPT

Names = list[str] | None


def corrected(
    table: pa.Table, schema: Schema, corrections: Mapping[str, Sequence[str]], renames: Mapping[str, str]
) -> tuple[pa.Table, Schema]:
    """A name that is no class yet becomes one. Dedupe, which reads the file, stops at unknown paths."""
    lines = pa.array(corrections.values(), pa.list_(pa.string()))
    at = position_in(table["path"], pa.array(corrections, pa.string()))
    table = table.append_column(CORRECTION, lines.take(pa.array(at, mask=at < 0)))
    rows = np.flatnonzero(at >= 0)
    said = rows_at(table.select(["path", "status", CORRECTION]), rows).to_pylist()
    fields = classified(schema) or [kind_of(schema.label)]
    if fields[0].field.is_number:
        (column,) = fields[0].columns
        numbers = [_number(row["path"], row[CORRECTION]) for row in said]
        return with_columns(table, {column: _replaced(whole(table[column]), rows, numbers)}), schema

    known = {name for field in fields for name in field.field.classes}
    meant, lists = _speller(known, renames), [field.class_names(table) for field in fields]
    after = []
    for row, *names in zip(said, *(own.take(rows).to_pylist() for own in lists), strict=True):
        try:
            after.append(_corrected(fields[0], names, row[CORRECTION], known, meant))
        except ValueError as error:
            if row["status"] == KEPT:
                raise _refusal(row["path"], row[CORRECTION], str(error)) from None
            after.append(names)  # an image that is left out has no objects to correct
    for number, (field, old) in enumerate(zip(fields, lists, strict=True)):
        own = [names[number] for names in after]
        table = with_columns(table, field.with_class_names(table, _replaced(old, rows, own)))
        new = sorted({name for names in own for name in names or ()}.difference(field.field.classes))
        schema = schema.replacing(replace(field.field, classes=(*field.field.classes, *new)))
    return table, schema


def _corrected(
    first: Kind, names: list[Names], said: Sequence[str], known: set[str], meant: Callable[[str], str]
) -> list[Names]:
    """One image's names in each field, of which the `first` takes a plain label."""
    parts = [part for text in said for part in ([text] if text in known else text.split("|"))]
    pairs = [part.rpartition("=")[::2] for part in parts if "=" in part and part not in known]
    if not pairs:
        return [first.corrected(names[0], list(dict.fromkeys(map(meant, parts)))), *names[1:]]
    if len(pairs) < len(parts):
        raise ValueError("give either its label or OLD=NEW")
    changed = {meant(old): meant(new) for old, new in pairs}
    if absent := set(changed).difference(*(own or () for own in names)):
        raise ValueError(f"it has no {some(sorted(absent))}")
    return [own and [changed.get(name, name) for name in own] for own in names]


def _speller(known: set[str], renames: Mapping[str, str]) -> Callable[[str], str]:
    @cache
    def meant(name: str) -> str:
        """A correction may be older than a rename."""
        if not (name := name if name in known else name.strip()):
            raise ValueError("a class needs a name")
        name = (spelt_as([name], known) or new_names([name], renames)).get(name, name)
        if name not in known and (alike := [one for one in sorted(known) if fold(one) == fold(name)]):
            raise ValueError(f"the class is spelt '{alike[0]}'")
        return name

    return meant


def _number(path: str, said: Sequence[str]) -> float:
    try:
        (number,) = map(float, said)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise _refusal(path, said, "a label here is one number, such as 2.5")
    return number


def _replaced(values: pa.Array, rows: Ints, new: Sequence[object]) -> pa.Array:
    order = np.arange(len(values))
    order[rows] = len(values) + np.arange(len(rows))
    return pa.concat_arrays([values, pa.array(new, values.type)]).take(order)


def _refusal(path: str, said: Sequence[str], why: str) -> PrepError:
    return PrepError(f"--overrides cannot label {path} as {some(map(repr, said))}: {why}.")
