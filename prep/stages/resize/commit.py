"""The end of a resize: a verdict on every input image, the record, and what the user should know."""

import dataclasses
import logging
import shutil
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import as_mask
from prep.errors import PrepError
from prep.fields import annotations, kinds
from prep.format.remote import absolute
from prep.images import PixelSettings
from prep.options.resize import ResizeOptions
from prep.sources.containers import file_of
from prep.sources.scan import Facts
from prep.sources.stores.store import DANGLING_LINK
from prep.spill import let_go, pieces, spilled
from prep.splits import in_order
from prep.stages.resize.as_read import tables_as_read
from prep.stages.resize.changes import Changes, changed, keep_ids
from prep.stages.resize.frozen import discard_frozen
from prep.stages.resize.loss import annotation_options, check_loss
from prep.stages.resize.plan import Plan
from prep.stages.resize.receipts import spool_folder
from prep.stages.resize.settle import Settled
from prep.stages.resize.summary import ResizeSummary
from prep.stages.resize.tidy import remove_leftovers
from prep.vocabulary import fold
from prep.wording import counted, some
from prep.workspace import Workspace
from prep.workspace.history import remember_sources
from prep.workspace.rows import is_unchosen
from prep.workspace.schema import (
    COLUMN_PREFIX,
    CORRECTION,
    FILTERED,
    KEPT,
    OBSERVED,
    REJECTED,
    SOURCE_PATH,
    STORED,
)

Reasons = Sequence[tuple[str, str]]
"""Paths, each with a reason."""

_TEXT_KINDS = {None: None, "caption": "caption", "boxes": "boxes", "yolo": "boxes"}

log = logging.getLogger(__name__)


def commit(
    workspace: Workspace,
    plan: Plan,
    settled: Settled,
    settings: PixelSettings,
    options: ResizeOptions,
    limit: int,
    decoded: int,
    changes: Changes,
) -> ResizeSummary:
    let_go()
    outcomes, choice = settled.outcomes, settled.choice
    source = choice.completed(plan.schema)
    table = _verdicts(dataclasses.replace(plan, schema=source), outcomes, options, spool_folder(workspace))
    if options.mask_ids:
        from prep.stages.resize.changes.masks import with_mask_ids  # late, as few runs need it

        changes = with_mask_ids(changes, options.mask_ids, outcomes["traits"], choice.conventions)
    as_read = tables_as_read(plan.rows, table, source)
    let_go()
    table, schema = changed(workspace, table, source, changes)
    plan = dataclasses.replace(plan, schema=schema)
    is_kept = pc.equal(table["status"], KEPT)
    rejects = _reasons(table, pc.equal(table["status"], REJECTED))
    dangling = _reasons(table, pc.equal(table["reason"], DANGLING_LINK))
    check_rejects([*rejects, *dangling], limit)  # many dangling links mean a disk that is not mounted
    if not pc.any(is_kept).as_py():
        examples = _examples(_reasons(table, pc.invert(is_kept)))
        raise PrepError(f"No image is left, see {examples}; mend that and run again.")

    def kept(column: str) -> pa.ChunkedArray:
        return table[column].filter(is_kept)

    same_size = all(kept(side).equals(kept(f"original_{side}")) for side in ("width", "height"))
    facts = dataclasses.replace(plan.facts, pixel_annotations=[]) if same_size else plan.facts
    builds = sorted(pc.unique(outcomes["build"].filter(is_kept)).to_pylist())
    recorded = {
        **dataclasses.asdict(settings),
        **choice.recorded(),
        "min_size": options.min_size,
        "imaging": builds,
    }
    let_go()
    check_loss(workspace, table, source, options, chooses_anew=changes.are_new)
    keep_ids(workspace, source, changes)
    remember_sources(workspace, [absolute(source) for source in options.sources])
    details = {
        "fields": plan.schema.to_json(),
        **dataclasses.asdict(facts),
        "annotated_by": annotation_options(options),
        "has_pseudonyms": SOURCE_PATH in table.column_names,
        **changes.recorded(source, table),
    }
    record = workspace.commit("resize", recorded, {"rows": pieces(table), **as_read}, details)
    discard_frozen(workspace)
    workspace.afterwards(partial(remove_leftovers, workspace, settled.leftovers, record.id))
    shutil.rmtree(spool_folder(workspace), ignore_errors=True)

    warnings = _reasons(table, pc.and_(is_kept, pc.is_valid(table["reason"])))
    for what, rows in (
        ("Rejected %s", rejects),
        ("Filtered %s", dangling),
        ("Kept %s with a warning", warnings),
    ):
        if rows:
            log.warning(
                what + ", such as %s; `prep list` shows all.", counted(len(rows), "file"), _examples(rows)
            )
    _warn_of_coordinates(facts, settings)
    given = {row["values"]: row["counts"] for row in pc.value_counts(kept("given_split")).to_pylist()}
    count = pc.sum(is_kept).as_py()
    columns = [n.removeprefix(COLUMN_PREFIX) for n in table.column_names if n.startswith(COLUMN_PREFIX)]
    counts = {field.name: field.counts(table)[as_mask(is_kept)] for field in kinds(plan.schema)}
    having = Counter({name: int(own.sum()) for name, own in counts.items()})
    published = set(map(fold, (*facts.kept_columns, *(head.column for head in options.heads))))
    return ResizeSummary(
        images=len(table),
        kept=count,
        rejected=len(rejects),
        filtered=len(table) - count - len(rejects),
        unchosen=int(is_unchosen(table).sum()) if changes else 0,
        corrected=len(table) - table[CORRECTION].null_count if changes.corrections else 0,
        decoded=decoded,
        earlier=facts.earlier,
        warnings=len(warnings),
        unlabelled=count - having["label"],
        layout=facts.layout,
        classes=list(plan.schema.label.classes),
        given_splits={name: given[name] for name in in_order(given.keys() - {None})},
        captioned=having["text"],
        text_kind=_TEXT_KINDS[plan.schema["text"].form] if "text" in plan.schema else None,
        masked=having["mask"],
        with_objects=int(np.count_nonzero(counts.get("objects", 0))),
        objects=having["objects"],
        object_classes=list(plan.schema["objects"].classes) if "objects" in plan.schema else [],
        targets={
            field.name: f"{having[field.name]:,} with {field.in_words(rows.filter(is_kept))}"
            for field in kinds(plan.schema)
            if field.in_words(rows := table.select(field.columns))  # Filtering would copy all captions.
        },
        columns=facts.kept_columns,
        private_columns=[name for name in columns if fold(name) not in published],
        skipped=plan.skipped,
        original_bytes=pc.sum(kept("original_bytes")).as_py(),
        stored_bytes=pc.sum(kept("length")).as_py(),
        window=choice.conventions.window,
        on_black=choice.on_black,
        mask_form=choice.conventions.masks.form if choice.conventions.masks else None,
    )


