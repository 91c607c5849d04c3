"""Splits that follow from what the other readers said. What may be held out must not reach train."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import as_mask, numbered, position_in
from prep.errors import PrepError
from prep.options.base import NONE
from prep.sources.annotations.draft import Draft, Said
from prep.sources.questions import Answer, Question
from prep.sources.split_columns import is_blank, split_options, unknown_split
from prep.splits import TRAIN
from prep.wording import some


def beside_other_sources(draft: Draft) -> Iterator[Said]:
    """Where other sources are the held-out splits, SRC is for training, but for what is in doubt."""
    if draft.source.split is None and (draft.options.val or draft.options.test):
        doubted = [path for one in draft.questions if one.about == "no split" for path in one.paths]
        is_plain = position_in(draft.rows["path"], pa.array(doubted, pa.string())) < 0
        at = np.flatnonzero(as_mask(draft.rows["given_split"].is_null()) & is_plain)
        yield Said(at, {"given_split": [TRAIN] * len(at)})


def in_a_column(draft: Draft) -> Iterator[Said]:
    """A sidecar's `split` holds its image out, as a table's does. A folder that holds it out comes first."""
    asked = draft.options.split_col
    if asked == NONE or not (name := draft.column_named(asked or "split")):
        return
    at, rows = draft.included("path", "given_split")
    codes, cells = numbered(draft.columns[name].take(at).fill_null(""))
    splits = list(map(draft.split_names.split, cells.to_pylist()))
    unknown = [
        cell for cell, split in zip(cells.to_pylist(), splits, strict=True) if not (split or is_blank(cell))
    ]
    if unknown and asked:
        raise unknown_split(
            rows["path"][int(np.argmax(codes == cells.index(unknown[0]).as_py()))].as_py(), name, unknown
        )
    holds_out = bool(set(splits) - {None, TRAIN})
    if asked or (holds_out and not draft.is_settled(f"split in {name}", rows["path"].to_pylist())):
        free = as_mask(pc.equal(rows["given_split"].fill_null(TRAIN), TRAIN))
        yield Said(at[free], {"given_split": pa.array(splits, pa.string()).take(codes[free])})


def in_other_columns(draft: Draft) -> None:
    """Ask about a column such as `Usage` or `is_valid`, if it would hold out images that may reach train."""
    if draft.options.split_col is None and draft.columns:
        rows, free = draft.rows, draft.may_reach_train()
        for name, column in draft.columns.items():
            if found := split_options(name, column, free):
                answers = [
                    Answer(found.options, "If it does"),
                    Answer(["--split-col", NONE], "If it does not"),
                ]
                text = (
                    f"The column '{name}' ({some(found.values, 5)}) seems to give the splits, but all its "
                    "images could reach train; say so with --split-col."
                )
                paths = rows["path"].filter(free).to_pylist()
                draft.questions.append(
                    Question(f"split in {name}", "train", text, paths, answers, found.is_plain)
                )


def check_names_used(draft: Draft) -> None:
    names = draft.split_names.splits
    # Files of objects that are all for training give no split.
    if names and set(names.values()).isdisjoint(
        [*draft.distinct("given_split"), *[TRAIN] * draft.has_objects]
    ):
        raise PrepError(
            f"--split-names gives no image a split: {some(names)} are neither the folders at one level, nor "
            "a {split} of --layout, nor the cells of --split-col; mend or drop that."
        )
