"""What a label table's columns say of its rows: their files, ids, splits and folds."""

import shlex
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_mask, numbered, split_codes
from prep.errors import PrepError, UsageError
from prep.options.base import NONE
from prep.options.split import SplitOptions
from prep.options.splits import SplitNames
from prep.sources.split_columns import is_blank, split_options, unknown_split
from prep.stages.split.groups.ids import FOLDER
from prep.stages.split.model import TRAIN, Settings
from prep.tables import TextTable
from prep.tables.cells import unescaped
from prep.vocabulary import IMAGE_SUFFIX, PATH_NAMES, bare
from prep.wording import some
from prep.workspace.schema import COLUMN_PREFIX, LEAK

_FILE_COLUMNS = PATH_NAMES - {"id", "name"}


def path_column(table: TextTable, options: SplitOptions) -> str | None:
    """The column that names the files, if it is given or plain to see."""
    names = [options.path_col] if options.path_col else [n for n in table.names if _names_images(table, n)]
    if len(names) == 1:
        return table.name(names[0])
    if options.group_pattern is not None or (FOLDER in options.group_by and table.find(FOLDER) is None):
        raise UsageError(
            f"{table.path} has no one column that plainly holds paths to group by; give --path-col."
        )
    return None


def read_paths(table: TextTable, column: str) -> pa.Array:
    paths = pc.replace_substring(unescaped(table.column(column)), "\\", "/")
    return pc.if_else(pc.equal(paths, ""), None, paths)


def as_rows(table: TextTable, names: Sequence[str], paths: pa.Array | None) -> pa.Table:
    """The columns with these `names` and the paths, as resize's table would have them."""
    rows = {COLUMN_PREFIX + name: table.cells[name] for name in names}
    if paths is not None:
        rows |= {"path": paths, FOLDER: pc.replace_substring_regex(paths, r"(^|/)[^/]*$", "")}
    return pa.table(rows)


def read_splits(
    table: TextTable, column: str | None, splits: Sequence[str], own: SplitNames, *, strict: bool = True
) -> tuple[Ints, Mask]:
    """Each row's split, if the table says, and the rows that an earlier run withheld."""
    if column is None:
        return np.full(len(table), -1), np.zeros(len(table), np.bool_)
    codes, cells = numbered(table.column(column))
    names = {cell: own.split(cell) or (cell if cell in splits else None) for cell in cells.to_pylist()}
    unknown = [cell for cell, name in names.items() if not (name or is_blank(cell) or cell == LEAK)]
    if strict and unknown:
        raise unknown_split(table.where(pc.index(table.column(column), unknown[0]).as_py()), column, unknown)
    found = split_codes(pa.array(names.values(), pa.string()), splits)
    return found[codes], as_mask(pc.equal(cells, LEAK))[codes]


def split_column(table: TextTable, options: SplitOptions) -> str | None:
    if options.split_col is None:
        return table.find("split")
    return None if options.split_col == NONE else table.name(options.split_col)


def refuse_other_split_columns(table: TextTable, names: Sequence[str], free: Mask) -> None:
    """Stop at a column such as `Usage` that would hold out some of the rows that are `free` to be dealt."""
    for name in names:
        if found := split_options(name, table.unchecked[name].filter(free)):
            raise PrepError(
                f"The column '{name}' of {table.path} ({some(found.values, 5)}) seems to give the splits; "
                f"keep them with {shlex.join(found.options)}, or give --split-col none.",
                add=found.options if found.is_plain else (),
            )


def read_folds(table: TextTable, splits: Ints, count: int | None, *, whole: bool = True) -> Ints:
    """Each row's fold of `count`, if an earlier run wrote the table. A `whole` one has the last fold."""
    if table.find("fold") is None:
        return np.full(len(table), -1)
    if not count:
        if (splits == TRAIN).any() and as_mask(pc.not_equal(table.column("fold"), "")).any():
            raise UsageError(
                f"{table.path} has folds; give --folds K to go on with them, or --resplit to start over."
            )
        return np.full(len(table), -1)
    known = {"": -1} | {text: i for i in range(count) for text in (str(i), f"{i}.0")}
    folds = _read_cells(table, "fold", known.get, f"--folds {count} has 0 to {count - 1}")
    if (whole and 0 <= folds.max() < count - 1) or (folds[splits < 0] >= 0).any():
        raise UsageError(
            f"{table.path} has a fold column that `prep split --folds {count}` did not write; rename "
            "it, or give --resplit to replace it."
        )
    return np.where(splits == TRAIN, folds, -1)


def places_of(table: TextTable, splits: Ints, folds: Ints, settings: Settings) -> Ints:
    """The places that an earlier run wrote, which must have folds if this one does."""
    if settings.folds and ((splits >= 0) & (settings.pooled(splits) == TRAIN) & (folds < 0)).any():
        raise UsageError(f"{table.path} was split without folds; leave out --folds, or give --resplit.")
    return settings.place(splits, folds)


def refuse_repeated_files(table: TextTable, names: Sequence[str]) -> None:
    """Stop at a table with several rows an image, such as one a box, whose file column is in doubt."""
    for name in names:
        if bare(name) in _FILE_COLUMNS or _names_images(table, name):
            cells = table.column(name)
            cells = cells.filter(pc.not_equal(cells, ""))
            if 1 < (distinct := len(pc.unique(cells))) < len(cells):
                raise UsageError(
                    f"{table.path} names {distinct:,} images in {len(cells):,} rows of '{name}', which would "
                    f"leak between the splits; give --path-col {shlex.quote(name)} to keep each image's rows "
                    "together, or --group-by none.",
                    add=["--path-col", name],
                )


def _read_cells(table: TextTable, column: str, read: Callable[[str], int | None], remedy: str) -> Ints:
    codes, cells = numbered(table.column(column))
    values = [read(cell) for cell in cells.to_pylist()]
    if None in values:
        code = values.index(None)
        raise PrepError(
            f"{table.where(int(np.argmax(codes == code)))} has the {column} '{cells[code]}'; {remedy}, "
            "or give --resplit to replace the column."
        )
    return np.array(values, np.int64)[codes]


def _names_images(table: TextTable, name: str) -> bool:
    first = table.column(name)[:100]
    return bool(as_mask(pc.match_substring_regex(first, f"(?i){IMAGE_SUFFIX}$")).mean() > 0.5)
