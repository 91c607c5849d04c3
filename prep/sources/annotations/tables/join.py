"""Joins label tables to the input images, before any of them is decoded.

Each table is paired with the files by itself. Then every field is merged over all the rows that name
a file, so one table may hold the labels and another the patients, or one each split.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask, as_mask
from prep.decoding import UNREAD, spelt
from prep.errors import PrepError
from prep.options.base import NONE
from prep.sources.annotations.tables.boxes import BoxTable, take_boxes
from prep.sources.annotations.tables.labels import LabelColumn, classes_of, judged, parse_list, read_labels
from prep.sources.annotations.tables.matching import essences, folder_numbers
from prep.sources.annotations.tables.merging import agreed, joined
from prep.sources.annotations.tables.pairing import Images, Paired, images_of, pair, reached
from prep.sources.annotations.tables.roles import (
    Asked,
    choose_label_columns,
    find_roles,
    guess_path_column,
    holds_prose,
    names_an_image,
    other_use,
    possible_labels,
)
from prep.sources.annotations.tables.splits import given_splits
from prep.sources.stores.cells import Cells
from prep.spill import each_cell, let_go
from prep.tables import TextTable, read_table
from prep.tables.cells import quoted
from prep.vocabulary import bare
from prep.wording import counted

log = logging.getLogger(__name__)


class Located(NamedTuple):
    file: Path
    home: str | None = None
    """Its folder, if it lies in a source."""
    is_named: bool = True
    """Whether the user gave it. Otherwise only its columns' names can make one the label."""


class Idle(NamedTuple):
    """A table that gives neither labels nor captions, although it has columns that might."""

    file: Path
    columns: list[str]
    prose: list[str]
    """Those of them that seem to hold sentences."""


@dataclass(frozen=True)
class LabelJoin:
    """What the tables say about the images. Every array has one entry for each image."""

    matched: Mask
    """It has a row."""
    covered: Mask
    """It lies in a split (or outside all splits) in which some image has a row."""
    withheld: Mask
    """Its split is `leak`, as `prep split` writes."""
    labelled: Mask
    """It has a row in a table with labels, so `labels`, even null, replaces its folder's label."""
    labels: pa.Array
    """list<string>; null when unlabelled."""
    splits: pa.Array
    """Null unless a table gives one."""
    texts: pa.Array
    """Its captions, one a line, or null."""
    columns: dict[str, pa.Array]
    """The tables' other columns; "" where missing."""
    multi_label: bool
    classes: tuple[str, ...]
    """Every class in the tables, sorted, those of rows without a file included."""
    rows_without_file: int
    rows_with_file: int
    unread: dict[str, PrepError]
    """The `columns` that spell some bytes as `\\xe9`, with the error that publishing each would be."""
    idle: list[Idle]
    other_use: list[str]
    """The options for a column that was guessed to be the label, but seems to be something else."""
    likely_separator: str | None
    column: LabelColumn | None
    boxes: Sequence[BoxTable] = ()


def join_labels(
    paths: Cells,
    splits: Cells,
    files: Sequence[Located],
    asked: Asked,
    aside: Sequence[str] = (),
) -> LabelJoin:
    """Join the tables to the images at the relative `paths`, and log how that went.

    `splits` is the split that each image's folder gives. The rows of the images left `aside` go to no other.
    There must be an image and a table.
    """
    expected = [*asked.single_columns, *asked.label_cols, *asked.fields]
    tables = [
        read_table(one.file, expected=expected, encoding=asked.encoding, all_used=False).unescaped()
        for one in files
    ]
    for name in asked.single_columns:
        if name not in asked.elsewhere and all(table.find(name) is None for table in tables):
            tables[0].name(name)  # Raises, listing the real columns.
    images = images_of(paths, splits, aside, asked.split_names)
    paired = [_pair(table, one, images, asked) for table, one in zip(tables, files, strict=True)]
    parted = [take_boxes(one, asked.label_cols, only_if_needed=asked.prefers_labels) for one in paired]
    paired, boxes = [one for one, _ in parted], [boxed for _, boxed in parted if boxed]
    spent = (name for name in asked.label_cols if any(boxed.table.find(name) for boxed in boxes))
    asked = replace(asked, elsewhere=[*asked.elsewhere, *spent])
    let_go()
    join = _merge(paired, images, asked, are_named=files[0].is_named and not boxes)
    if boxes:  # an image without a row is background
        others = reached([one for one, boxed in parted if not boxed], images)
        covered = np.isin(images.splits, images.splits[others]) | join.matched
        join = replace(join, boxes=boxes, covered=covered, idle=[])
    _report(paired, images, join)
    return join


def _pair(table: TextTable, located: Located, images: Images, asked: Asked) -> Paired:
    spelling = asked.path_col or (None if located.is_named else "file_name")
    if (column := table.find(spelling) if spelling else None) is None:
        known, taken = essences(images.with_aside), [*asked.label_cols, *asked.single_columns, *asked.fields]
        column = guess_path_column(table, known, taken)
        if names_an_image(column, known):
            table = read_table(table.path, headed=False, encoding=asked.encoding, all_used=False).unescaped()
            column = guess_path_column(table, known, taken)
        log.info("%s: guessed that '%s' names the files (--path-col).", table.path, column)
    return pair(table, find_roles(table, column, asked), images, asked.split_names, located.home)


