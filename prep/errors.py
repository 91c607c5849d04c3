"""Errors meant for the user: one sentence with the file, the cause and the remedy.

Each needs no argument but its message, so that it survives the trip back from a worker.
"""

import errno
from collections.abc import Sequence

from prep.text import without_secrets

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
"""The errors of a full disk, which interrupt a command rather than refuse it."""


class PrepError(Exception):
    """The work cannot be done as asked. The command exits with status 1.

    Attributes:
        add: The words with which the same command would go on, if there is one plain way.
        lines: The message, and any lines of detail below it.
    """

    def __init__(self, message: str, *, add: Sequence[str] = (), details: Sequence[str] = ()) -> None:
        self.add, self.lines = tuple(add), tuple(map(without_secrets, (message, *details)))
        super().__init__("\n".join(self.lines))


class UsageError(PrepError, ValueError):
    """An option is wrong whatever the data. The command exits with status 2."""
