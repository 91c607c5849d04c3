"""Where a loader is in training: the only thing about it that changes.

The cursor moves as a batch is handed over, since workers run ahead and cannot count. It turns to the
next epoch with the last batch, since trainers take `len` batches and never ask for more.
"""

import operator
from dataclasses import replace
from typing import Any

from loaders.schedule import Cursor


class Progress:
    """A cursor, kept in step with the epoch of the user's sampler.

    Attributes:
        starts: How often the current epoch has been begun.
    """

    def __init__(self, sampler: Any) -> None:
        while sampler is not None and not hasattr(sampler, "set_epoch"):
            sampler = getattr(sampler, "sampler", None)
        self._sampler = sampler
        self._cursor = Cursor()
        self._resuming = False
        self._ticket = 0  # only the iterator that holds the latest may move the cursor
        self.starts = 0

    @property
    def cursor(self) -> Cursor:
        # Scripts set the epoch on their sampler, not on the loader.
        epoch = getattr(self._sampler, "epoch", self._cursor.epoch)
        if hasattr(epoch, "__index__") and epoch != self._cursor.epoch:
            self.turn_to(operator.index(epoch))
        return self._cursor

    def begin(self) -> int:
        """Start an iterator, from the top of the epoch unless a state was just loaded. Gives its ticket."""
        cursor = self.cursor
        self._cursor = cursor if self._resuming else replace(cursor, offset=0)
        self._resuming = False
        self.starts += 1
        self._ticket += 1
        return self._ticket

    def deal(self, deals: tuple[tuple[int, int], ...]) -> None:
        self._cursor = replace(self._cursor, deals=deals)

    def advance(self, ticket: int, offset: int) -> None:
        if ticket == self._ticket:
            self._cursor = replace(self._cursor, offset=offset)

    def complete(self, ticket: int) -> None:
        if ticket == self._ticket:
            self.turn_to(self._cursor.epoch + 1)

    def turn_to(self, epoch: int) -> None:
        self._cursor = replace(self._cursor, epoch=epoch, offset=0)
        self._resuming, self.starts = False, 0
        self._ticket += 1
        if self._sampler is not None:
            self._sampler.set_epoch(epoch)

    def resume_at(self, cursor: Cursor) -> None:
        self.turn_to(cursor.epoch)
        self._cursor, self._resuming = cursor, True
