"""Which rows of resize's table meet a condition, and its columns by the names that users know.

A name is a column of the source or a capture of the layout, an id that a container implies, or one of `path`,
`label`, `objects`, `text`, `width`, `height` and `aspect`. The sizes are the original's. Where the source has
a column of such a name it is that one which is meant, and `image:height` is ours.

A cell may hold several values: labels, `a|b` from a table's rows, or a path and its pseudonym. It meets a
condition if any of them does, and `!=` if none is equal. A blank meets only `COLUMN=`.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_ints, as_mask, numbered, whole, wide
from prep.errors import UsageError
from prep.options.conditions import DATE, NUMBER, Condition, read_condition
from prep.patients import PATIENT, group_of
from prep.vocabulary import fold
from prep.wording import some
from prep.workspace.schema import COLUMN_PREFIX, GROUP_PREFIX, SOURCE_PATH

__all__ = ["Condition", "Named", "as_text", "columns_for", "meeting", "named", "read_condition", "values_of"]

_OURS = "image:"
SIZES = ("original_width", "original_height")
"""The columns that only decoding fills."""
CLASSES = ("labels", "objects")
"""The columns that renames and corrections change."""
CASED = ("path", *CLASSES)
"""Those whose values may differ in their case alone."""
_BUILT_IN = {
    "path": ("path", SOURCE_PATH),
    "label": ("labels", "field:label"),
    "objects": ("objects",),
    "text": ("text",),
    "width": SIZES[:1],
    "height": SIZES[1:],
    "aspect": SIZES,
}
_COMPARE = {"=": pc.equal, "<": pc.less, "<=": pc.less_equal, ">": pc.greater, ">=": pc.greater_equal}
_DAY = r"^\d{4}(?:[-/:.]\d\d[-/:.]\d\d|-\d\d$|[01]\d[0-3]\d)(?:[T ]\d\d:?\d\d.*)?$"  # also as EXIF and DICOM


class Named(NamedTuple):
    """A column as users know it."""

    name: str
    stored: tuple[str, ...]
    """The columns of the table that it is read from."""


def named(spelling: str, available: Sequence[str], flag: str = "--where", also: Sequence[str] = ()) -> Named:
    """The column that is meant, given those that the table has. Any in `also` go by their own names."""
    known: dict[str, tuple[str, ...]] = {
        name.removeprefix(prefix): (name,)
        for prefix in (GROUP_PREFIX, COLUMN_PREFIX)
        for name in available
        if name.startswith(prefix)
    }
    ours = {name: (name,) for name in also} | _BUILT_IN
    ours = {name: tuple(one for one in stored if one in available) for name, stored in ours.items()}
    if "field:label" in available:
        ours["label"] = ("field:label",)
    theirs = set(map(fold, known))
    known |= {_OURS * (name in theirs) + name: stored for name, stored in ours.items() if stored}
    every = {_OURS + name: stored for name, stored in ours.items() if stored} | known
    close = [spelling] if spelling in every else [name for name in every if fold(name) == fold(spelling)]
    if len(close) != 1:
        raise UsageError(f"{flag}: there is no column '{spelling}'; choose from {some(known, 60)}.")
    return Named(close[0], every[close[0]])


def columns_for(
    conditions: Iterable[Condition], available: Sequence[str], also: Sequence[str] = ()
) -> list[str]:
    """Those of the `available` columns that must be read to judge these conditions."""
    columns = (named(one.column, available, one.flag, also) for one in conditions)
    return list(dict.fromkeys(name for column in columns for name in column.stored))


def as_text(table: pa.Table, spelling: str, flag: str = "--where") -> pa.Array:
    """A cell for each row, null for a blank. Several values are joined by `|`."""
    cells = _cells(table, named(spelling, table.column_names, flag))
    if pa.types.is_list(cells.type):
        cells = pc.binary_join(cells, "|")
    return _trimmed(cells)


def values_of(table: pa.Table, column: Named) -> tuple[Ints, pa.Array]:
    """Every value that is not blank, as text, after the number of each one's row."""
    cells = _cells(table, column)
    if column.stored[0].startswith(COLUMN_PREFIX):
        cells = pc.split_pattern(cells, "|")
    if pa.types.is_list(cells.type):
        rows, cells = as_ints(pc.list_parent_indices(cells)), cells.flatten()
    else:
        rows = np.arange(len(cells))
    if SOURCE_PATH in column.stored:
        rows, cells = (
            np.tile(rows, 2),
            pa.concat_arrays([cells, whole(wide(table[SOURCE_PATH])).cast(cells.type)]),
        )
    values = _trimmed(cells)
    return rows[as_mask(values.is_valid())], values.drop_null()


def with_digests(condition: Condition, column: Named) -> Condition:
    """If it names DICOM patients by their ids, it is to hold for the digests that stand for those."""
    if column.stored != (GROUP_PREFIX + PATIENT,) or condition.orders or not condition.value:
        return condition
    digests = (group_of(value.strip()) for value in condition.value.split("|"))
    return replace(condition, value="|".join([condition.value, *digests]))


