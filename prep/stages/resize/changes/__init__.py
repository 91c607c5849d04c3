"""Changes to what the source says: other labels and class ids, and a choice of rows.

They are the last step of a resize, a pure function of its table, and they can be undone: the table keeps the
source's own labels beside the changed ones, and a stored image that is not chosen is only set aside. So
changing one's mind decodes nothing. The same step is tried before decoding, to stop early and to decode
only what is chosen.

asked         what the options say, as resize's record holds it
step          the step and its undoing
renames       other names for classes
corrections   the labels of single images
classes       which id each class gets
rows          conditions and limits
masks         other ids in masks

The functions here load the rest only for a run that has changes.
"""

from dataclasses import replace

import pyarrow as pa

from prep.errors import PrepError
from prep.format import Schema
from prep.images import PixelSettings
from prep.options.resize import ResizeOptions
from prep.stages.resize.changes.asked import Changes, Corrections, changes_for, last_corrections
from prep.stages.resize.plan import Plan, replan
from prep.stages.resize.receipts import Receipts
from prep.workspace import Workspace
from prep.workspace.history import class_renames

__all__ = ["Changes", "Corrections", "changed", "changes_for", "correct_stored", "keep_ids", "narrowed"]


def changed(
    workspace: Workspace, table: pa.Table, schema: Schema, changes: Changes
) -> tuple[pa.Table, Schema]:
    """Resize's table, before decoding or after, and its schema, with the changes made."""
    if not changes:
        return table, schema
    from prep.stages.resize.changes import step

    return step.changed(workspace, table, schema, changes)


def narrowed(
    workspace: Workspace,
    plan: Plan,
    changes: Changes,
    receipts: Receipts,
    options: ResizeOptions,
    settings: PixelSettings,
) -> Plan:
    """The plan less what is not chosen and would have to be decoded. Whatever is amiss is said here."""
    if options.mask_ids and "mask" not in plan.schema:
        raise PrepError("--mask-ids finds no masks; give --masks, or --mask-ids none.")
    if not changes:
        return plan
    from prep.stages.resize.changes import classes, step

    if options.classes and not options.layout:
        classes.refuse_unread_folders(plan.rows["path"], plan.schema, changes.asked.class_names)
    foreseen, _ = step.changed(workspace, plan.listed(), plan.schema, changes, warn=True)
    if (rows := step.without_unchosen(plan, foreseen)) is None:
        return plan
    return replan(replace(plan, rows=rows), receipts, plan.conventions, options, settings)


def keep_ids(workspace: Workspace, source: Schema, changes: Changes) -> None:
    """Have the published class ids follow the changes."""
    if changes.asked.renames or changes.asked.classes or class_renames(workspace):
        from prep.stages.resize.changes.classes import follow_with_ids

        follow_with_ids(workspace, source, changes.asked.renames, changes.asked.classes)


def correct_stored(workspace: Workspace, corrections: Corrections) -> None:
    """Make resize's result what it would be with these corrections. The source is not needed."""
    record = workspace.resized()
    if corrections != last_corrections(workspace, record):
        from prep.stages.resize.changes import step

        step.commit_again(workspace, record, corrections)
