"""Guess the label and the captions among a container's columns. Those that options name are read later."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from prep.columns import Ints, numbered
from prep.options.base import NONE
from prep.sources.annotations.draft import CAPTIONS, CLASS, CLASS_LIST, Draft, Notes, Said
from prep.sources.annotations.named_columns import ask_for_separator, named_columns
from prep.sources.annotations.tables import judged, read_labels
from prep.sources.annotations.tables.join import caption_in
from prep.sources.annotations.tables.roles import (
    choose_label_columns,
    other_use,
    possible_labels,
    warn_of_no_label,
)
from prep.sources.containers.container import Classes, Contents
from prep.sources.questions import Answer, Question
from prep.sources.stores.cells import as_column, long_column
from prep.spill import cells_at, each_cell
from prep.tables import TextTable
from prep.vocabulary import CAPTION_NAMES, LABEL_NAMES, bare
from prep.wording import some


def by_columns(draft: Draft, contents: Contents, at: Ints) -> Iterator[Said]:
    options = draft.options
    columns = {name: as_column(cells, None) for name, cells in contents.columns.items()}

    def table_of(names: Iterable[str], rows: int = len(at)) -> TextTable:
        """It is held whole, so it gets no more than is needed."""
        cells = pa.table({name: columns[name][:rows] for name in names})
        return TextTable(Path(next(iter(contents.files))), cells, np.arange(rows) + 1, "row")

    find = table_of(columns, 0).find
    taken = set(map(find, [*named_columns(options), *draft.groups, *(head.column for head in options.heads)]))
    spare = [name for name in columns if name not in taken and not name.endswith(".path")]
    caption = min((name for name in spare if bare(name) in CAPTION_NAMES), key=bare, default=None)
    if caption and not options.text_col:
        spare.remove(caption)
        texts = long_column(
            map(caption_in, each_cell(columns.pop(caption))), pa.large_string(), draft.visit.spool
        )
        yield Said(at, {CAPTIONS.name: texts}, fields=[CAPTIONS])

    coded = [name for name in spare if name in contents.classes]
    coded = [name for name in coded if bare(name) in LABEL_NAMES] or coded
    if options.label_col or cells_at(draft.rows["label"], at).null_count < len(at):
        asked = contents.classes.get(find(options.label_col[0]) or "") if options.label_col else None
        yield Said(at, notes=Notes(class_order=asked.names if asked else ()))
    elif len(coded) > 1:
        _ask_which(draft, coded)
    elif coded:
        yield _from_classes(at, columns.pop(coded[0]), contents.classes[coded[0]])
    elif chosen := _guess(
        table := table_of(spare), spare, has_other_use=bool(caption or options.text_col or options.labels)
    ):
        column = judged([(table, chosen)], options.label_sep, draft.known_labels)
        found = read_labels(table, chosen, options.label_sep, column)
        ask_for_separator(draft, found.likely_separator, found.classes)
        said = Said(at, {"labels": found.values}, fields=[CLASS_LIST if found.multi_label else CLASS])
        ids = tuple(map(str, range(len(found.classes))))
        yield replace(said, notes=Notes(ids if set(ids) == set(found.classes) else (), label_column=column))
        columns = {name: cells for name, cells in columns.items() if name not in chosen}
    yield Said(at, columns=columns)


def _ask_which(draft: Draft, names: list[str]) -> None:
    text = f"The columns {some(names, 8)} could each be the label; choose one with --label-col."
    answers = [Answer(["--label-col", name], f"For {name}") for name in (*names[:3], NONE)]
    paths = draft.included("path")[1]["path"][-1:].to_pylist()
    draft.questions.append(Question("label column", "labels", text, paths, answers, shows_paths=False))


def _from_classes(at: Ints, column: pa.Array | pa.ChunkedArray, classes: Classes) -> Said:
    """These names were not typed into cells, so `NA` and `a|b` are classes like any other."""
    codes, cells = numbered(column)
    lists = [
        None if not cell else sorted(set(json.loads(cell))) if classes.is_list else [cell]
        for cell in cells.to_pylist()
    ]
    return Said(
        at,
        {"labels": pa.array(lists, pa.list_(pa.string())).take(codes)},
        fields=[CLASS_LIST if classes.is_list else CLASS],
        notes=Notes(class_order=classes.names),
    )


def _guess(table: TextTable, spare: list[str], *, has_other_use: bool) -> list[str]:
    by_shape = not has_other_use and not any(other_use(table, name) for name in spare)
    (chosen,) = choose_label_columns([table], [spare], (), by_shape=by_shape)
    if not (chosen or has_other_use) and (names := possible_labels(table, spare)):
        warn_of_no_label(table.path, names, has_captions=True)
    return chosen