def meeting(table: pa.Table, conditions: Sequence[Condition], also: Sequence[str] = ()) -> Mask:
    """The rows that meet all the conditions. One that cannot be judged, and meets the others, is an error."""
    met = np.ones(len(table), np.bool_)
    for condition in sorted(conditions, key=lambda one: one.orders):
        column = named(condition.column, table.column_names, condition.flag, also)
        rows, values = values_of(table, column)
        codes, distinct = numbered(values.filter(met[rows]))
        rows, hit, filled = rows[met[rows]], np.zeros_like(met), np.zeros_like(met)
        hits, says_something = _judged(distinct, with_digests(condition, column), column.stored[0] in CASED)
        hit[rows[hits[codes]]] = filled[rows[says_something[codes]]] = True
        if not condition.value:
            hit = ~filled
        elif pa.types.is_list((cells := _cells(table, column)).type):
            filled = as_mask(cells.is_valid())  # to show no class is not to be unlabelled
        met &= filled & ~hit if condition.operator == "!=" else hit
    return met


def _cells(table: pa.Table, column: Named) -> pa.Array:
    if column.stored == SIZES:
        return whole(pc.divide(*(table[side].cast(pa.float64()) for side in SIZES)))
    cells = whole(wide(table[column.stored[0]]))
    if pa.types.is_struct(cells.type):  # objects, which go by their classes
        items = pc.struct_field(cells, "items")
        return pa.ListArray.from_arrays(items.offsets, items.values.field("name"))
    return cells


def _trimmed(cells: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(cells.cast(pa.large_string()))
    return pc.if_else(pc.equal(text, ""), None, text)


def _judged(values: pa.Array, condition: Condition, cased: bool) -> tuple[Mask, Mask]:
    """Which values meet the condition, with `!=` read as `=`, and which are more than a word for a blank."""
    everything = np.ones(len(values), np.bool_)
    if not condition.value:
        return ~everything, everything
    if condition.orders:
        return _ordered(values, condition), everything
    plain = pc.utf8_normalize(values, "NFD")
    wanted = unicodedata.normalize("NFD", condition.value)
    choices = [choice for choice in dict.fromkeys(map(str.strip, [wanted, *wanted.split("|")])) if choice]
    patterns = [*map(_literal, choices), *(map(_glob, choices) if condition.operator == "~" else ())]
    try:
        hits = as_mask(
            pc.match_substring_regex(plain, f"(?s)^(?:{'|'.join(patterns)})$", ignore_case=not cased)
        )
    except pa.ArrowInvalid:
        raise UsageError(f"{condition.flag} '{condition}' is no glob; mend its brackets.") from None
    if condition.operator == "~":
        return hits, everything
    comparable = ~everything
    for choice in choices:
        verdicts = _compared(values, "=", choice)
        hits, comparable = hits | as_mask(verdicts), comparable | as_mask(verdicts.is_valid())
    # Among numbers or dates, `NA` and `unknown` are blanks.
    return hits, hits | _have_digits(values) if comparable.any() else everything


def _ordered(values: pa.Array, condition: Condition) -> Mask:
    verdicts = _compared(values, condition.operator, condition.value)
    unread = as_mask(verdicts.is_null())
    odd = values.filter(unread if unread.all() else unread & _have_digits(values))
    if len(odd):
        kind = "numbers" if re.fullmatch(NUMBER, condition.value) else "dates written as 2024-03-31"
        raise UsageError(
            f"{condition.flag} '{condition}' compares {kind}, but {condition.column} holds "
            f"{some(map(repr, odd[:4].to_pylist()))}; mend those cells, or choose with =, != or ~."
        )
    return as_mask(verdicts)


def _have_digits(values: pa.Array) -> Mask:
    return as_mask(pc.match_substring_regex(values, r"\d"))


def _compared(values: pa.Array, operator: str, wanted: str) -> pa.Array:
    """As numbers or as dates. Null where a value is not of the same sort as the one `wanted`."""
    compare, verdicts = _COMPARE[operator], pa.nulls(len(values), pa.bool_())
    if re.fullmatch(NUMBER, wanted, re.ASCII):
        # A comma before three digits may part the thousands, so it is not taken for a decimal one.
        text = pc.replace_substring_regex(values, r"^([-+]?\d+),(\d\d?|\d{4,})$", r"\1.\2")
        numbers = _only(text, f"^{NUMBER}$").cast(pa.float64())
        verdicts = compare(numbers, float(wanted))
        if re.fullmatch(r"\d{16,38}", wanted):  # such ids differ in digits that a float does not have
            exact = pa.decimal128(38)
            longs = _only(values, r"^\d{1,38}$").cast(exact)
            verdicts = pc.coalesce(compare(longs, pa.scalar(wanted).cast(exact)), verdicts)
    if re.fullmatch(rf"{DATE}|\d\d\d\d", wanted, re.ASCII):
        # A date stands for all of its year, month or day, so the value is cut to as many digits.
        digits = re.sub(r"\D", "", wanted)
        days = pc.replace_substring_regex(_only(values, _DAY), r"\D", "")
        days = pc.utf8_slice_codeunits(pc.utf8_rpad(days, len(digits), "0"), 0, len(digits))
        verdicts = pc.coalesce(verdicts, compare(days, digits))
    return verdicts


def _only(values: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(values, pattern), values, None)


def _literal(text: str) -> str:
    return re.sub(r"[!-/:-@\[-^`{-~]", r"\\\g<0>", text)


def _glob(glob: str) -> str:
    """`fnmatch.translate` writes what Arrow's regular expressions cannot read."""

    def translated(piece: re.Match[str]) -> str:
        if piece[2]:
            return f"[{'^' * len(piece[1])}{'-'.join(map(_literal, piece[2].split('-')))}]"
        return {"*": ".*", "**/": "(?:.*/)?", "?": r"\PM\pM*"}.get(piece[0]) or _literal(piece[0])

    return re.sub(r"(?s)\[(!?)([^\]]+)\]|\*\*/|.", translated, glob)
