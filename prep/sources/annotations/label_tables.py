"""The tables that `--labels` names, or that `metadata` found. They overrule the other readers."""

import logging
import os
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import as_mask
from prep.errors import PrepError
from prep.options.base import NONE
from prep.sources.annotations.draft import CAPTIONS, CLASS, CLASS_LIST, Draft, Notes, Said, unlabelled
from prep.sources.annotations.metadata import as_file
from prep.sources.annotations.named_columns import ask_for_separator, named_columns
from prep.sources.annotations.paths import class_names
from prep.sources.questions import Answer, Question, costs_much
from prep.sources.source import prefix_of
from prep.sources.stores.spool import local_table
from prep.sources.stores.store import locate
from prep.splits import TEST, TRAIN, VAL
from prep.wording import some

if TYPE_CHECKING:
    from prep.sources.annotations.tables import LabelJoin, Located

log = logging.getLogger(__name__)


def read(draft: Draft) -> Iterator[Said]:
    options = draft.options
    if not (options.labels or draft.tables):
        return
    from prep.sources.annotations.tables import Asked, join_labels  # late, since most runs have no table

    at, rows = draft.included("path", "given_split")
    asked = Asked(
        options.path_col,
        options.label_col,
        options.label_sep,
        options.text_col,
        options.split_col,
        draft.split_names,
        options.encoding,
        elsewhere=[name for name in named_columns(options) if draft.column_named(name)],
    )
    paths, aside = (
        list(map(draft.visit.names.read, own)) for own in (rows["path"].to_pylist(), draft.aside())
    )
    join = join_labels(paths, rows["given_split"].to_pylist(), draft.tables or _named(draft), asked, aside)
    may_filter = draft.purpose != "predict"
    unlisted = join.covered & ~join.matched & may_filter
    withheld = pc.if_else(join.withheld & may_filter, "withheld as a leak by the label table", None)
    yield Said(at[join.labelled | unlisted | join.withheld], voids=["label", "labels"])
    count = len(draft.rows)  # a column replaces one of its name even in the rows that are left out
    yield Said(np.arange(count), columns={name: [""] * count for name in join.columns.keys() & draft.columns})
    has_lists = join.multi_label or draft.rows["labels"].null_count < count
    yield Said(
        at,
        {
            "given_split": join.splits,
            "labels": pc.if_else(join.labelled, join.labels, None),
            "left_out": pc.if_else(unlisted, "no row in the label table", withheld),
        },
        fields=[CLASS_LIST if has_lists else CLASS],
        columns=join.columns,
        unread=join.unread,
        notes=Notes(join=join),
    )
    if join.texts.null_count < len(at) and not draft.has_boxes:
        yield Said(at, {CAPTIONS.name: join.texts}, fields=[CAPTIONS])
    if join.classes:
        yield from class_names(draft)
        yield from _foreign_folders(draft, join.classes)
        _ask_of_val(draft)
    if join.other_use:
        _ask_of_label(draft, join.other_use, rows["path"].to_pylist())
    else:
        ask_for_separator(draft, join.likely_separator, join.classes)
    _ask_of_idle(draft, join)
    if costs_much(count := int(unlisted.sum()), total := int(join.covered.sum())):
        text = (
            f"No table has a row for {count:,} of {total:,} images, which would be left out; check that the "
            "tables are the right ones and whole, or give --allow-loss."
        )
        answers = [Answer(["--allow-loss"], "To go on without them")]
        draft.questions.append(
            Question("rows", "loss", text, rows["path"].filter(unlisted).to_pylist(), answers)
        )


def _named(draft: Draft) -> list["Located"]:
    from prep.sources.annotations.tables import Located

    options, located = draft.options, []
    roots = {split: locate(root) for split, root in options.sources_by_split.items()}
    for number, file in enumerate(options.labels, 1):
        folder = f"{locate(file).rpartition('/')[0]}/"
        inside = [split for split, root in roots.items() if folder.startswith(f"{root}/")]
        home = prefix_of(inside[-1]) + folder.removeprefix(f"{roots[inside[-1]]}/") if inside else ""
        spool, entry = draft.visit.spool / f"table{number}", draft.unused.pop(locate(file), None)
        is_member = entry is not None and entry.file != locate(file)  # as `data.zip/train.csv` is
        local = as_file(entry, spool) if entry and is_member else local_table(os.fspath(file), spool)
        located.append(Located(local, home[:-1]))
    return located


def _ask_of_idle(draft: Draft, join: "LabelJoin") -> None:
    """A table that the user named must give something. Its other columns may be just what is wanted."""
    from prep.sources.annotations.tables.roles import warn_of_no_label

    options = draft.options
    has_use = draft.groups or options.keep_cols or join.splits.null_count < len(join.splits)
    for idle in join.idle:
        if has_use or join.texts.null_count < len(join.texts) or not options.labels:
            warn_of_no_label(idle.file, idle.columns, has_captions=bool(idle.prose))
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


def _foreign_folders(draft: Draft, classes: Collection[str]) -> Iterator[Said]:
    """Where no table applies, folders give the labels; but a test split's may be mere cases or studies."""
    at, rows = draft.included("path", "given_split", "label")
    splits = pc.if_else(rows["label"].is_valid(), rows["given_split"].fill_null(""), None)
    for split in sorted(splits.drop_null().unique().to_pylist()):
        chosen = as_mask(pc.equal(splits, split))
        names = sorted(rows["label"].filter(chosen).unique().to_pylist())
        if not set(names).isdisjoint(classes):
            continue
        if split != TEST:
            raise PrepError(
                f"The class folders ({some(names)}) and the table's labels ({some(sorted(classes))}) have no "
                f"name in common, as at {rows['path'].filter(chosen)[0]}; add a table for those images, "
                "spell the classes alike, or leave all labels to the folders with --label-col none."
            )
        log.info("The test folders (%s) are none of the table's classes, so test is unlabelled.", some(names))
        yield unlabelled(at[chosen])
