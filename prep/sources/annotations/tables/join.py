"""Joins label tables to the input images, before any of them is decoded.

Each table is paired with the files by itself. Then every field is merged over all the rows that name
a file, so one table may hold the labels and another the patients, or one each split.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.decoding import UNREAD, spelt
from prep.errors import PrepError
from prep.sources.annotations.tables.labels import lookalikes, parse_list, read_labels
from prep.sources.annotations.tables.matching import essence, folders, tidy
from prep.sources.annotations.tables.merging import Claims, agreed, joined
from prep.sources.annotations.tables.pairing import Images, images_of, pair
from prep.sources.annotations.tables.roles import choose_label_columns, guess_path_column
from prep.sources.annotations.tables.splits import Listed, given_splits, read_splits
from prep.tables.arrays import Ints, Mask, mask
from prep.tables.reader import read_table
from prep.tables.table import TextTable, quoted
from prep.tables.vocabulary import CAPTION_NAMES, KNOWN_NAMES, bare
from prep.wording import counted

log = logging.getLogger(__name__)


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
    """`train`, `val` or `test` where a table says so, else null."""
    texts: pa.Array
    """Its captions, one a line, or null."""
    columns: dict[str, pa.Array]
    """The tables' other columns; "" where missing."""
    multi_label: bool
    classes: tuple[str, ...]
    """Every class in the tables, sorted, those of rows without a file included."""
    rows_without_file: int
    rows_with_file: int = 0
    unread: dict[str, PrepError] = field(default_factory=dict)
    """The `columns` that spell some bytes as `\\xe9`, with the error that publishing each would be."""


@dataclass(frozen=True)
class _Paired:
    table: TextTable
    path_column: str
    split_column: str | None
    caption_column: str | None
    files: Ints
    splits: Ints
    leaks: Mask

    @property
    def spare(self) -> list[str]:
        used = (self.path_column, self.split_column, self.caption_column)
        return [name for name in self.table.names if name not in used]

    def claims(self, values: pa.Array) -> Claims:
        return Claims(self.table, self.files, values)


def join_labels(
    paths: Sequence[str],
    splits: Sequence[str | None],
    files: Sequence[Path],
    *,
    path_col: str | None,
    label_cols: Sequence[str],
    encoding: str | None = None,
) -> LabelJoin:
    """Join the tables in `files` to the images at the relative `paths`, and log how that went.

    `splits` is the split that each image's folder gives. There must be an image and a table.
    """
    images = images_of(paths, splits)
    expected = [*filter(None, [path_col]), *label_cols]
    tables = [
        read_table(file, expected=expected, encoding=encoding, all_used=False).unescaped() for file in files
    ]
    if path_col is not None and all(table.find(path_col) is None for table in tables):
        tables[0].name(path_col)  # Raises, listing the real columns.
    paired = [_pair(table, images, path_col, label_cols, encoding) for table in tables]
    matched = _reached(paired, len(paths))
    covered = np.isin(images.splits, np.unique(images.splits[matched]))

    places = len(pc.unique(folders(images.paths.filter(matched))))
    label_columns = choose_label_columns(
        [one.table for one in paired],
        [one.spare for one in paired],
        label_cols,
        has_class_folders=places > len(np.unique(images.zones[matched])),
    )
    labels = [read_labels(one.table, names) for one, names in zip(paired, label_columns, strict=True)]
    for one, own in zip(paired, labels, strict=True):
        if own.doubtful:
            raise PrepError(
                f"{one.table.path} has {quoted(own.doubtful)} among labels that are numbers, which may be a "
                "class or a missing label; rename the class, or empty those cells."
            )
    classes = tuple(sorted({name for own in labels for name in own.classes}))
    if alike := lookalikes(classes):
        raise PrepError(
            f"The tables {quoted(files, 10)} have the labels '{alike[0]}' and '{alike[1]}', which look "
            "like one class spelt two ways; spell them alike, or rename one."
        )
    columns, unread = _other_columns(paired, label_columns, images)
    join = LabelJoin(
        matched=matched,
        covered=covered,
        withheld=np.isin(np.arange(len(paths)), np.concatenate([one.files[one.leaks] for one in paired])),
        labelled=_reached([p for p, names in zip(paired, label_columns, strict=True) if names], len(paths)),
        labels=agreed(
            [one.claims(own.values) for one, own in zip(paired, labels, strict=True)],
            images.paths,
            "labels",
            "keep one row, or write both in one cell as a|b",
        ),
        splits=given_splits([Listed(one.table, one.files, one.splits) for one in paired], images),
        texts=_captions(paired, len(paths)),
        columns=columns,
        unread=unread,
        multi_label=any(own.multi_label for own in labels),
        classes=classes,
        rows_without_file=sum(int((one.files < 0).sum()) for one in paired),
        rows_with_file=sum(int((one.files >= 0).sum()) for one in paired),
    )
    _report(paired, images, join)
    return join


