"""Resize: plan the parts, decode them in parallel, and commit one row per input image."""

import dataclasses
import logging
import os
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing

import pyarrow as pa
import pyarrow.compute as pc

from prep.errors import PrepError
from prep.executors import map_parts
from prep.format.storage import lies_in
from prep.images import PixelSettings
from prep.options.base import AnyPath, takes
from prep.options.resize import ResizeOptions
from prep.options.values import read_background, read_reject_limit, read_task, read_window
from prep.progress import progress
from prep.sources.entries import DANGLING
from prep.sources.listing import check_exists
from prep.sources.scan import entries
from prep.stages.resize.part import Original, Part, resize_part
from prep.stages.resize.plan import Plan, discard_frozen, obtain_plan, spool_folder
from prep.stages.resize.receipts import Receipts, remove_unused, write_receipt
from prep.stages.resize.summary import ResizeSummary
from prep.stages.tasks import TaskSummary, check_none_missing
from prep.wording import counted, some
from prep.workspace import Workspace
from prep.workspace.parts import part_path, receipt_path
from prep.workspace.schema import FILTERED, KEPT, REJECTED, STORED

log = logging.getLogger(__name__)


@takes(ResizeOptions)
def resize(options: ResizeOptions) -> ResizeSummary | TaskSummary:
    """Decode, resize and pack the images of `source` into the workspace `work`, as `prep resize` does."""
    return run_resize(options)


def run_resize(
    options: ResizeOptions, before_decoding: Callable[[pa.Table], object] | None = None
) -> ResizeSummary | TaskSummary:
    """`before_decoding` sees the table of listed images, and may raise to spare the user a long wait."""
    check_outside_sources(options.work, options)
    workspace = Workspace.create(options.work)
    settings = _pixel_settings(options)
    task = read_task(options.task, options.commit_only)
    with workspace.locked(shared=task is not None):
        plan = obtain_plan(workspace, options, settings)
        if before_decoding:
            before_decoding(plan.listed())
        mine = [number for number in range(len(plan.parts)) if task is None or task.owns(number)]
        missing = [number for number in mine if not _is_done(workspace, plan.parts[number][0])]
        if options.commit_only:
            check_none_missing("resize", missing, len(plan.parts))
        if plan.parts or task is None:
            workspace.begin("resize")

        limit = read_reject_limit(options.max_rejects, len(plan.rows) - plan.versions().null_count)
        try:
            decoded = _decode(workspace, plan, missing, settings, options, limit)
            if options.task is not None:
                return TaskSummary("resize", options.task, len(mine), len(missing))
            return _commit(workspace, plan, settings, options, limit, decoded)
        except PrepError:
            if task is None:  # the remedy is to change the source, which a frozen listing would not see
                discard_frozen(workspace)
            raise


def check_outside_sources(target: AnyPath, options: ResizeOptions) -> None:
    """Refuse a missing source, and a folder to write that lies in one."""
    for source in filter(None, (options.source, options.val, options.test, options.masks)):
        check_exists(source)
        if lies_in(target, source):
            raise PrepError(
                f"{os.fspath(target)} lies inside the source {os.fspath(source)}, which is never written to; "
                "choose a folder outside it."
            )


def _pixel_settings(options: ResizeOptions) -> PixelSettings:
    return PixelSettings(
        size=options.size,
        fit=options.fit,
        encode=options.encode,
        quality=options.quality,
        background=read_background(options.background),
        window=read_window(options.window),
        ignore_exif=options.ignore_exif,
        max_pixels=options.max_pixels,
    )


def _is_done(workspace: Workspace, part: str) -> bool:
    return receipt_path(workspace.root, part).exists() and part_path(workspace.root, part).exists()


def _decode(
    workspace: Workspace,
    plan: Plan,
    numbers: Sequence[int],
    settings: PixelSettings,
    options: ResizeOptions,
    limit: int,
) -> int:
    """Do these parts of the plan, and return how many files were decoded."""
    parts = [plan.parts[number] for number in numbers]
    sources = plan.rows.select(["path", "version", "source", "mask"])
    locks = workspace.folder("cache")

    def job(name: str, start: int, stop: int) -> Part:
        todo = plan.todo[start:stop]
        rows = sources.take(todo["row"])
        columns = zip(
            entries(rows["source"]), entries(rows["mask"]), todo["known_content"].to_pylist(), strict=True
        )
        return Part(
            part_path(workspace.root, name),
            list(map(Original._make, columns)),
            settings,
            options.decode_timeout,
            locks,
        )

    jobs = (job(*part) for part in parts)
    decoded = 0
    rejects: list[tuple[str, str]] = []
    with (
        progress("resize", sum(stop - start for _, start, stop in parts)) as advance,
        closing(map_parts(resize_part, jobs, options.workers, options.executor, risky=True)) as results,
    ):
        for number, outcomes in results:
            name, start, stop = parts[number]
            rows = sources.take(plan.todo["row"][start:stop])
            write_receipt(workspace, name, rows, outcomes)
            decoded += sum("decoded" in outcome for outcome in outcomes)
            rejects += [
                (rows["path"][i].as_py(), outcome["reason"])
                for i, outcome in enumerate(outcomes)
                if outcome.get("decoded") is False
            ]
            _check_rejects(rejects, limit)
            advance(len(outcomes))
    return decoded


