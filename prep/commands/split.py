"""`prep split`, of a workspace or of a label table."""

from prep.commands.public import remembering
from prep.options.base import takes
from prep.options.split import SplitOptions
from prep.stages.split.stage import split_workspace
from prep.stages.split.summary import SplitSummary
from prep.stages.split.table.stage import is_table, split_table


@remembering
@takes(SplitOptions)
def split(options: SplitOptions) -> SplitSummary:
    """Split a workspace's images, or with `out`, a label table's rows. `SplitOptions` has the arguments."""
    return split_table(options) if is_table(options) else split_workspace(options)
