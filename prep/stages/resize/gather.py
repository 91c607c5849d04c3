"""What a resize is about: the source less what is erased, and the stored images that it is appended to.

Most runs have neither, and so the code for both is loaded late.
"""

from collections.abc import Sequence
from dataclasses import replace

from prep.columns import position_in
from prep.errors import PrepError
from prep.images import PixelSettings
from prep.options.resize import ResizeOptions
from prep.sources.scan import Purpose, Scan, scan
from prep.stages.resize.changes import Changes, narrowed
from prep.stages.resize.plan import Plan, make_plan, surveys_file
from prep.stages.resize.precedent import precedent_of
from prep.stages.resize.receipts import Receipts, spool_folder
from prep.stages.resize.settle import last_window
from prep.wording import counted, some
from prep.workspace import Record, Workspace
from prep.workspace.history import has_erased


def scan_for(
    workspace: Workspace,
    options: ResizeOptions,
    changes: Changes,
    purpose: Purpose = "publish",
    groups: Sequence[str] = (),
) -> Scan:
    """Read the source as this workspace does."""
    if options.append:
        from prep.stages.resize import append

        if append.last_stored(workspace) and options.has_no_files:
            return append.nothing_new(options, precedent_of(workspace, options))
    precedent, surveys = precedent_of(workspace, options), surveys_file(workspace)
    precedent = replace(precedent, classes=[*precedent.classes, *changes.asked.class_names])
    found = scan(options, spool_folder(workspace), precedent, purpose, groups, surveys=surveys)
    if not has_erased(workspace):
        return found
    from prep.stages.resize import erased

    return erased.by_listing(workspace, found, options, changes.corrections)


def plan_for(
    workspace: Workspace,
    found: Scan,
    settings: PixelSettings,
    options: ResizeOptions,
    groups: Sequence[str],
    changes: Changes,
) -> tuple[Plan, Receipts]:
    """The plan for all the rows that the workspace is to have, and what is known of their files."""
    receipts, record = Receipts.load(workspace, settings, options.decode_timeout), changes.last
    if record and options.append:
        from prep.stages.resize import append

        found, receipts = append.with_stored(workspace, record, found, receipts, settings, options, groups)
    elif record and record.details.get("earlier") and not options.allow_loss:
        _check_none_forgotten(workspace, record, found)
    plan = make_plan(found, receipts, options, settings, last_window(workspace, settings))
    if record and options.append and changes.are_new and not options.allow_loss:
        append.check_choice(workspace, plan, changes)
    return narrowed(workspace, plan, changes, receipts, options, settings), receipts


def without_returned(
    workspace: Workspace, plan: Plan, settings: PixelSettings, options: ResizeOptions
) -> Plan:
    """After decoding: less the files that have turned out to be erased ones under other names."""
    if not has_erased(workspace):
        return plan
    from prep.stages.resize import erased

    return erased.by_content(
        workspace, plan, Receipts.load(workspace, settings, options.decode_timeout), options
    )


def _check_none_forgotten(workspace: Workspace, record: Record, found: Scan) -> None:
    """However few they are, the workspace may be the only place that has them."""
    paths = workspace.table(record, ["path", "digest"]).drop_null()["path"]
    if len(missing := paths.filter(position_in(paths, found.rows["path"]) < 0)):
        raise PrepError(
            f"{workspace.root} has grown by --append, and without it would lose "
            f"{counted(len(missing), 'image')} that SRC does not have ({some(missing[:4].to_pylist())}). "
            "Nothing has changed; give --append to keep them, or --allow-loss."
        )
