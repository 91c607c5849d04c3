"""Where a loader is in training: the only thing about it that changes.

The cursor moves as a batch is handed over, since workers run ahead and cannot count. It turns to the
next epoch with the last batch, since trainers take `len` batches and never ask for more.
"""

import logging
import operator
from dataclasses import replace
from typing import Any

from loaders.samplers import epoch_keeper
from loaders.schedule import Cursor

log = logging.getLogger(__name__)


class Progress:
    """A cursor, kept in step with the epoch of the user's sampler.

    Attributes:
        starts: How often the current epoch has been begun.
    """

    def __init__(self, sampler: Any) -> None:
        self._sampler = epoch_keeper(sampler)
        self._cursor = Cursor()
        self._resuming = False
        self._resumed_at = 0  # the offset of a loaded state, for as long as a restart would lose it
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
        if not self._resuming:
            if self._resumed_at:
                log.warning(
                    "Epoch %d was resumed at position %d, but a second iter() starts it from the top, so "
                    "samples repeat; look at a batch before load_state_dict, or load the state again.",
                    cursor.epoch,
                    self._resumed_at,
                )
            self._cursor, self._resumed_at = replace(cursor, offset=0, drawn=""), 0
        self._resuming = False
        self.starts += 1
        self._ticket += 1
        return self._ticket

    def record(self, deals: tuple[tuple[int, int], ...], drawn: str) -> None:
        """Keep what a resumed run has to know of the epoch that has just begun."""
        self._cursor = replace(self._cursor, deals=deals, drawn=drawn)

    def advance(self, ticket: int, offset: int) -> None:
        if ticket == self._ticket:
            self._cursor = replace(self._cursor, offset=offset)

    def complete(self, ticket: int) -> None:
        if ticket == self._ticket:
            self.turn_to(self._cursor.epoch + 1)

    def turn_to(self, epoch: int) -> None:
        self._cursor = replace(self._cursor, epoch=epoch, offset=0, drawn="")
        self._resuming, self._resumed_at, self.starts = False, 0, 0
        self._ticket += 1
        if self._sampler is not None:
            self._sampler.set_epoch(epoch)

    def resume_at(self, cursor: Cursor) -> None:
        self.turn_to(cursor.epoch)
        self._cursor, self._resuming, self._resumed_at = cursor, True, cursor.offset