def _merge(paired: Sequence[Paired], images: Images, asked: Asked, *, are_named: bool) -> LabelJoin:
    tables, matched = [one.table for one in paired], reached(paired, images)
    places = len(np.unique(folder_numbers(images.paths)[0][matched]))
    # A column's shape is not plain enough to overrule folders, and beside captions it may only count them.
    has_class_folders = places > len(np.unique(images.zones[matched]))
    is_for_captions = any(
        one.roles.caption and (asked.text_col or (one.files >= 0).sum() > matched.sum()) for one in paired
    )
    wanted = [name for name in asked.label_cols if any(table.find(name) for table in tables)]
    is_elsewhere = not wanted and any(name in asked.elsewhere for name in asked.label_cols)
    label_columns = choose_label_columns(
        tables,
        [one.roles.unclaimed for one in paired],
        [NONE] if is_elsewhere else asked.label_cols,
        by_shape=are_named and not (has_class_folders or is_for_captions),
    )
    column = judged(zip(tables, label_columns, strict=True), asked.label_sep, asked.known)
    labels = [read_labels(*own, asked.label_sep, column) for own in zip(tables, label_columns, strict=True)]
    lone = [(table, names[0]) for table, names in zip(tables, label_columns, strict=True) if len(names) == 1]
    uses = (other_use(*own) for own in lone if not asked.label_cols)
    classes = classes_of(tables, labels)
    columns, unread = _other_columns(paired, label_columns, images)
    let_go()
    return LabelJoin(
        matched=matched,
        covered=np.isin(images.splits, np.unique(images.splits[matched])),
        withheld=reached([replace(one, files=one.files[one.withheld]) for one in paired], images),
        labelled=reached(list(compress(paired, label_columns)), images),
        labels=agreed(
            [(one, own.values) for one, own in zip(paired, labels, strict=True)],
            images.paths,
            "labels",
            "keep one row, or write both in one cell as a|b",
        ),
        splits=given_splits(paired, images, asked),
        texts=_captions(paired, len(matched)),
        columns=columns,
        unread=unread,
        multi_label=any(own.multi_label for own in labels),
        idle=_idle(paired) if not (any(label_columns) or asked.label_cols) else [],
        other_use=next(filter(None, uses), []),
        likely_separator=next(filter(None, (own.likely_separator for own in labels)), None),
        classes=classes,
        column=column,
        rows_without_file=sum(int(((one.files < 0) & ~one.aside).sum()) for one in paired),
        rows_with_file=sum(int((one.files >= 0).sum()) for one in paired),
    )


def _idle(paired: Sequence[Paired]) -> list[Idle]:
    found = []
    for one in paired:
        if not one.roles.caption and (names := possible_labels(one.table, one.roles.unclaimed)):
            prose = [name for name in names if holds_prose(one.table.unchecked[name])]
            found.append(Idle(one.table.path, names, prose))
    return found


def _captions(paired: Sequence[Paired], count: int) -> pa.Array:
    claims = []
    for one in paired:
        if one.roles.caption:
            log.info("%s: '%s' holds captions.", one.table.path, one.roles.caption)
            cells = one.table.column(one.roles.caption)
            claims.append((one, pa.array(map(caption_in, each_cell(cells)), pa.string(), size=len(cells))))
    return joined(claims, count, "\n")[0] if claims else pa.nulls(count, pa.string())


def caption_in(cell: str) -> str | None:
    several = parse_list(cell) if cell.startswith(('["', "['", "[]")) else None
    return (cell if several is None else "\n".join(filter(None, map(str.strip, several)))) or None


def _other_columns(
    paired: Sequence[Paired], label_columns: Sequence[list[str]], images: Images
) -> tuple[dict[str, pa.Array], dict[str, PrepError]]:
    claims: dict[str, list[tuple[Paired, pa.Array]]] = {}
    unread: dict[str, PrepError] = {}
    for one, labels in zip(paired, map(set, label_columns), strict=True):
        earlier = {bare(name) or name: name for name in claims}
        for name in one.roles.spare:
            if name not in labels:
                cells, own_name = one.table.unchecked[name], spelt(name)
                key = own_name if own_name in claims else earlier.get(bare(own_name), own_name)
                if error := one.table.unread_in(name):
                    unread.setdefault(key, error)
                    cells = pc.replace_substring(cells, UNREAD, spelt(UNREAD))
                claims.setdefault(key, []).append((one, pc.if_else(pc.equal(cells, ""), None, cells)))
    columns = {}
    for name, own in claims.items():
        values, several = joined(own, len(images.paths), "|")
        if len(several):
            log.warning(
                f"The rows of {counted(len(several), 'image')} differ in '{name}', so it holds all their "
                f"values ('{images.paths[several[0]]}' has {quoted(values.take(several[:1]))})."
            )
        columns[name] = pc.fill_null(values, "")
    return columns, unread


def _report(paired: Sequence[Paired], images: Images, join: LabelJoin) -> None:
    for one in paired:
        table, lost = one.table, np.flatnonzero((one.files < 0) & ~one.aside)
        log.info(
            f"{table.path}: found the image of {(one.files >= 0).sum():,} of {counted(len(table), 'row')}."
        )
        if len(lost):
            cells = table.column(one.roles.path)
            shown = (f"{quoted([cells[row].as_py()])} ({table.unit} {table.lines[row]})" for row in lost[:3])
            log.warning(
                f"{table.path}: {counted(len(lost), 'row')} without a file, such as {', '.join(shown)}."
            )
    for level, chosen, what in (
        (logging.WARNING, join.covered & ~join.matched, "without a row, to be filtered"),
        (logging.INFO, join.withheld, "marked as a leak, to be filtered"),
        (logging.INFO, ~join.covered & (not join.boxes), "in splits that no table covers, left as they are"),
        (logging.INFO, join.labelled & as_mask(join.labels.is_null()), "with a blank label, so unlabelled"),
    ):
        if len(found := np.flatnonzero(chosen)):
            shown_paths = quoted(images.paths.take(found[:4]).to_pylist())
            log.log(level, f"{counted(len(found), 'image')} {what}: {shown_paths}.")