def check_rejects(rejects: Reasons, limit: int) -> None:
    """The frames of one video or stack count as one file."""
    if len(rejects) > limit and len({file_of(path) for path, _ in rejects}) > limit:
        raise PrepError(
            f"More than {counted(limit, 'file')} cannot be used, among them {_examples(rejects)}; mend them, "
            "or go on with a higher --max-rejects, after which `prep list` names them all."
        )


def statuses(
    listed: pa.Table, outcomes: pa.Table, min_size: int
) -> tuple[pa.ChunkedArray, pa.ChunkedArray, pa.ChunkedArray]:
    """Each listed row's status once decoded, whether it is rejected, and whether it is too small."""
    rejected = pc.invert(outcomes["decoded"]).fill_null(False)
    shorter = pc.min_element_wise(outcomes["original_width"], outcomes["original_height"])
    small = pc.less(shorter, min_size).fill_null(False)
    return pc.if_else(rejected, REJECTED, pc.if_else(small, FILTERED, listed["status"])), rejected, small


def _verdicts(plan: Plan, outcomes: pa.Table, options: ResizeOptions, spool: Path) -> pa.Table:
    """Resize's table: the listed rows with what decoding found."""
    listed, min_size = plan.listed(), options.min_size
    status, _, small = statuses(listed, outcomes, min_size)
    both = pc.binary_join_element_wise(outcomes["reason"], listed["reason"], "; ")
    reason = pc.coalesce(both, outcomes["reason"], listed["reason"])
    columns = {
        **{name: listed[name] for name in listed.column_names},
        "status": status,
        "reason": pc.if_else(small, f"smaller than --min-size {min_size}", reason),
        **{name: outcomes[name] for name in (*STORED.names, *OBSERVED.names)},
    }
    for field in annotations(plan.schema):
        own = (field.of_included(piece, pc.equal(piece["status"], KEPT)) for piece in pieces(listed))
        cleared = spilled(map(pa.table, own), spool)
        columns |= zip(cleared.column_names, cleared.columns, strict=True)
    for field in annotations(plan.schema):
        columns |= field.placed(pa.table({**columns, "orientation": outcomes["orientation"]}), options, spool)
    for column in (column for field in plan.followers for column in field.place.typed()):
        is_known = column.name in outcomes.column_names
        columns[column.name] = outcomes[column.name] if is_known else pa.nulls(len(listed), column.type)
    return pa.table(columns)


def _warn_of_coordinates(facts: Facts, settings: PixelSettings) -> None:
    if facts.pixel_annotations:
        remedy = (
            f"--fit {settings.fit} also shifts them, so use --fit shorter or longer"
            if settings.fit in ("crop", "pad")
            else "rescale them with original_width and original_height in KEY.json"
        )
        log.warning(
            "Any pixel coordinates in %s refer to the originals, not the resized images; %s, or --size 0.",
            some(facts.pixel_annotations, 8),
            remedy,
        )


def _reasons(table: pa.Table, chosen: pa.ChunkedArray) -> Reasons:
    """With the real paths, by which the user finds the files."""
    paths = [name for name in (SOURCE_PATH, "path") if name in table.column_names]
    rows = table.select([*paths, "reason"]).filter(chosen)
    return list(zip(pc.coalesce(*rows.columns[:-1]).to_pylist(), rows["reason"].to_pylist(), strict=True))


def _examples(rows: Reasons) -> str:
    """A file for each of the commonest reasons."""
    first = {reason: path for path, reason in sorted(rows, reverse=True)}
    commonest = [reason for reason, _ in Counter(reason for _, reason in sorted(rows)).most_common(3)]
    return ", ".join(f"{first[reason]} ({reason})" for reason in commonest)
