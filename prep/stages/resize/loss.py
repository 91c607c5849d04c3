"""A mistyped source, a disk half mounted or a table cut short must not quietly become the dataset."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask, as_mask
from prep.errors import PrepError
from prep.fields import annotations, columns_of
from prep.fields.kind import Kind, LossTest
from prep.format import Schema
from prep.format.files import fingerprint
from prep.format.index import KEY_LENGTH
from prep.options.resize import ResizeOptions
from prep.spill import by_hash, cells_at, rows_at, rows_with
from prep.text import without_secrets
from prep.wording import counted
from prep.workspace import Workspace
from prep.workspace.history import has_promised
from prep.workspace.rows import is_unchosen, source_labels
from prep.workspace.schema import FILTERED, KEPT, SOURCE_PREFIX

MOST_LOST = 0.25

_MISSING, _LEFT_OUT = "missing from the source", "left out"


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
    annotated_by = record.details.get("annotated_by")
    fields = annotations(workspace.source_schema(record))
    own = [name for name in workspace.shape(record)[1].names if name.startswith(SOURCE_PREFIX)]
    rows = source_labels(rows)
    tests = _tests(fields, rows, schema, annotated_by, options)
    counts, examples, total, lost = Counter[str](), dict[str, str](), 0, 0
    batches = workspace.batches(record, ["path", "key", "digest", "status", *columns_of(fields), *own])
    for last, now in _with_successors(batches, rows, columns_of(annotations(schema))):
        stays, gone = as_mask(pc.equal(now["status"], KEPT)), as_mask(now["status"].is_null())
        # A filter that the user asked for names its option in the reason.
        asked = as_mask(pc.and_(pc.equal(now["status"], FILTERED), pc.match_substring(now["reason"], " --")))
        asked &= chooses_anew | ~is_unchosen(now)
        losses = {_MISSING: gone, _LEFT_OUT: ~gone & ~stays & ~asked}
        losses |= {cause: stays & test(last, now) for cause, test in tests.items()}
        total, lost = total + len(last), lost + int(np.any(list(losses.values()), axis=0).sum())
        for cause, hit in losses.items():
            counts[cause] += int(hit.sum())
            if hit.any() and cause not in examples:
                first = int(hit.argmax())
                reason = f": {now['reason'][first]}" if cause == _LEFT_OUT else ""
                examples[cause] = f"{last['path'][first]}{reason}"
    if lost <= MOST_LOST * total:
        return
    causes = (f"{count:,} {cause} ({examples[cause]})" for cause, count in counts.items() if count)
    raise PrepError(
        f"This would cost {lost:,} of the {counted(total, 'image')} in {workspace.root}: "
        f"{', '.join(causes)}. Nothing has changed; check that the source and its tables are the right ones "
        f"and whole{'' if annotated_by else ', and that --labels is given as before'}, or give --allow-loss."
        + " If SRC holds only new files, give --append instead."
        * (counts[_MISSING] == total),
        add=["--allow-loss"],
    )


def _tests(
    fields: Sequence[Kind], rows: pa.Table, schema: Schema, annotated_by: str | None, options: ResizeOptions
) -> dict[str, LossTest]:
    """By cause, the ways in which an image that stays may lose one of the last run's `fields`."""
    tests: dict[str, LossTest] = {}
    # Version 1 does not tell whether another --label-col is meant, or was forgotten.
    if annotated_by is None and not schema.label.is_number:
        tests["with another label, perhaps for want of --label-col"] = _relabelled
    for field in fields if annotated_by in (None, annotation_options(options)) else ():
        if field.name not in schema:
            tests[f"losing their {field.noun}"] = partial(_dropped, field)
        # Otherwise another column or --label-kind has brought it about.
        elif schema[field.name].is_number == field.field.is_number:
            tests[f"losing their {field.noun}"] = field.loss_test(rows)
    return tests


def _relabelled(last: pa.Table, now: pa.Table) -> Mask:
    return as_mask(pc.not_equal(*(pc.binary_join(side["labels"], "|") for side in (last, now))))


def _dropped(field: Kind, last: pa.Table, _: pa.Table) -> Mask:
    return field.filled(last)


def _with_successors(
    batches: Iterable[pa.Table], rows: pa.Table, columns: Sequence[str]
) -> Iterator[tuple[pa.Table, pa.Table]]:
    """The kept rows of each batch, and theirs among `rows`: at the same path, unless the bytes have moved."""

    def keys(table: pa.Table) -> pa.ChunkedArray:
        return table["key"].cast(pa.binary(KEY_LENGTH))

    by_key, by_digest = by_hash(keys(rows)), cache(lambda: by_hash(rows["digest"]))
    for batch in map(source_labels, batches):
        last = batch.filter(pc.equal(batch["status"], KEPT))
        at = rows_with(keys(last), by_key)
        if (differs := ~as_mask(pc.equal(cells_at(rows["digest"], at), last["digest"]))).any():
            moved = rows_with(last["digest"].filter(differs), by_digest())
            at[differs] = np.where(moved >= 0, moved, at[differs])
        yield last, rows_at(rows.select(["status", "reason", *columns]), at)
