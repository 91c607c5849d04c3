"""Where a loader is in training, and where each new iterator starts.

The cursor moves as a batch is handed over, since workers run ahead and cannot count. It turns to the
next epoch with the last batch, since trainers take `len` batches and never ask for more.

A new pass starts according to what became of the one before it:

    it ended, or was broken off      the next epoch
    it gave one batch: a peek        where that one started, unless peeks keep coming
    it is still under way            a later epoch, as a guest that leaves the cursor to its host
    `set_epoch` or a state followed  where those say

A guest leads if it goes on while its host stands still, since the host may be an iterator that was
merely never dropped. A host that does come back leads again.
"""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from loaders.ranks import Ranks
from loaders.samplers import epoch_keeper
from loaders.schedule import Cursor


def free_peeks(ranks: Ranks) -> int:
    """How many peeks in a row change nothing. Among ranks a few, since one of them may peek alone."""
    return 1 if ranks.world_size == 1 else 3


@dataclass(eq=False)
class Pass:
    """One iterator's way through an epoch."""

    origin: Cursor
    host: "Pass | None" = None
    host_had: int = 0
    """The batches that the host had given when this began."""
    taken: int = 0
    guests: int = 0
    is_peek: bool = True
    is_open: bool = True
    is_complete: bool = False


class Progress:
    """A cursor, kept in step with the epoch of the user's sampler.

    Attributes:
        directions: How often the user has said where to go.
        completed: The epochs that have ended since.
    """

    def __init__(self, sampler: Any) -> None:
        self._sampler = epoch_keeper(sampler)
        self._cursor = Cursor()
        self._lead: Pass | None = None
        self._again = False  # `set_epoch` has named the lead's epoch
        self._peeks = self._guest_epoch = 0
        self.directions = self.completed = 0

    @property
    def cursor(self) -> Cursor:
        self._follow_sampler()
        return self._cursor

    def report(self) -> Cursor:
        """The cursor, for the user. A loop that has seen its only batch end the epoch was no peek."""
        if (lead := self._lead) is not None and lead.is_open and lead.is_complete:
            lead.is_peek = False
        return self.cursor

    @property
    def epoch(self) -> int:
        """That of the cursor, unless a peek has taken an epoch's only batch, which is to come again."""
        cursor, lead = self.report(), self._lead
        return lead.origin.epoch if lead and lead.is_peek and not self._peeks else cursor.epoch

    def set_epoch(self, epoch: int) -> None:
        lead = self._lead
        if lead is None or lead.origin.epoch != epoch:
            self.resume_at(self._cursor if epoch == self._cursor.epoch else self._top(epoch))
        elif lead.is_complete:
            self.resume_at(lead.origin if lead.is_peek else self._top(epoch))
        else:  # it may be under way, as when Lightning has read ahead
            self._direct()
            self._again = True
            self._move(self._cursor)

    def resume_at(self, cursor: Cursor) -> None:
        self._direct()
        self._lead, self._again = None, False
        self._move(cursor)

    def begin(self, ranks: Ranks) -> Pass:
        origin, lead = self.cursor, self._lead
        if lead is not None and self._again:
            origin = lead.origin if lead.is_peek else self._top(lead.origin.epoch)
        elif lead is not None and lead.is_open:
            return Pass(self._guest_origin(lead, ranks), lead, lead.taken)
        elif lead is not None:
            self._peeks += lead.is_peek and lead.taken
            is_free = lead.is_peek and (self._peeks <= free_peeks(ranks) or not lead.taken)
            origin = lead.origin if is_free else self._top(lead.origin.epoch + 1)
        self._lead, self._again = Pass(origin), False
        self._move(origin)
        return self._lead

    @contextmanager
    def sampler_at(self, epoch: int) -> Iterator[None]:
        """Lend the user's sampler to a guest."""
        differs = self._sampler is not None and epoch != self._cursor.epoch
        if differs:
            self._sampler.set_epoch(epoch)
        try:
            yield
        finally:
            if differs:
                self._sampler.set_epoch(self._cursor.epoch)

    def advance(self, one: Pass, reached: Cursor, *, is_last: bool) -> None:
        """Count a batch that is about to be handed over."""
        self._follow_sampler()
        one.taken += 1
        if one.taken > 1:
            self._go_on(one)
        if one is self._lead:
            self._move(reached)
        if is_last:
            self._complete(one)

    def exhaust(self, one: Pass) -> None:
        """The caller has asked for more than the epoch holds."""
        if one.is_peek or not one.is_complete:
            self._go_on(one)
            self._complete(one)

    def _follow_sampler(self) -> None:
        """Scripts set the epoch on their sampler, not on the loader."""
        epoch = getattr(self._sampler, "epoch", self._cursor.epoch)
        if hasattr(epoch, "__index__") and epoch != self._cursor.epoch:
            self.set_epoch(operator.index(epoch))

    def _go_on(self, one: Pass) -> None:
        one.is_peek, lead, host = False, self._lead, one.host
        if host is not None and host.is_open and host.origin == one.origin and host.taken == one.taken == 2:
            raise ValueError(
                "Two iterators that begin together on one ShardLoader give the same batches, as the first "
                "is taken for a peek: build a loader for each."
            )
        if lead is not None and lead is host and host.taken == one.host_had:
            self._lead, host.host = one, None
            if host.is_peek or host.is_complete or not host.is_open:
                one.host = None
        elif lead is not None and lead.host is one:
            self._lead = one
        if one is self._lead:
            self._again, self._peeks = False, 0

    def _complete(self, one: Pass) -> None:
        self.completed += one is self._lead and one.host is None and not one.is_complete
        one.is_complete, one.guests = True, 0
        if one is self._lead:
            self._move(self._top(one.origin.epoch + 1))

    def _guest_origin(self, host: Pass, ranks: Ranks) -> Cursor:
        host.guests += 1
        if host.guests <= free_peeks(ranks):
            return host.origin if host.is_peek else self._top(host.origin.epoch + 1)
        self._guest_epoch = max(self._guest_epoch, host.origin.epoch + 1) + 1
        return self._top(self._guest_epoch)

    def _direct(self) -> None:
        self.directions += 1
        self.completed = self._peeks = 0

    def _top(self, epoch: int) -> Cursor:
        return replace(self._cursor, epoch=epoch, offset=0, drawn="")

    def _move(self, cursor: Cursor) -> None:
        before, self._cursor = getattr(self._sampler, "epoch", self._cursor.epoch), cursor
        if self._sampler is not None and before != cursor.epoch:
            self._sampler.set_epoch(cursor.epoch)
