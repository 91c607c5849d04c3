"""Split the rows of a label table that has no images with it.

A table keeps no ledger: its own `split` column is its memory. Filled throughout, that column is the given
splits. With train rows and blank cells, it is an earlier result to which rows were added.
"""

import logging
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.errors import PrepError, UsageError
from prep.options.split import SPLITS, SplitOptions
from prep.sources.splits import split_name
from prep.sources.tables import TextTable, read_labels, read_table
from prep.sources.tables.guessing import choose_label_columns
from prep.sources.tables.vocabulary import IMAGE_SUFFIX, PATH_NAMES, bare
from prep.stages.split.arrays import Ints, Mask, as_mask, class_matrix, numbered
from prep.stages.split.ids import FOLDER, declared_ids
from prep.stages.split.ledger import place_columns
from prep.stages.split.links import Links
from prep.stages.split.model import TEST, TRAIN, Earlier, Samples, Settings
from prep.stages.split.place import place
from prep.stages.split.rows import for_prediction
from prep.stages.split.summary import SplitSummary, refuse_heavy_mending, summarise
from prep.stages.split.writing import write_table
from prep.workspace.schema import COLUMN_PREFIX, LEAK

log = logging.getLogger(__name__)

_OUT_NAME = re.compile(r".+\.(parquet|[ct]sv(\.gz)?)", re.IGNORECASE)
_FILE_COLUMNS = PATH_NAMES - {"id", "name"}


def is_table(options: SplitOptions) -> bool:
    return options.out is not None or Path(options.work).is_file()


def split_table(options: SplitOptions) -> SplitSummary:
    source, out = _checked_paths(options)
    settings = Settings.of(options)
    table = read_table(
        source, expected=[*options.label_col, *options.group_by, *filter(None, [options.path_col])]
    )
    (label_cols,) = choose_label_columns([table], [table.names], options.label_col, has_class_folders=True)
    labels = read_labels(table, label_cols).values
    given, kept = _given_splits(table, options)
    paths = _paths(table, options)

    rows = {
        COLUMN_PREFIX + name: table.cells[name]
        for name in table.names
        if settings.group_by or name not in label_cols
    }
    same_file = np.full(len(table), -1)
    if paths is not None:
        rows |= {"path": paths, FOLDER: _folders(paths)}
        same_file = numbered(pc.if_else(pc.equal(paths, ""), None, paths))[0]
    ids = declared_ids(pa.table(rows or {"path": labels}), settings, kept)
    if paths is None and not settings.group_by:
        _refuse_repeated_files(table, label_cols)
    links = Links.of(ids, same_file).among(kept)
    prediction = for_prediction(given, kept, [as_mask(labels.is_valid())])
    folds = _given_folds(table, given, options)
    earlier = folds
    if (given == TRAIN).any() and (kept & (given < 0)).any():
        log.info("%s: the rows that have a split keep it, and the blank ones are placed beside them.", source)
        if settings.folds and ((given >= 0) & (given < TEST) & (folds < 0)).any():
            raise UsageError(f"{source} was split without folds; leave out --folds, or give --resplit.")
        earlier, given = settings.place(given, folds), np.full(len(table), -1)
    samples = Samples(kept, kept, *class_matrix(labels), ids, links, np.zeros_like(kept), given, prediction)
    before = Earlier(earlier, np.empty(0, np.int64))

    placement = place(samples, before, settings)
    refuse_heavy_mending(samples, placement, settings, source)
    stays = kept & ~placement.withheld
    columns = place_columns(np.where(stays, placement.places, -1), settings)
    columns["split"] = pc.fill_null(columns["split"], LEAK)
    result = dict(zip(table.names, table.verbatim.columns, strict=True))
    for name in ("split", "fold") if settings.folds else ("split",):
        result[table.find(name) or name] = columns[name]
    if options.resplit and not settings.folds and table.find("fold"):
        log.warning("%s: its fold column does not follow the new splits; --folds K would replace it.", out)
    write_table(pa.table(result), out, options.escape_formulas)
    return summarise(samples, before, placement, settings)