def _check_rejects(rejects: Sequence[tuple[str, str]], limit: int) -> None:
    if len(rejects) > limit:
        raise PrepError(
            f"More than {counted(limit, 'file')} cannot be used, among them {_examples(rejects)}; mend them, "
            "or raise --max-rejects to go on without them (finished work is kept)."
        )


def _examples(rows: Sequence[tuple[str, str]]) -> str:
    """A file for each of the commonest reasons."""
    first = {reason: path for path, reason in sorted(rows, reverse=True)}
    commonest = [reason for reason, _ in Counter(reason for _, reason in sorted(rows)).most_common(3)]
    return ", ".join(f"{first[reason]} ({reason})" for reason in commonest)


def _commit(
    workspace: Workspace,
    plan: Plan,
    settings: PixelSettings,
    options: ResizeOptions,
    limit: int,
    decoded: int,
) -> ResizeSummary:
    outcomes = Receipts.load(workspace, settings, options.decode_timeout).look_up(plan.versions())
    if outcomes["decoded"].null_count != plan.versions().null_count:
        raise PrepError(f"Parts have vanished from {workspace.root}; run the same command again.")
    table = _verdicts(plan.listed(), outcomes, options.min_size)

    def reasons(chosen: pa.ChunkedArray) -> list[tuple[str, str]]:
        rows = table.select(["path", "reason"]).filter(chosen)
        return list(zip(rows["path"].to_pylist(), rows["reason"].to_pylist(), strict=True))

    is_kept = pc.equal(table["status"], KEPT)
    rejects = reasons(pc.equal(table["status"], REJECTED))
    # Many dangling links mean a disk that is not mounted, so they count against the limit too.
    dangling = reasons(pc.equal(pc.struct_field(plan.rows["source"], "kind"), DANGLING))
    dangling = [(path, reason) for path, reason in dangling if "link" in reason]
    _check_rejects([*rejects, *dangling], limit)
    if not pc.any(is_kept).as_py():
        raise PrepError(
            f"No image is left, see {_examples(reasons(pc.invert(is_kept)))}; mend that and run again."
        )

    kept = table.filter(is_kept)
    resized = pc.any(
        pc.or_(
            pc.not_equal(kept["width"], kept["original_width"]),
            pc.not_equal(kept["height"], kept["original_height"]),
        )
    ).as_py()
    facts = plan.facts if resized else dataclasses.replace(plan.facts, pixel_annotations=[])
    builds = sorted(pc.unique(outcomes["build"].filter(is_kept)).to_pylist())
    recorded = {**dataclasses.asdict(settings), "min_size": options.min_size, "imaging": builds}
    workspace.commit("resize", recorded, {"rows": table}, dataclasses.asdict(facts))
    discard_frozen(workspace)
    remove_unused(workspace, outcomes)
    shutil.rmtree(spool_folder(workspace), ignore_errors=True)

    warnings = reasons(pc.and_(is_kept, pc.is_valid(table["reason"])))
    for what, rows in (
        ("Rejected %s", rejects),
        ("Filtered %s", dangling),
        ("Kept %s with a warning", warnings),
    ):
        if rows:
            log.warning(
                what + ", such as %s; `prep list` shows all.", counted(len(rows), "file"), _examples(rows)
            )
    if facts.pixel_annotations:
        log.warning(
            "Any pixel coordinates in %s refer to the originals, not the resized images; rescale them with "
            "original_width and original_height in KEY.json, or use --size 0.",
            some(facts.pixel_annotations, 8),
        )
    given = Counter(
        {row["values"]: row["counts"] for row in pc.value_counts(kept["given_split"]).to_pylist()}
    )
    return ResizeSummary(
        images=len(table),
        kept=len(kept),
        rejected=len(rejects),
        filtered=len(table) - len(kept) - len(rejects),
        decoded=decoded,
        warnings=len(warnings),
        unlabelled=kept["labels"].null_count,
        classes=facts.classes,
        given_splits={name: given[name] for name in ("train", "val", "test") if given[name]},
        columns=facts.kept_columns,
        skipped=plan.skipped,
        original_bytes=pc.sum(kept["original_bytes"]).as_py(),
        stored_bytes=pc.sum(kept["length"]).as_py(),
    )


def _verdicts(listed: pa.Table, outcomes: pa.Table, min_size: int) -> pa.Table:
    """Resize's table: the listed rows with what decoding found."""
    rejected = pc.invert(outcomes["decoded"]).fill_null(False)
    shorter = pc.min_element_wise(outcomes["original_width"], outcomes["original_height"])
    small = pc.less(shorter, min_size).fill_null(False)
    both = pc.binary_join_element_wise(outcomes["reason"], listed["reason"], "; ")
    reason = pc.coalesce(both, outcomes["reason"], listed["reason"])
    columns = {
        **{name: listed[name] for name in listed.column_names},
        "status": pc.if_else(rejected, REJECTED, pc.if_else(small, FILTERED, listed["status"])),
        "reason": pc.if_else(small, f"smaller than --min-size {min_size}", reason),
        **{name: outcomes[name] for name in STORED.names},
    }
    return pa.table(columns)
