"""Errors meant for the user: one sentence with the file, the cause and the remedy.

Each takes its message as the only argument, so that it survives the trip back from a worker.
"""

from prep.text import without_secrets


class PrepError(Exception):
    """The work cannot be done as asked. The command exits with status 1."""

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))


class UsageError(PrepError, ValueError):
    """An option is wrong whatever the data. The command exits with status 2."""
