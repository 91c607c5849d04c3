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
    from prep.stages.audit import audit
    from prep.stages.dedupe import dedupe
    from prep.stages.listing import list_rows
    from prep.stages.report import report
    from prep.stages.resize.stage import resize
    from prep.stages.run import run
    from prep.stages.shard.stage import shard
    from prep.stages.split import split
    from prep.stages.split.crossval import BalancedGroupKFold
    from prep.stages.verify import verify

__all__ = [
    "BalancedGroupKFold",
    "PrepError",
    "UsageError",
    "audit",
    "dedupe",
    "list_rows",
    "report",
    "resize",
    "run",
    "shard",
    "split",
    "verify",
]

_HOMES = {
    "BalancedGroupKFold": "prep.stages.split.crossval",
    "audit": "prep.stages.audit",
    "dedupe": "prep.stages.dedupe",
    "list_rows": "prep.stages.listing",
    "report": "prep.stages.report",
    "resize": "prep.stages.resize.stage",
    "run": "prep.stages.run",
    "shard": "prep.stages.shard.stage",
    "split": "prep.stages.split",
    "verify": "prep.stages.verify",
}

if not TYPE_CHECKING:  # or type checkers would accept any name
    # `report` is both a function and a subpackage. Python binds a subpackage's name here on its first import
    # only, so get that over with, and leave the name to the function.
    import_module("prep.report")
    globals().pop("report", None)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'prep' has no attribute {name!r}")
        found = getattr(import_module(_HOMES[name]), name)
        if name in ("resize", "dedupe", "split", "shard"):
            found = import_module("prep.commands").public(found)
        globals()[name] = found
        return found

    def __dir__():
        return __all__
