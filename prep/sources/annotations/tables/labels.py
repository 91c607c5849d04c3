"""Turns label columns into a list of class names for each row.

One column holds a name, names joined by a separator, or a list. Several columns hold 0 or 1, and each is
a class. A blank is unlabelled (null), which differs from a row known to show no class (empty list).
A measurement is a list of one number, spelt in one way, so that tables are merged alike whatever they hold.
"""

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from prep.columns import numbered
from prep.errors import PrepError
from prep.options.base import NONE
from prep.sources.annotations.tables.numbers import Verdict, judge, read_numbers
from prep.sources.questions import KnownLabels
from prep.sources.rows import as_lists
from prep.tables import TextTable
from prep.tables.cells import BLANKS, cell_text, filled, quoted
from prep.vocabulary import MISSING, NUMBER, bare, flag, fold, whole_number

_LISTS = pa.list_(pa.string())
_ITEM = re.compile(r"""'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)"|([^\s,'"]++)""")
_COORDINATE = re.compile(r"-?\d+(?:\.\d+)?")
_PERHAPS_MISSING = {"none", "-"}
_SHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!|UNCALCULATED!)|#{3,}")
_PLURALS = re.compile("(?:attribute|class|categor|finding|genre|keyword|label|tag|target)(?:s|es|ies|ids)$")


@dataclass(frozen=True)
class Labels:
    """The labels of a table's rows."""

    values: pa.Array
    """list<string>, sorted within a row; null when unlabelled."""
    multi_label: bool
    classes: tuple[str, ...]
    """Every class name, sorted."""
    doubtful: tuple[str, ...] = ()
    """Those among numbers that may be no class, but stand for a missing one."""
    likely_separator: str | None = None
    """What seems to join several classes in the names, if the user named no separator."""


class LabelColumn(NamedTuple):
    name: str
    verdict: Verdict
    is_kept: bool = False
    """Whether it holds classes only because the workspace has always read it so."""


def judged(
    tables: Iterable[tuple[TextTable, Sequence[str]]], separator: str | None, known: KnownLabels
) -> LabelColumn | None:
    """What these tables' label columns hold. None unless each that gives labels has one, of single values."""
    having = [(table, names) for table, names in tables if names]
    if not having or separator not in (None, NONE) or any(len(names) > 1 for _, names in having):
        return None
    name = having[0][0].name(having[0][1][0])
    if known.asked:
        return LabelColumn(name, known.asked)
    columns = [table.column(names[0]) for table, names in having]
    verdict = judge(name, columns)
    kept = known.kept(name, (cell for column in columns for cell in column.unique().to_pylist()))
    return LabelColumn(name, kept or verdict, is_kept=(kept, verdict) == ("class", "number"))


def read_labels(
    table: TextTable,
    label_cols: Sequence[str],
    separator: str | None = None,
    column: LabelColumn | None = None,
) -> Labels:
    """Each row's labels from the columns named. With none, every row is unlabelled."""
    names = list(dict.fromkeys(table.name(spelling) for spelling in label_cols))
    if not names:
        return Labels(pa.nulls(len(table), _LISTS), multi_label=False, classes=())
    if column and column.verdict == "number":
        numbers = read_numbers(table.column(names[0]), names[0], table.where, "give --label-kind class")
        return Labels(as_lists(numbers.cast(pa.string())), multi_label=False, classes=())
    return _from_names(table, names[0], separator) if len(names) == 1 else _from_flags(table, names)


def classes_of(tables: Sequence[TextTable], labels: Sequence[Labels]) -> tuple[str, ...]:
    """The classes of all these tables, sorted, if each is surely a class and none is spelt two ways."""
    for table, own in zip(tables, labels, strict=True):
        if own.doubtful:
            raise PrepError(
                f"{table.path} has {quoted(own.doubtful)} among labels that are numbers, which may be a "
                "class or a missing label; rename the class, or empty those cells."
            )
    classes = tuple(sorted({name for own in labels for name in own.classes}))
    if alike := _lookalikes(classes):
        raise PrepError(
            f"The tables {quoted((table.path for table in tables), 10)} have the labels '{alike[0]}' and "
            f"'{alike[1]}', which look like one class spelt two ways; spell them alike, or rename one."
        )
    return classes


def _lookalikes(classes: Iterable[str]) -> tuple[str, str] | None:
    """Two class names that are one word or number spelt two ways. Single letters are not: `A`, `a`."""
    seen: dict[str, str] = {}
    for name in classes:
        key = whole_number(name) or (fold(name).replace("\u2019", "'") if len(name) > 1 else name)
        if (first := seen.setdefault(key, name)) != name:
            return first, name
    return None


def _holds_boxes(label: str) -> bool:
    """Whether it is like `cat 24 17 26 24 dog 8 9 20 31`, where a box follows each class."""
    words = label.split()
    count = len(words)
    del words[::5]
    return count % 5 == 0 and all(map(_COORDINATE.fullmatch, words))


