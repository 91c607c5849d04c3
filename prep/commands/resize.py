"""`prep resize`, and its dry run."""

from prep.commands.dryrun.overloads import takes_dry_run
from prep.commands.dryrun.summary import DryRunSummary
from prep.commands.public import remembering
from prep.executors.tasks import TaskSummary
from prep.options.resize import ResizeOptions
from prep.stages.resize.stage import run_resize
from prep.stages.resize.summary import ResizeSummary


@remembering
@takes_dry_run(ResizeOptions)
def resize(options: ResizeOptions) -> ResizeSummary | TaskSummary | DryRunSummary:
    """Decode, resize and pack the images of `source` into the workspace `work`, as `prep resize` does."""
    if options.dry_run:
        from prep.commands.dryrun.stage import dry_run  # late, as it loads every stage

        return dry_run(options)
    return run_resize(options)
