"""Split the rows of a label table that has no images with it.

A table keeps no ledger. The result of an earlier run is its memory (`memory`), and so is its own `split`
column if that has train rows and blank cells. Filled throughout, that column is the given splits.
"""

import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_mask, numbered, ranges_of
from prep.errors import PrepError, UsageError
from prep.options.split import SplitOptions
from prep.options.splits import SplitNames
from prep.sources.annotations.tables import read_labels
from prep.sources.annotations.tables.labels import judged
from prep.sources.annotations.tables.numbers import read_numbers
from prep.sources.annotations.tables.roles import choose_label_columns, possible_labels, warn_of_no_label
from prep.sources.questions import KnownLabels
from prep.stages.split.groups.ids import declared_ids, other_columns
from prep.stages.split.groups.links import Links
from prep.stages.split.groups.suspects import refuse_undeclared
from prep.stages.split.model import TRAIN, Earlier, Samples, Settings
from prep.stages.split.placing.matrices import class_matrix
from prep.stages.split.placing.place import place
from prep.stages.split.refusals import moved_by_source, refuse_shortfalls
from prep.stages.split.rows import for_prediction
from prep.stages.split.settings import continued, refuse_idle_ratios
from prep.stages.split.steering.apply import steered, steering_columns
from prep.stages.split.steering.balanced import check_new_columns
from prep.stages.split.steering.put import read_puts, refuse_put_moves
from prep.stages.split.summary import SplitSummary, summarise
from prep.stages.split.table import columns
from prep.stages.split.table.memory import Memory, leave_note
from prep.stages.split.table.writing import write_table
from prep.tables import TextTable, read_table
from prep.vocabulary import GROUP_WORDS, bare
from prep.workspace.schema import LEAK

log = logging.getLogger(__name__)

_OUT_NAME = re.compile(r".+\.(parquet|[ct]sv(\.gz)?)", re.IGNORECASE)


def is_table(options: SplitOptions) -> bool:
    return options.out is not None or Path(options.work).is_file()


def split_table(options: SplitOptions) -> SplitSummary:
    source, out = _checked_paths(options)
    expected = [
        *options.label_col,
        *options.group_by,
        *options.balance_by,
        *filter(None, [options.path_col, options.split_col]),
    ]
    table = read_table(source, expected=expected, encoding=options.encoding)
    (label_cols,) = choose_label_columns([table], [table.names], options.label_col, by_shape=False)
    if not (label_cols or options.label_col) and (
        others := [name for name in possible_labels(table, table.names) if not GROUP_WORDS.search(bare(name))]
    ):
        warn_of_no_label(table.path, others)
    column = judged([(table, label_cols)], options.label_sep, KnownLabels())
    if has_ranges := column is not None and column.verdict == "number":
        name = label_cols[0]
        labels = ranges_of(read_numbers(table.column(name), name, table.where, "give --label-col none"))
    else:
        labels = read_labels(table, label_cols, options.label_sep).values
    memory = None if options.resplit else Memory.read(out)
    before = memory.settings if memory else None
    settings = Settings.of(options).including(SplitNames.read(options.split_names).splits.values())
    if before:
        before = before.including(settings.splits)
        settings = replace(settings, ignore_given=before.ignore_given, splits=before.splits)
    given, placed, kept = _own_splits(table, as_mask(labels.is_valid()), settings, options)
    if before:
        settings = continued(before, settings, given, out)
        _refuse_forgotten(before, options)
    settings = replace(settings, is_first=memory is None and bool((placed < 0).all()))
    refuse_idle_ratios(given[kept], settings)

    path_col = columns.path_column(table, options)
    paths = None if path_col is None else columns.read_paths(table, path_col)
    names = [name for name in table.names if settings.group_by or name not in (*label_cols, path_col)]
    rows = columns.as_rows(table, names, paths)
    ids = declared_ids(rows, settings, kept)
    if paths is None and not settings.group_by:
        columns.refuse_repeated_files(table, names)
    refuse_undeclared(rows, settings, ids, settings.sides(given, kept))
    if options.split_col is None and not (settings.ignore_given or settings.predicts):
        others = [name for name in names if name != table.find("split")]
        columns.refuse_other_split_columns(table, others, kept & (given <= TRAIN))

    named = _steering_rows(table, settings, labels, paths)
    put = read_puts(named, given, kept, settings, warn=False)
    earlier = Earlier(placed, np.empty(0, np.int64), np.full(len(table), -1))
    if memory:
        earlier, withheld = memory.recall(table, ids, label_cols, path_col, settings)
        _refuse_moves(table, np.where(put < 0, given, -1), placed, earlier.places, settings, out)
        earlier = replace(earlier, places=np.maximum(earlier.places, placed))
        # The result does not say where a withheld row lay, so only the table itself can bring it back.
        kept &= ~withheld | (given >= 0) | (placed >= 0) | (put > TRAIN)
    links = Links.of(ids, np.full(len(table), -1) if paths is None else numbered(paths)[0]).among(kept)
    earlier = replace(earlier, places=np.where(kept, earlier.places, -1))
    samples = Samples(
        kept, kept, *class_matrix(labels), ids, links, np.zeros_like(kept), given, put, has_ranges
    )
    known = np.concatenate([earlier.places, earlier.claims, earlier.hints])
    samples, settings = steered(named, samples, settings, known)
    refuse_put_moves(samples, earlier.places, settings, table.where)
    placement = place(samples, earlier, settings)
    refuse_shortfalls(placement, source)
    check_new_columns(placement, earlier.bound, (before or settings).balance_by)

    write_table(_result(table, placement.served, settings), out, options.escape_formulas)
    leave_note(out, settings, memory.departed if memory else {})
    summary, still = summarise(placement, earlier), int((~kept).sum())
    return replace(summary, leaks=summary.leaks + still, withheld=summary.withheld + still)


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


