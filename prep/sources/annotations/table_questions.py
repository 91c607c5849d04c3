"""Where a label table is likely the wrong one, or read in the wrong way."""

from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask
from prep.options.base import NONE
from prep.sources.annotations.draft import Draft
from prep.sources.annotations.named_columns import ask_for_separator
from prep.sources.questions import Answer, Question, costs_much
from prep.splits import TRAIN, VAL
from prep.vocabulary import GROUP_WORDS, bare
from prep.wording import some

if TYPE_CHECKING:
    from prep.sources.annotations.tables import LabelJoin


def ask_about_tables(draft: Draft, join: "LabelJoin", paths: pa.ChunkedArray, unlisted: Mask) -> None:
    """`paths` are the images that were joined, and the `unlisted` ones are left out for want of a row."""
    if join.other_use:
        _ask_of_label(draft, join.other_use, paths.to_pylist())
    else:
        ask_for_separator(draft, join.likely_separator, join.classes)
    _ask_of_idle(draft, join)
    if join.classes:
        _ask_of_val(draft)
    elif join.labelled.any() and not _has_numbers(join) and draft.purpose != "predict":
        text = "The tables' labels are all blank; name the column that holds them with --label-col."
        answers = [Answer(["--label-col", NONE], "To go on without them")]
        draft.questions.append(
            Question("blank", "labels", text, paths.to_pylist(), answers, shows_paths=False)
        )
    if costs_much(count := int(unlisted.sum()), total := int(join.covered.sum())):
        text = (
            f"No table has a row for {count:,} of {total:,} images, which would be left out; check that the "
            "tables are the right ones and whole, or give --allow-loss."
        )
        answers = [Answer(["--allow-loss"], "To go on without them")]
        draft.questions.append(Question("rows", "loss", text, paths.filter(unlisted).to_pylist(), answers))


def _has_numbers(join: "LabelJoin") -> bool:
    return bool(join.column and join.column.verdict == "number" and join.labels.null_count < len(join.labels))


def _ask_of_idle(draft: Draft, join: "LabelJoin") -> None:
    """A table that the user named must give something. Its other columns may be just what is wanted."""
    from prep.sources.annotations.tables.roles import warn_of_no_label

    options = draft.options
    has_use = draft.groups or options.keep_cols or join.splits.null_count < len(join.splits)
    has_use = has_use or (options.field and draft.has_folder_label().any())
    for idle in join.idle:
        if has_use or join.texts.null_count < len(join.texts) or not options.labels:
            if names := [name for name in idle.columns if not GROUP_WORDS.search(bare(name))]:
                warn_of_no_label(idle.file, names, has_captions=bool(idle.prose))
            continue
        answers = [Answer(["--text-col", name], f"If {name} holds captions") for name in idle.prose[:2]]
        names = [name for name in idle.columns if name not in idle.prose][:3]
        answers += [Answer(["--label-col", name], f"If {name} is the label") for name in names]
        answers.append(Answer(["--label-col", NONE], "If it only chooses or groups the images"))
        text = (
            f"{idle.file} would give nothing, as none of {some(idle.columns, 20)} is plainly a label or a "
            "caption; name one with --label-col or --text-col."
        )
        paths = draft.rows["path"][:1].to_pylist()
        draft.questions.append(
            Question(f"idle {idle.file.name}", "labels", text, paths, answers, shows_paths=False)
        )


def _ask_of_label(draft: Draft, options: list[str], paths: list[str]) -> None:
    flag, name, *_ = options
    text = f"The table's only other column, '{name}', would be the label, but seems to be meant for {flag}."
    answers = [Answer(options, "If it is"), Answer(["--label-col", name], "If it is the label")]
    draft.questions.append(Question(f"label {name}", "files", text, paths, answers, shows_paths=False))


def _ask_of_val(draft: Draft) -> None:
    """A model cannot be scored on a val split that has none of the classes that it learnt."""
    _, rows = draft.included("path", "given_split", "label", "labels")
    splits = rows["given_split"].fill_null(TRAIN)
    train, val = (rows.filter(pc.equal(splits, split)) for split in (TRAIN, VAL))
    learnt, scored = _classes(train), _classes(val)
    if learnt and len(val) and learnt.isdisjoint(scored):
        text = (
            f"With these tables, train has the classes {some(sorted(learnt))} and val has "
            f"{some(sorted(scored)) or 'none'}; add a table for val with --labels, or spell the classes "
            "alike."
        )
        answers = [Answer(["--allow-loss"], "If that is meant")]
        draft.questions.append(Question("classes of val", "loss", text, val["path"].to_pylist(), answers))


def _classes(rows: pa.Table) -> set[str]:
    return {
        *rows["label"].unique().drop_null().to_pylist(),
        *pc.list_flatten(rows["labels"]).unique().to_pylist(),
    }
