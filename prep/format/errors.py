"""The errors that readers of a dataset raise."""

from prep.errors import PrepError


class ShardError(PrepError):
    """A dataset is missing, damaged, unfinished or of a newer format. The message names the file."""


class VersionError(ShardError):
    """A dataset no longer holds the version that is wanted, as updates have replaced it."""