def _refuse_forgotten(before: Settings, options: SplitOptions) -> None:
    """No workspace remembers a table's options, and these two must not lapse by an oversight."""
    for flag, then, now in (
        ("--put", before.put_splits, options.put),
        ("--freeze", before.freeze, options.freeze),
    ):
        if then and not now:
            raise UsageError(
                f"{options.out} was split with {flag} for {then[0]}; give it again, or {flag} none."
            )


def _steering_rows(
    table: TextTable, settings: Settings, labels: pa.Array, paths: pa.Array | None
) -> pa.Table:
    """The columns that `--put` and `--balance-by` name."""
    rows = columns.as_rows(table, table.names, paths).append_column("labels", labels)
    names = steering_columns(rows.column_names, settings)
    for name in other_columns(rows.select(names)):
        table.column(name)  # which stops at cells that could not be decoded
    return rows.select(names)


def _own_splits(
    table: TextTable, labelled: Mask, settings: Settings, options: SplitOptions
) -> tuple[Ints, Ints, Mask]:
    """By the table's own columns: the given splits, the earlier places, and the rows not withheld."""
    if settings.predicts:
        return np.full(len(table), -1), np.full(len(table), -1), np.ones_like(labelled)
    column, names = columns.split_column(table, options), SplitNames.read(options.split_names)
    if names.splits and not column:
        raise UsageError(f"{table.path} has no split column for --split-names; name it with --split-col.")
    splits, withheld = columns.read_splits(
        table, column, settings.splits, names, strict=not settings.ignore_given
    )
    to_predict = np.where(
        for_prediction(splits == settings.test, ~withheld, [labelled], []), settings.test, -1
    )
    if settings.ignore_given:
        return to_predict, np.full(len(table), -1), np.ones_like(labelled)
    folds = columns.read_folds(table, splits, settings.folds)
    if not (splits == TRAIN).any() or (withheld | (splits >= 0)).all():
        return splits, folds, ~withheld
    log.info("%s: the rows that have a split keep it, and the blank ones are placed beside them.", table.path)
    return to_predict, columns.places_of(table, splits, folds, settings), ~withheld


def _refuse_moves(
    table: TextTable, given: Ints, placed: Ints, recalled: Ints, settings: Settings, out: Path
) -> None:
    """Stop if the table's own columns contradict the earlier result."""
    was_given = np.where(settings.open_places(given)[recalled], TRAIN, settings.split_of(recalled))
    moved = moved_by_source(given, was_given, recalled, settings)
    moved |= (placed >= 0) & (recalled >= 0) & (placed != recalled)
    if moved.any():
        row = int(moved.argmax())
        now = settings.place_names[placed[row]] if placed[row] >= 0 else settings.splits[given[row]]
        raise PrepError(
            f"{table.where(row)} is in {now}, but {out} has it in {settings.place_names[recalled[row]]}; "
            "undo that, name another --out to follow the table, or give --resplit to ignore both."
        )


def _result(table: TextTable, places: Ints, settings: Settings) -> pa.Table:
    result = dict(zip(table.names, table.verbatim.columns, strict=True))
    written = settings.columns(places)
    result[table.find("split") or "split"] = pc.fill_null(written["split"], LEAK)
    if settings.folds:
        result[table.find("fold") or "fold"] = written["fold"]
    elif settings.ignore_given and table.find("split") and (stale := table.find("fold")):
        log.info("The column '%s' is left out, as it belongs to the splits that were replaced.", stale)
        del result[stale]
    return pa.table(result)
