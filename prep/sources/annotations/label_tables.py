"""The tables that `--labels` names. `tables` joins them to the images, and here they overrule the folders."""

import logging
import os
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow.compute as pc

from prep.columns import as_mask
from prep.errors import PrepError
from prep.sources.annotations.draft import CAPTIONS, CLASS, CLASS_LIST, Draft, Notes, Said, unlabelled
from prep.sources.annotations.paths import class_names
from prep.sources.stores.spool import local_table
from prep.splits import TEST
from prep.wording import some

log = logging.getLogger(__name__)


def read(draft: Draft) -> Iterator[Said]:
    options, spool = draft.options, draft.visit.spool
    if not options.labels:
        return
    from prep.sources.annotations.tables import join_labels  # late, since most runs have no table

    at, rows = draft.included("path", "given_split")
    join = join_labels(
        list(map(draft.visit.names.read, rows["path"].to_pylist())),
        rows["given_split"].to_pylist(),
        [local_table(os.fspath(file), spool / f"table{i}") for i, file in enumerate(options.labels, 1)],
        path_col=options.path_col,
        label_cols=options.label_col,
        encoding=options.encoding,
    )
    unlisted = join.covered & ~join.matched
    withheld = pc.if_else(join.withheld, "withheld as a leak by the label table", None)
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