def _pair(
    table: TextTable, images: Images, path_col: str | None, label_cols: Sequence[str], encoding: str | None
) -> _Paired:
    column = table.find(path_col) if path_col is not None else None
    if column is None:
        column = guess_path_column(table, images.paths, label_cols)
        # Only the images can show that a first line such as `a17,cat` is a row and not a header.
        name = essence(tidy(pa.array([column])))
        if bare(column) not in KNOWN_NAMES and mask(pc.is_in(essence(images.paths), name)).any():
            table = read_table(table.path, headed=False, encoding=encoding, all_used=False).unescaped()
            column = guess_path_column(table, images.paths, label_cols)
        log.info("%s: guessed that '%s' names the files (--path-col).", table.path, column)
    taken = {column, *map(table.find, label_cols)}
    free = [name for name in table.names if name not in taken]
    split = next((name for name in free if bare(name) == "split"), None)
    caption = min((name for name in free if bare(name) in CAPTION_NAMES), key=bare, default=None)
    splits, leaks = read_splits(table, split)
    return _Paired(table, column, split, caption, pair(table, column, splits, images), splits, leaks)


def _reached(paired: Sequence[_Paired], count: int) -> Mask:
    reached = np.zeros(count, np.bool_)
    for one in paired:
        reached[one.files[one.files >= 0]] = True
    return reached


def _captions(paired: Sequence[_Paired], count: int) -> pa.Array:
    claims = []
    for one in paired:
        if one.caption_column:
            log.info("%s: '%s' holds captions.", one.table.path, one.caption_column)
            cells = one.table.column(one.caption_column).to_pylist()
            claims.append(one.claims(pa.array(map(_caption, cells), pa.string())))
    return joined(claims, count, "\n")[0] if claims else pa.nulls(count, pa.string())


def _caption(cell: str) -> str | None:
    several = parse_list(cell) if cell.startswith(('["', "['", "[]")) else None
    return (cell if several is None else "\n".join(filter(None, map(str.strip, several)))) or None


def _other_columns(
    paired: Sequence[_Paired], label_columns: Sequence[list[str]], images: Images
) -> tuple[dict[str, pa.Array], dict[str, PrepError]]:
    claims: dict[str, list[Claims]] = {}
    unread: dict[str, PrepError] = {}
    for one, labels in zip(paired, map(set, label_columns), strict=True):
        earlier = {bare(name) or name: name for name in claims}
        for name in one.spare:
            if name not in labels:
                cells, own_name = one.table.unchecked[name], spelt(name)
                key = own_name if own_name in claims else earlier.get(bare(own_name), own_name)
                if error := one.table.unread_in(name):
                    unread.setdefault(key, error)
                    cells = pc.replace_substring(cells, UNREAD, spelt(UNREAD))
                claims.setdefault(key, []).append(one.claims(pc.if_else(pc.equal(cells, ""), None, cells)))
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


def _report(paired: Sequence[_Paired], images: Images, join: LabelJoin) -> None:
    for one in paired:
        table, lost = one.table, np.flatnonzero(one.files < 0)
        log.info(
            f"{table.path}: found the image of {len(table) - len(lost):,} of {counted(len(table), 'row')}."
        )
        if len(lost):
            cells = table.column(one.path_column)
            shown = (f"{quoted([cells[row].as_py()])} ({table.unit} {table.lines[row]})" for row in lost[:3])
            log.warning(
                f"{table.path}: {counted(len(lost), 'row')} without a file, such as {', '.join(shown)}."
            )
    for level, chosen, what in (
        (logging.WARNING, join.covered & ~join.matched, "without a row, to be filtered"),
        (logging.INFO, join.withheld, "marked as a leak, to be filtered"),
        (logging.INFO, ~join.covered, "in splits that no table covers, left as they are"),
        (logging.INFO, join.labelled & mask(join.labels.is_null()), "with a blank label, so unlabelled"),
    ):
        if len(found := np.flatnonzero(chosen)):
            shown_paths = quoted(images.paths.take(found[:4]).to_pylist())
            log.log(level, f"{counted(len(found), 'image')} {what}: {shown_paths}.")
