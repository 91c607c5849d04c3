"""Errors meant for the user: one sentence with the file, the cause and the remedy.

Each takes its message as the only argument, so that it survives the trip back from a worker.
"""


class PrepError(Exception):
    """The work cannot be done as asked. The command exits with status 1."""


class UsageError(PrepError, ValueError):
    """An option is wrong whatever the data. The command exits with status 2."""
