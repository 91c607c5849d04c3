"""Resize, deduplicate, split and shard an image dataset, once.

Each command is also a function, with the flags as keyword arguments::

    prep.resize("photos/", "work/", size=256)
    prep.dedupe("work/")
    prep.split("work/", group_by="patient_id")
    prep.shard("work/", "data/")

The functions are imported on first use, so that `prep --help` and `loaders` pay for none of them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from prep.errors import PrepError, UsageError

if TYPE_CHECKING:
    from prep.commands.audit import audit
    from prep.commands.dedupe import dedupe
    from prep.commands.diff import diff
    from prep.commands.erase import erase
    from prep.commands.listing import list_rows
    from prep.commands.report import report
    from prep.commands.resize import resize
    from prep.commands.review.stage import review
    from prep.commands.run import run
    from prep.commands.shard import shard
    from prep.commands.split import split
    from prep.commands.verify import verify
    from prep.stages.split.placing.crossval import BalancedGroupKFold

__all__ = [
    "BalancedGroupKFold",
    "PrepError",
    "UsageError",
    "audit",
    "dedupe",
    "diff",
    "erase",
    "list_rows",
    "report",
    "resize",
    "review",
    "run",
    "shard",
    "split",
    "verify",
]

_HOMES = {
    "BalancedGroupKFold": "prep.stages.split.placing.crossval",
    "audit": "prep.commands.audit",
    "dedupe": "prep.commands.dedupe",
    "diff": "prep.commands.diff",
    "erase": "prep.commands.erase",
    "list_rows": "prep.commands.listing",
    "report": "prep.commands.report",
    "resize": "prep.commands.resize",
    "review": "prep.commands.review.stage",
    "run": "prep.commands.run",
    "shard": "prep.commands.shard",
    "split": "prep.commands.split",
    "verify": "prep.commands.verify",
}

if not TYPE_CHECKING:  # or type checkers would accept any name

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'prep' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__():
        return __all__
