"""The options of `prep diff`."""

from dataclasses import dataclass
from typing import Annotated

from prep.options.base import AnyPath, Flag, Options


@dataclass(frozen=True)
class DiffOptions(Options):
    """List the samples that were added, removed, relabelled, moved or changed from OLD to NEW.

    OLD and NEW are datasets in any format, as folders or URLs. Labels are compared by name. A sample is
    moved if its split or fold differs, and changed if its pixels, mask, text, objects or kept columns do.
    The version before a dataset's last update is in its folder .previous.

    Examples:
      prep diff data/.previous data/
      prep diff s3://bucket/march data/ --json
    """

    old: Annotated[AnyPath, Flag(metavar="OLD")]
    new: Annotated[AnyPath, Flag(metavar="NEW")]
