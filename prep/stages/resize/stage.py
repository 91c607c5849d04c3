"""Resize: plan the parts, decode them in parallel, and commit one row per input image."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from prep.errors import PrepError
from prep.executors import map_parts
from prep.executors.tasks import TaskSummary, check_none_missing
from prep.format import Schema
from prep.format.storage import check_apart
from prep.images import PixelSettings
from prep.options.base import AnyPath
from prep.options.resize import ResizeOptions
from prep.options.values import read_background, read_reject_limit, read_task, read_window
from prep.progress import progress
from prep.sources.listing import check_exists
from prep.sources.scan import Facts, Purpose
from prep.sources.stores.cells import entries
from prep.stages.resize.changes import Changes, Corrections, changed, changes_for
from prep.stages.resize.commit import check_rejects, commit
from prep.stages.resize.damage import find_damage
from prep.stages.resize.frozen import discard_frozen, obtain_plan
from prep.stages.resize.gather import plan_for, scan_for, without_returned
from prep.stages.resize.part import Following, Original, Part, resize_part
from prep.stages.resize.plan import Plan
from prep.stages.resize.precedent import places_of
from prep.stages.resize.receipts import read_receipt, write_receipt
from prep.stages.resize.settle import settle
from prep.stages.resize.summary import ResizeSummary
from prep.workspace import Workspace
from prep.workspace.history import remember_uses
from prep.workspace.parts import part_path, receipt_path, seems_sound


def run_resize(
    options: ResizeOptions,
    before_decoding: Callable[[pa.Table, Schema, Facts], object] | None = None,
    purpose: Purpose = "publish",
    groups: Sequence[str] = (),
    corrections: Corrections | None = None,
) -> ResizeSummary | TaskSummary:
    """`before_decoding` sees the table of listed images, and may raise to spare the user a long wait.

    `purpose` and `groups` say what is to follow, and so which doubts about the source matter.
    `corrections` are those of dedupe's `--overrides`; without them the last ones stand.
    """
    check_outside_sources(options.work, options)
    workspace = Workspace.create(options.work)
    settings = pixel_settings(options)
    task = read_task(options.task, options.commit_only)
    with workspace.locked(shared=task is not None):
        changes = changes_for(workspace, options, corrections)
        plan = obtain_plan(
            workspace, options, partial(_new_plan, workspace, options, settings, purpose, groups, changes)
        )
        if before_decoding:
            before_decoding(*changed(workspace, plan.listed(), plan.schema, changes), plan.facts)
        mine = [number for number in range(len(plan.parts)) if task is None or task.owns(number)]
        missing = [number for number in mine if not _is_done(workspace, plan.parts[number][0])]
        if options.commit_only:
            check_none_missing("resize", missing, len(plan.parts))
        if plan.parts or task is None:
            workspace.begin("resize")

        limit = read_reject_limit(options.max_rejects, plan.included_in_source())
        decoded = np.zeros(len(plan.rows), bool)

        def decode(plan: Plan, numbers: Sequence[int] | None = None) -> None:
            parts = plan.parts if numbers is None else [plan.parts[number] for number in numbers]
            _decode(workspace, plan, parts, settings, options, limit, decoded)

        try:
            decode(plan, missing)
            if options.task is not None:
                return TaskSummary("resize", options.task, len(mine), len(missing))
            plan = without_returned(workspace, plan, settings, options)
            settled = settle(workspace, plan, settings, options, decode)
            plan, limit = plan.decoded(), limit + plan.rejected_earlier()
            remember_uses(workspace, *places_of(options))
            return commit(workspace, plan, settled, settings, options, limit, int(decoded.sum()), changes)
        except PrepError:
            if task is None:  # the remedy is to change the source, which a frozen listing would not see
                discard_frozen(workspace)
            raise


def check_outside_sources(target: AnyPath, options: ResizeOptions) -> None:
    """Refuse a missing source, and a folder to write that overlaps one."""
    for source in options.sources:
        check_exists(source)
    check_apart(target, options.sources)


def pixel_settings(options: ResizeOptions) -> PixelSettings:
    return PixelSettings(
        size=options.size,
        fit=options.fit,
        encode=options.encode,
        quality=options.quality,
        background=read_background(options.background) or PixelSettings.background,
        window=read_window(options.window),
        ignore_exif=options.ignore_exif,
        max_pixels=options.max_pixels,
    )


def _new_plan(
    workspace: Workspace,
    options: ResizeOptions,
    settings: PixelSettings,
    purpose: Purpose,
    groups: Sequence[str],
    changes: Changes,
) -> Plan:
    found = scan_for(workspace, options, changes, purpose, groups)
    find_damage(workspace)
    return plan_for(workspace, found, settings, options, groups, changes)[0]


def originals(plan: Plan, start: int, stop: int) -> list[Original]:
    """A stretch of the plan's `todo`, in a form that spares the workers from loading Arrow."""
    rows = plan.rows_of(start, stop)
    files = zip(*(entries(rows[column]) for column in plan.files), strict=True)
    known = plan.todo["known_content"][start:stop].to_pylist()
    return [Original._make((own[0], own[1:], content)) for own, content in zip(files, known, strict=True)]


def make_part(
    workspace: Workspace, plan: Plan, name: str, files: list[Original], settings: PixelSettings, timeout: int
) -> Part:
    followers = [
        Following(field.name, field.follower, field.field.extension, tuple(field.place))
        for field in plan.followers
        if field.follower and field.field.extension
    ]
    path, locks = part_path(workspace.root, name), workspace.folder("cache")
    return Part(path, files, followers, settings, plan.conventions, timeout, locks)


def _is_done(workspace: Workspace, part: str) -> bool:
    receipt = read_receipt(receipt_path(workspace.root, part))
    return receipt is not None and seems_sound(workspace.root, part, receipt.rows)


def _decode(
    workspace: Workspace,
    plan: Plan,
    parts: Sequence[tuple[str, int, int]],
    settings: PixelSettings,
    options: ResizeOptions,
    limit: int,
    decoded: NDArray[np.bool_],
) -> None:
    """Do these parts of the plan, and tick the rows of the files that were `decoded`."""
    jobs = (
        make_part(workspace, plan, name, originals(plan, start, stop), settings, options.decode_timeout)
        for name, start, stop in parts
    )
    rejects: list[tuple[str, str]] = []
    with (
        progress("resize", sum(stop - start for _, start, stop in parts)) as advance,
        closing(map_parts(resize_part, jobs, options.workers, options.executor, risky=True)) as results,
    ):
        for number, outcomes in results:
            name, start, stop = parts[number]
            rows = plan.rows_of(start, stop)
            write_receipt(workspace, name, rows, outcomes, [field.place for field in plan.followers])
            decoded[plan.todo["row"][start:stop].to_numpy()] |= ["decoded" in each for each in outcomes]
            rejects += [
                (rows["source"][i]["path"].as_py(), outcome["reason"])
                for i, outcome in enumerate(outcomes)
                if outcome.get("decoded") is False
            ]
            check_rejects(rejects, limit)
            advance(len(outcomes))