def parse_list(cell: str) -> list[str] | None:
    """The items of a JSON list, or of a Python or numpy one as pandas saves it; else None."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    try:
        return [cell_text(item) for item in json.loads(cell)]
    except (ValueError, RecursionError):
        items = _ITEM.findall(cell[1:-1])
    if all(not plain or whole_number(plain.rstrip(".")) for *_, plain in items):
        return [re.sub(r"\\(['\"\\])", r"\1", one or two) or plain.rstrip(".") for one, two, plain in items]
    return cell[1:-1].split(",") if "," in cell else None


def _from_names(table: TextTable, column: str, separator: str | None) -> Labels:
    codes, distinct = numbered(table.column(column))
    cells = distinct.to_pylist()
    lists = [parse_list(cell) for cell in cells]
    mark = None if separator == NONE else separator or "|"
    is_joined = mark is not None and any(mark in cell and cell != mark for cell in cells)
    multi_label = any(items is not None for items in lists) or is_joined or separator not in (None, NONE)
    parts = [
        items if items is not None else cell.split(mark) if is_joined else [cell]
        for cell, items in zip(cells, lists, strict=True)
    ]
    parts = [[unicodedata.normalize("NFC", p.strip(BLANKS)) for p in items] for items in parts]
    spelling, doubtful = _respell({name for items in parts for name in items if name})
    blank = [not spelling.get(cell, cell) for cell in cells]
    parts = [sorted({spelling[name] for name in items if name} - {""}) for items in parts]
    classes = sorted(set(spelling.values()) - {""})

    def where(name: str) -> str:
        code = next(i for i, items in enumerate(parts) if name in items)
        return table.where(int(np.argmax(codes == code)))

    if broken := next(filter(_SHEET_ERROR.fullmatch, classes), None):
        raise PrepError(
            f"{where(broken)} has the spreadsheet error {broken} as its label; recalculate and save the "
            "sheet, mend the formula, or empty the cell."
        )
    if pair := _lookalikes(classes):
        raise PrepError(
            f"{where(pair[0])} has the label '{pair[0]}' and {where(pair[1])} has '{pair[1]}', "
            "which look like one class spelt two ways; spell them alike, or rename one."
        )
    boxed = list(filter(_holds_boxes, classes))
    if 2 * len(boxed) > len(classes):
        raise PrepError(
            f"{where(boxed[0])} has boxes after its classes ({quoted(boxed[:1])}), so each such cell would "
            "be a class of its own; keep only the class, as `cut -d' ' -f1 TABLE > labels.csv` does."
        )
    likely = None if separator or multi_label else _likely_separator(column, classes)
    values = [None if is_blank else items for is_blank, items in zip(blank, parts, strict=True)]
    return Labels(pa.array(values, _LISTS).take(codes), multi_label, tuple(classes), doubtful, likely)


def _likely_separator(column: str, classes: list[str]) -> str | None:
    """`cat;dog` beside `cat` and `dog` is two classes, while `great dane` beside `hot dog` is one each."""
    for mark in "" if all(map(NUMBER.fullmatch, classes)) else ";, ":
        parts = [frozenset(filter(None, map(str.strip, name.split(mark)))) for name in classes]
        several, known = [own for own in parts if len(own) > 1], set(parts)
        recurring = len(frozenset().union(*parts)) < sum(map(len, parts))
        extending = sum(any(own - {name} in known for name in own) for own in several)
        if several and (
            any(all(frozenset([name]) in known for name in own) for own in several)
            or all(name.isdecimal() for own in parts for name in own)
            or (recurring and (mark == ";" or _PLURALS.search(bare(column))))
            or extending > max(1, len(classes) / 3)
        ):
            return mark
    return None


def _respell(names: set[str]) -> tuple[dict[str, str], tuple[str, ...]]:
    """Undo what re-saving does to a whole column: 1 to 1.0, true to TRUE, and a blank among them to NA.

    Also returns the names that may or may not be such a blank.
    """
    markers = {name for name in names if name.lower() in MISSING | _PERHAPS_MISSING}
    rest = names - markers
    spelling = {name: name for name in names}
    if not rest:
        return spelling, ()
    if all(name.lower() in ("true", "false") for name in rest):
        spelling |= {name: name.lower() for name in rest}
    elif all(map(whole_number, rest)):
        spelling |= {name: whole_number(name) or name for name in rest}
    elif not all(map(NUMBER.fullmatch, rest)):
        return spelling, ()
    spelling |= {name: "" for name in markers if name.lower() in MISSING}
    return spelling, tuple(sorted(name for name in markers if spelling[name]))


def _from_flags(table: TextTable, columns: list[str]) -> Labels:
    classes = sorted(columns)
    known = np.zeros(len(table), np.bool_)
    members = []
    first_seen: dict[int, tuple[str, int]] = {}
    for name in classes:
        codes, cells = numbered(table.column(name))
        flags = []
        for code, cell in enumerate(cells.to_pylist()):
            row = int(np.argmax(codes == code))
            flags.append(value := flag(cell))
            if value is not None:
                first_seen.setdefault(value, (name, row))
            elif cell:
                raise PrepError(
                    f"{table.where(row)} has '{cell}' in '{name}', but several label columns must "
                    "each hold 0 or 1; mend the cell, or name one label column."
                )
        known |= filled(cells)[codes]
        members.append(np.flatnonzero(np.array([value == 1 for value in flags])[codes]))
    if -1 in first_seen and 0 in first_seen:  # Beside 1 alone, -1 is plainly "no".
        name, row = first_seen[-1]
        raise PrepError(
            f"{table.where(row)} has -1 in '{name}' while other cells hold 0, so it may mean "
            "uncertain; replace each -1 with 0 or 1."
        )
    rows = np.concatenate(members)
    ids = np.repeat(np.arange(len(classes)), [len(member) for member in members])
    offsets = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=len(table)))])
    values = pa.ListArray.from_arrays(
        pa.array(offsets, pa.int32()),
        pa.array(classes).take(ids[np.argsort(rows, kind="stable")]),
        mask=pa.array(~known),
    )
    return Labels(values, multi_label=True, classes=tuple(classes))
