"""Which seed a loader has.

    `seed=`, or a loaded state    that one
    neither, in one process       drawn from torch's generator, as a DataLoader's is
    neither, among ranks          one that each rank works out alone, whatever its own generator holds

The last follows from the seed of the latest earlier loader of the same data that was trained on. So a loader
that is built anew brings a new order, also after a resume, and one that a single rank builds or peeks at
does not set that rank apart.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from weakref import WeakSet

import torch

from loaders.order.hashing import Purpose, root_key
from loaders.order.progress import Pass, free_peeks, tick
from loaders.order.ranks import Ranks

_LIMIT = 2**48  # every JSON reader holds this exactly


@dataclass
class _History:
    """The loaders of some data on one rank, by their serial numbers."""

    trained: list[tuple[int, int]] = field(default_factory=list)
    """Each with its seed."""
    peeked: dict[int, tuple[Pass, int]] = field(default_factory=dict)
    """Since the last of those, each with its latest pass and that one's seed."""


_histories: defaultdict[tuple[Hashable, int, Ranks], _History] = defaultdict(_History)
_unused: WeakSet["Seed"] = WeakSet()


class Seed:
    """A loader's seed. One that was not given is open until it is first used.

    Args:
        subject: Equal for loaders that one seed would give one order.
        is_alone: Whether this is the only process, as far as is known yet.
    """

    def __init__(
        self, given: int | None, generator: torch.Generator | None, subject: Hashable, *, is_alone: bool
    ) -> None:
        self.given = self._fixed = given
        self._subject, self._serial = subject, tick()
        self._first = 0  # among ranks
        self._beside: set[int] = set()  # the seeds of loaders that go side by side with this one
        self._own: int | None = None
        self._drawn: tuple[int, int] | None = None  # with torch's seed at the time
        self._place = self._trained_before = 0
        if generator is not None:
            self._fixed = generator.initial_seed() if _is_freshly_seeded(generator) else None
            self._first, self._own = _derived(generator.initial_seed(), 0), _draw(generator)
        elif given is None:
            self._drawn = (_draw(torch.default_generator), torch.initial_seed()) if is_alone else None
            self._place = sum(other._subject == subject for other in _unused)
            _unused.add(self)

    def value(self, ranks: Ranks) -> int:
        if self._fixed is not None:
            return self._fixed
        if ranks.world_size == 1:
            return self._from_torch() if self._own is None else self._own
        history = self._history(ranks)
        earlier = [seed for serial, seed in history.trained if serial < self._serial]
        value = earlier[-1] if earlier else self._first
        while value in earlier or value in self._beside:
            value = _derived(value, 0)
        peeks = sum(serial < self._serial for serial in history.peeked) - free_peeks(ranks)
        return _derived(value, peeks) if peeks > 0 else value

    def use(self, ranks: Ranks) -> int:
        """The value, which `torch.manual_seed` no longer changes."""
        _unused.discard(self)
        value = self.value(ranks)
        if ranks.world_size == 1:
            self._own = value
        return value

    def begin(self, ranks: Ranks, own: Pass, made: int) -> int:
        """The value for a new pass, whose iterator was made at that tick."""
        if self._fixed is None and ranks.world_size > 1:
            history = self._history(ranks)
            history.peeked.pop(self._serial, None)
            self._beside = {seed for other, seed in history.peeked.values() if other.is_beside(made)}
            history.peeked[self._serial] = own, self.value(ranks)
            self._trained_before = len(history.trained)
        return self.use(ranks)

    def train(self, value: int, ranks: Ranks) -> bool:
        """Keep the value of a pass that is more than a peek. False if another loader took it meanwhile."""
        if self._fixed is not None or ranks.world_size == 1:
            return True
        history = self._history(ranks)
        is_own = all(value != taken for _, taken in history.trained[self._trained_before :])
        history.trained.append((self._serial, value))
        history.peeked.clear()
        self._fixed = value
        return is_own

    def adopt(self, value: int, ranks: Ranks) -> None:
        """Go on with the seed of a saved state."""
        if self.given is None and ranks.world_size > 1:
            self._fixed = None
            self.train(value, ranks)
        self._fixed = value

    def _history(self, ranks: Ranks) -> _History:
        return _histories[self._subject, self._first, ranks]

    def _from_torch(self) -> int:
        """What was drawn when the loader was built, unless torch has been seeded since.

        Nothing is drawn later than that, or a peek or a resumed run would shift the model's random numbers.
        """
        drawn, under = self._drawn or (0, None)
        if under == torch.initial_seed() and not _is_freshly_seeded(torch.default_generator):
            return drawn
        return _derived(torch.initial_seed(), self._place)


def _draw(generator: torch.Generator) -> int:
    return int(torch.randint(_LIMIT, (), generator=generator, device=generator.device))


def _derived(seed: int, number: int) -> int:
    return int(root_key(seed, Purpose.LOADER, number).item()) % _LIMIT


def _is_freshly_seeded(generator: torch.Generator) -> bool:
    fresh = torch.Generator(generator.device).manual_seed(generator.initial_seed())
    return fresh.get_state().equal(generator.get_state())
