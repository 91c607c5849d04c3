"""A mistyped source, a disk half mounted or a table cut short must not quietly become the dataset."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import as_mask
from prep.errors import PrepError
from prep.fields import annotations, columns_of
from prep.format import Schema
from prep.format.files import fingerprint
from prep.options.resize import ResizeOptions
from prep.text import without_secrets
from prep.wording import counted
from prep.workspace import Workspace
from prep.workspace.history import has_promised
from prep.workspace.rows import is_unchosen, source_labels
from prep.workspace.schema import FILTERED, KEPT, SOURCE_PREFIX

MOST_LOST = 0.25


def annotation_options(options: ResizeOptions) -> str:
    """A name for the options that choose labels, captions and masks, to tell when the user changes them."""
    files = [os.path.basename(without_secrets(os.fspath(file))) for file in options.labels]
    said: list[object] = [options.layout, options.label_sep, options.text_col]
    said += [options.label_kind, options.field, [pair.name for pair in options.pairs]]
    return fingerprint([files, options.label_col, bool(options.masks), *filter(None, said)])


def check_loss(
    workspace: Workspace, rows: pa.Table, schema: Schema, options: ResizeOptions, *, chooses_anew: bool
) -> None:
    """Stop if resize's new table `rows` loses much of the last one in a way that no option asked for.

    Labels are compared as the source gives them, and `schema` is the source's. Unless the user
    `chooses_anew`, a row that ceases to be chosen is lost too: a column may have gone blank.
    """
    record = workspace.last("resize")
    if options.allow_loss or record is None or not has_promised(workspace):
        return
    fields, rows = annotations(workspace.source_schema(record)), source_labels(rows)
    own = [name for name in workspace.shape(record)[1].names if name.startswith(SOURCE_PREFIX)]
    last = source_labels(workspace.table(record, ["path", "digest", "status", *columns_of(fields), *own]))
    last = last.filter(pc.equal(last["status"], KEPT))
    now = rows.select(["path", "status", "reason", *columns_of(annotations(schema))]).take(
        _successors(last, rows)
    )
    stays = as_mask(pc.equal(now["status"], KEPT))
    # A filter that the user asked for names its option in the reason.
    asked = as_mask(pc.and_(pc.equal(now["status"], FILTERED), pc.match_substring(now["reason"], " --")))
    asked &= chooses_anew | ~is_unchosen(now)
    gone = as_mask(now["path"].is_null())
    losses = {"missing from the source": gone, "left out": ~gone & ~stays & ~asked}
    annotated_by = record.details.get("annotated_by")
    # Version 1 does not tell whether another --label-col is meant, or was forgotten.
    if annotated_by is None and not schema.label.is_number:
        names = [pc.binary_join(side["labels"], "|") for side in (last, now)]
        losses["with another label, perhaps for want of --label-col"] = stays & as_mask(pc.not_equal(*names))
    if annotated_by in (None, annotation_options(options)):
        for field in fields:
            if field.name in schema and schema[field.name].is_number != field.field.is_number:
                continue  # as only another column or --label-kind can bring about
            lost_value = field.lost(last, now, rows) if field.name in schema else field.filled(last)
            losses[f"losing their {field.noun}"] = stays & lost_value
    lost = int(np.any(list(losses.values()), axis=0).sum())
    if lost <= MOST_LOST * len(last):
        return
    causes = []
    for cause, hit in losses.items():
        if hit.any():
            first = int(hit.argmax())
            reason = f": {now['reason'][first]}" if cause == "left out" else ""
            causes.append(f"{hit.sum():,} {cause} ({last['path'][first]}{reason})")
    raise PrepError(
        f"This would cost {lost:,} of the {counted(len(last), 'image')} in {workspace.root}: "
        f"{', '.join(causes)}. Nothing has changed; check that the source and its tables are the right ones "
        f"and whole{'' if annotated_by else ', and that --labels is given as before'}, or give --allow-loss."
        + " If SRC holds only new files, give --append instead."
        * bool(gone.all()),
        add=["--allow-loss"],
    )


def _successors(last: pa.Table, rows: pa.Table) -> pa.ChunkedArray:
    """Where each image is in `rows`: at its path, unless its bytes have moved elsewhere."""
    by_path = pc.index_in(last["path"], rows["path"])
    is_there = pc.equal(rows["digest"].take(by_path), last["digest"]).fill_null(False)
    return pc.if_else(is_there, by_path, pc.coalesce(pc.index_in(last["digest"], rows["digest"]), by_path))
