"""`prep shard`."""

from prep.commands.public import remembering
from prep.executors.tasks import TaskSummary
from prep.options.base import takes
from prep.options.shard import ShardOptions
from prep.stages.shard.stage import ShardSummary, run_shard


@remembering
@takes(ShardOptions)
def shard(options: ShardOptions) -> ShardSummary | TaskSummary:
    """Write the kept images of the workspace `work` to `out` as shuffled shards, as `prep shard` does."""
    return run_shard(options)
