"""Labels and captions from a column that no table gave: a key of the sidecars, or a container's column."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from prep.columns import whole
from prep.errors import UsageError
from prep.options.base import NONE
from prep.options.resize import ResizeOptions
from prep.sources.annotations.draft import CAPTIONS, CLASS, CLASS_LIST, Draft, Notes, Said
from prep.sources.questions import Answer, Question
from prep.spill import cells_at, each_cell
from prep.wording import some


def named_columns(options: ResizeOptions) -> list[str]:
    return [
        name for name in (*options.label_col, options.text_col, options.split_col) if name and name != NONE
    ]


def read(draft: Draft) -> Iterator[Said]:
    options = draft.options
    names = {spelling: draft.column_named(spelling) for spelling in named_columns(options)}
    if not draft.tables:
        if missing := [spelling for spelling, name in names.items() if not name]:
            raise UsageError(
                f"There is no column '{missing[0]}'; add its table with --labels FILE"
                + (f", or choose from {some(draft.columns, 30)}." if draft.columns else ".")
            )
        if options.path_col and not draft.notes.has_columns_of_images:
            raise UsageError("--path-col names a column of a table: add --labels FILE.")
        if options.label_sep not in (None, NONE) and not (
            options.label_col or draft.notes.has_columns_of_images
        ):
            raise UsageError("--label-sep divides the cells of a column; add --labels FILE or --label-col.")
    if options.text_col not in (None, NONE) and draft.has_boxes:
        raise UsageError("The YOLO boxes are the samples' text; drop --text-col, or give --exclude '*.txt'.")
    if not any(names.values()):
        return
    from prep.sources.annotations.tables import judged, read_labels  # late, since most runs name no column
    from prep.sources.annotations.tables.join import caption_in
    from prep.tables import TextTable

    if error := next((draft.unread[name] for name in names.values() if name in draft.unread), None):
        raise error
    (at, _), given = draft.included(), draft.columns
    cells = {name: whole(given[name].take(at).fill_null("")) for name in names.values() if name}
    if label_cols := [name for spelling in options.label_col if (name := names.get(spelling))]:
        columns = pa.table({name: cells[name].cast(pa.string()) for name in label_cols})
        table = TextTable(Path(options.source), columns, at, row_names=cells_at(draft.rows["path"], at))
        column = judged([(table, label_cols)], options.label_sep, draft.known_labels)
        labels = read_labels(table, label_cols, options.label_sep, column)
        field = CLASS_LIST if labels.multi_label else CLASS
        yield Said(
            at,
            {"labels": labels.values},
            voids=["label", "labels"],
            fields=[field],
            notes=Notes(label_column=column),
        )
        ask_for_separator(draft, labels.likely_separator, labels.classes)
    if text_col := names.get(options.text_col or ""):
        yield Said(
            at,
            {CAPTIONS.name: pa.array(map(caption_in, each_cell(cells[text_col])), pa.large_string())},
            fields=[CAPTIONS],
        )


def ask_for_separator(draft: Draft, likely: str | None, classes: Sequence[str]) -> None:
    if likely:
        shown = some(f"'{name}'" for name in classes if likely in name)
        text = f"Labels such as {shown} seem to be several, but would be one class each; give --label-sep."
        answers = [
            Answer(["--label-sep", likely], "If they are"),
            Answer(["--label-sep", NONE], "If they are not"),
        ]
        paths = draft.included("path")[1]["path"].to_pylist()
        draft.questions.append(Question("separator", "labels", text, paths, answers, True, shows_paths=False))
