"""Targets other than one class, from columns: a label that is a number, and the fields of `--field`."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, as_mask, whole
from prep.errors import PrepError, UsageError
from prep.format import Field
from prep.options.targets import Head
from prep.sources.annotations.draft import Draft, Said
from prep.sources.questions import Answer, Question
from prep.splits import TEST
from prep.wording import counted, some
from prep.workspace.schema import column_of

NUMBER = Field("label", "number")
_SPELT = r"^-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?$"

log = logging.getLogger(__name__)


def number_label(draft: Draft) -> Iterator[Said]:
    """Readers give measurements as they do classes, as text in `labels`. Here they become numbers."""
    options, column = draft.options, draft.notes.final_column
    if column is None:
        if options.label_kind == "number":
            raise UsageError("--label-kind number is for one column of labels; name it with --label-col.")
        return
    if column.verdict == "unsure":
        text = (
            f"The column '{column.name}' holds many different whole numbers, which may be measurements or "
            "class ids; say which with --label-kind."
        )
        answers = [
            Answer(["--label-kind", "number"], "If they are measurements"),
            Answer(["--label-kind", "class"], "If they are classes"),
        ]
        paths = draft.included("path")[1]["path"][:1].to_pylist()
        draft.questions.append(Question("label kind", "labels", text, paths, answers, shows_paths=False))
    if column.is_kept:
        log.info("The labels in '%s' stay classes, as before; --label-kind number changes that.", column.name)
    if column.verdict != "number":
        return
    if not options.label_kind:
        log.info("The labels in '%s' are numbers; --label-kind class would make them classes.", column.name)
    texts = pc.coalesce(pc.binary_join(draft.rows["labels"], "|"), draft.rows["label"])
    is_odd = as_mask(pc.invert(pc.match_substring_regex(texts, _SPELT))) | draft.has_folder_label()
    # The folders of a test split may be mere cases or studies.
    matters = as_mask(pc.not_equal(draft.rows["given_split"].fill_null(""), TEST))
    if len(odd := np.flatnonzero(is_odd & matters & as_mask(draft.rows["left_out"].is_null()))):
        raise PrepError(
            f"The labels in '{column.name}' are numbers, but {draft.rows['path'][odd[0]]} has the class "
            f"'{texts[odd[0]]}'; add a table for such images with --labels, or give --label-kind class."
        )
    numbers = pc.if_else(is_odd, None, texts).cast(pa.float64())
    everyone = np.arange(len(draft.rows))
    yield Said(everyone, {column_of(NUMBER): numbers}, voids=["label", "labels"], fields=[NUMBER])


def heads(draft: Draft) -> Iterator[Said]:
    for head in draft.options.heads:
        name, (at, rows) = draft.column_named(head.column), draft.included("path")
        if name is None:
            raise UsageError(
                f"--field names '{head.column}', but beside the label the source has "
                f"{counted(len(draft.columns), 'column')}{': ' if draft.columns else ''}"
                f"{some(draft.columns, 30)}; name one of those, or add its table with --labels."
            )
        if name in draft.unread:
            raise draft.unread[name]
        yield _read(draft, head, at, rows["path"], whole(draft.columns[name].take(at).fill_null("")))


def _read(draft: Draft, head: Head, at: Ints, paths: pa.ChunkedArray, cells: pa.Array) -> Said:
    from prep.sources.annotations.tables.labels import read_labels  # late, since most runs have no table
    from prep.sources.annotations.tables.numbers import read_numbers
    from prep.tables import TextTable

    cells, field = cells.cast(pa.string()), Field(head.name, head.kind)
    # Rows that differ about an image have been joined by this mark.
    if (row := pc.index(pc.match_substring_regex(cells, r"\||^\[.*\]$"), True).as_py()) >= 0:
        raise PrepError(
            f"{paths[row]} has several values in '{head.column}' ('{cells[row]}'), and a --field holds one; "
            "keep one."
        )
    if field.is_number:
        values = read_numbers(cells, head.column, lambda row: str(paths[row]), "make the field a class")
    else:
        table = TextTable(Path(draft.options.source), pa.table({head.column: cells}), at, row_names=paths)
        values = read_labels(table, [head.column]).values
    if values.null_count == len(values) and draft.purpose != "predict":
        raise PrepError(f"--field names '{head.column}', which is blank for every image; leave it out.")
    return Said(at, {column_of(field): values}, fields=[field])