def _checked_paths(options: SplitOptions) -> tuple[Path, Path]:
    source = Path(options.work)
    if options.out is None:
        raise UsageError(f"{source} is a table, not a workspace; name the table to write with --out FILE.")
    out = Path(options.out)
    if source.is_dir():
        raise UsageError(
            f"{source} is a folder, and --out is for tables; `prep list` prints a workspace's splits."
        )
    if not _OUT_NAME.fullmatch(out.name) or out.is_dir():
        raise UsageError(f"--out must name a .csv, .tsv, .csv.gz, .tsv.gz or .parquet file, not {out}.")
    if out.exists() and source.exists() and out.samefile(source):
        raise UsageError(
            f"--out {out} is the table being read, which is never written to; name another file."
        )
    return source, out


def _given_splits(table: TextTable, options: SplitOptions) -> tuple[Ints, Mask]:
    """Each row's split, if the table says, and the rows that an earlier run did not withhold."""
    if options.resplit or table.find("split") is None:
        return np.full(len(table), -1), np.ones(len(table), np.bool_)

    def read(cell: str) -> int | None:
        return SPLITS.index(name) if (name := split_name(cell)) else -1 if cell in ("", LEAK) else None

    splits = _read_cells(table, "split", read, "write train, val or test")
    return splits, ~as_mask(pc.equal(table.column("split"), LEAK))


def _given_folds(table: TextTable, given: Ints, options: SplitOptions) -> Ints:
    if options.resplit or table.find("fold") is None:
        return np.full(len(table), -1)
    if not options.folds:
        if (given == TRAIN).any() and as_mask(pc.not_equal(table.column("fold"), "")).any():
            raise UsageError(
                f"{table.path} has folds; give --folds K to go on with them, or --resplit to start over."
            )
        return np.full(len(table), -1)
    known = {"": -1} | {text: i for i in range(options.folds) for text in (str(i), f"{i}.0")}
    folds = _read_cells(table, "fold", known.get, f"--folds {options.folds} has 0 to {options.folds - 1}")
    if 0 <= folds.max() < options.folds - 1 or (folds[given < 0] >= 0).any():
        raise UsageError(
            f"{table.path} has a fold column that `prep split --folds {options.folds}` did not write; rename "
            "it, or give --resplit to replace it."
        )
    return np.where(given == TRAIN, folds, -1)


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


def _paths(table: TextTable, options: SplitOptions) -> pa.Array | None:
    """The column that names the files, if it is given or plain to see."""
    names = [options.path_col] if options.path_col else [n for n in table.names if _names_images(table, n)]
    if len(names) == 1:
        return pc.replace_substring(table.column(names[0]), "\\", "/")
    if options.group_pattern is not None or (FOLDER in options.group_by and table.find(FOLDER) is None):
        raise UsageError(
            f"{table.path} has no one column that plainly holds paths to group by; give --path-col."
        )
    return None


def _names_images(table: TextTable, name: str) -> bool:
    first = table.column(name)[:100]
    return bool(as_mask(pc.match_substring_regex(first, f"(?i){IMAGE_SUFFIX}$")).mean() > 0.5)


def _refuse_repeated_files(table: TextTable, label_cols: Sequence[str]) -> None:
    """Stop at a table with several rows an image, such as one a box, whose file column is in doubt."""
    for name in table.names:
        if name not in label_cols and (bare(name) in _FILE_COLUMNS or _names_images(table, name)):
            cells = table.column(name)
            cells = cells.filter(pc.not_equal(cells, ""))
            if 1 < (distinct := len(pc.unique(cells))) < len(cells):
                raise UsageError(
                    f"{table.path} names {distinct:,} images in {len(cells):,} rows of '{name}', which would "
                    f"leak between the splits; give --path-col {shlex.quote(name)} to keep each image's rows "
                    "together, or --group-by none."
                )


def _folders(paths: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(paths, r"(^|/)[^/]*$", "")
