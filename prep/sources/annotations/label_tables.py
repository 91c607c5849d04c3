"""The tables that `--labels` names, or that `metadata` found. They overrule the other readers."""

import logging
import os
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow.compute as pc

from prep.columns import as_mask
from prep.errors import PrepError
from prep.sources.annotations.draft import CAPTIONS, CLASS, CLASS_LIST, Draft, Notes, Said, unlabelled
from prep.sources.annotations.metadata import as_file
from prep.sources.annotations.named_columns import named_columns
from prep.sources.annotations.paths import class_names
from prep.sources.annotations.table_questions import ask_about_tables
from prep.sources.source import prefix_of
from prep.sources.stores.spool import local_table
from prep.sources.stores.store import locate
from prep.splits import TEST
from prep.wording import some

log = logging.getLogger(__name__)


def read(draft: Draft) -> Iterator[Said]:
    options = draft.options
    if not draft.tables:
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
        is_settled=draft.is_settled,
        prefers_labels=not draft.reads_objects,
        fields=[head.column for head in options.heads],
        known=draft.known_labels,
    )
    aside = list(map(draft.visit.names.read, draft.aside()))
    join = join_labels(draft.as_meant(rows["path"]), rows["given_split"], draft.tables, asked, aside)
    if join.boxes:
        from prep.sources.annotations.objects import box_tables

        draft.objects["table"] += box_tables.read(join.boxes, at, draft.items)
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
    ask_about_tables(draft, join, rows["path"], unlisted)


def locate_named(draft: Draft) -> None:
    if not (options := draft.options).labels:
        return
    from prep.sources.annotations.tables import Located  # late, since most runs have no table

    roots = {split: locate(root) for split, root in options.sources_by_split.items()}
    for number, file in enumerate(options.labels, 1):
        folder = f"{locate(file).rpartition('/')[0]}/"
        inside = [split for split, root in roots.items() if folder.startswith(f"{root}/")]
        home = prefix_of(inside[-1]) + folder.removeprefix(f"{roots[inside[-1]]}/") if inside else ""
        spool, place = draft.visit.spool / f"table{number}", locate(file)
        if entry := next((entry for own, entry in draft.unused_places() if own == place), None):
            draft.unused = {
                split: own.only(one != entry for one in own) for split, own in draft.unused.items()
            }
        is_member = entry is not None and entry.file != place  # as `data.zip/train.csv` is
        local = as_file(entry, spool) if entry and is_member else local_table(os.fspath(file), spool)
        draft.tables.append(Located(local, home[:-1]))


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
