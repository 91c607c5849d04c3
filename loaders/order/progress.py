"""Where a loader is in training, and where each new iterator starts.

The cursor moves as a batch is handed over, since workers run ahead and cannot count. It turns to the
next epoch with the last batch, since trainers take `len` batches and never ask for more.

A new pass starts according to what became of the one before it:

    it ended, or was broken off      the next epoch
    it gave one batch: a peek        where that one started, unless peeks keep coming
    it is still under way            a later epoch, as a guest that leaves the cursor to its host
    `set_epoch` or a state followed  where those say

A guest leads if it goes on while its host stands still, since the host may be an iterator that was
merely never dropped. A host that does come back leads again. Iterators that were made before either began,
as by `zip`, go side by side: the first is not taken for a peek.
"""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from loaders.order.ranks import Ranks
from loaders.order.samplers import epoch_keeper
from loaders.order.schedule import Cursor

tick = count().__next__  # tells which of two events in this process came first


def free_peeks(ranks: Ranks) -> int:
    """How many peeks in a row change nothing. Among ranks a few, since one of them may peek alone."""
    return 1 if ranks.world_size == 1 else 3


@dataclass(eq=False)
class Pass:
    """One iterator's way through an epoch."""

    origin: Cursor
    free_peeks: int
    host: "Pass | None" = None
    host_had: int = 0
    """The batches that the host had given when this began."""
    taken: int = 0
    guests: int = 0
    is_peek: bool = True
    is_open: bool = True
    is_complete: bool = False
    began: int = field(default_factory=tick)

    def is_beside(self, made: int) -> bool:
        """Whether an iterator that was made at that tick, and begins now, goes side by side with this."""
        return self.is_open and made < self.began

    @property
    def echoes_host(self) -> bool:
        """Whether the host was taken for a peek at this one's batches, and has gone on with them."""
        host = self.host
        return host is not None and host.is_open and host.origin == self.origin and host.taken == 2


class Progress:
    """A cursor, kept in step with the epoch of the user's sampler.

    Attributes:
        completed: The epochs that have ended.
    """

    def __init__(self, sampler: Any) -> None:
        self._sampler = epoch_keeper(sampler)
        self._cursor = Cursor()
        self._lead: Pass | None = None
        self._again = False  # `set_epoch` has named the lead's epoch
        self._peeks = self._guest_epoch = 0
        self.completed = self._directions = 0
        self._last_direction = (0, 0)  # the epoch that the user named, and `completed` at the time
        self._told = 0  # the epoch that the sampler has unless the user has set another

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
        return min(cursor.epoch, self._after(lead).epoch) if lead else cursor.epoch

    @property
    def milestone(self) -> str:
        """Ranks that share this must be in one epoch: they were sent to the same, and have ended as many."""
        epoch, completed = self._last_direction
        return "first" if self.completed == 1 else f"{self._directions} {epoch} {self.completed - completed}"

    def set_epoch(self, epoch: int) -> None:
        self._follow_sampler()
        lead = self._lead
        if lead is None or lead.origin.epoch != epoch:
            self.resume_at(self._cursor if epoch == self._cursor.epoch else self._top(epoch))
        elif lead.is_complete:
            self.resume_at(lead.origin if lead.is_peek else self._top(epoch))
        else:  # it may be under way, as when Lightning has read ahead
            self._direct(epoch)
            self._again = True
            self._move(self._cursor)

    def resume_at(self, cursor: Cursor) -> None:
        self._follow_sampler()
        self._direct(cursor.epoch)
        self._lead, self._again = None, False
        self._move(cursor)

    def begin(self, ranks: Ranks, made: int) -> Pass:
        origin, lead = self.cursor, self._lead
        if lead is not None:
            if lead.is_open and not self._again:
                return Pass(self._guest_origin(lead, made), free_peeks(ranks), lead, lead.taken)
            origin = self._after(lead)
            self._peeks += lead.is_peek and lead.taken and not self._again
        self._lead, self._again = Pass(origin, free_peeks(ranks)), False
        self._move(origin)
        return self._lead

    @contextmanager
    def sampler_at(self, epoch: int) -> Iterator[None]:
        """Lend the user's sampler to a guest."""
        told = self._told
        self._tell(epoch)
        try:
            yield
        finally:
            self._tell(told)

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

    def close(self, one: Pass) -> None:
        one.is_open = False
        self._follow_sampler()
        if one is self._lead and not one.is_complete:
            self._tell(self._after(one).epoch)  # now, so that it shows if the user names this one again

    def _after(self, lead: Pass) -> Cursor:
        """Where the pass that follows this one starts."""
        if lead.is_peek and (self._again or not lead.taken or self._peeks < lead.free_peeks):
            return lead.origin
        return self._top(lead.origin.epoch + (not self._again))

    def _follow_sampler(self) -> None:
        """Scripts set the epoch on their sampler, not on the loader."""
        epoch = getattr(self._sampler, "epoch", self._told)
        if hasattr(epoch, "__index__") and epoch != self._told:
            self._told = operator.index(epoch)
            self.set_epoch(self._told)

    def _tell(self, epoch: int) -> None:
        if self._sampler is not None and epoch != self._told:
            self._sampler.set_epoch(epoch)
        self._told = epoch

    def _go_on(self, one: Pass) -> None:
        one.is_peek, lead, host = False, self._lead, one.host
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

    def _guest_origin(self, host: Pass, made: int) -> Cursor:
        host.guests += 1
        if host.guests <= host.free_peeks and not host.is_beside(made):
            return host.origin if host.is_peek else self._top(host.origin.epoch + 1)
        self._guest_epoch = max(self._guest_epoch, host.origin.epoch + 1) + 1
        return self._top(self._guest_epoch)

    def _direct(self, epoch: int) -> None:
        self._directions += 1
        self._last_direction, self._peeks = (epoch, self.completed), 0

    def _top(self, epoch: int) -> Cursor:
        return replace(self._cursor, epoch=epoch, offset=0, drawn="")

    def _move(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._tell(cursor.epoch)
