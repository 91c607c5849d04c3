"""The one warning that a loader starves training.

Timed steps are gathered into spells, across epochs since those may be short. A spell is starved if the
loop waits for much of it. It takes two in a row, so one stall is not enough, and a model in the second.
Spells are short at first, so that a trial of a few steps is told, and long once the loader has kept up.
"""

import logging
import shlex
import weakref

from torch.optim.optimizer import register_optimizer_step_post_hook

from loaders.monitor.stats import LoaderStats, TimedStep, plus
from loaders.order.ranks import find_ranks, group_store
from prep.format import without_secrets

log = logging.getLogger("loaders.starvation")  # the name that users silence it by

_STARVED_BELOW = 0.7  # of a step left to the model
_SHORT_SPELL, _LONG_SPELL = (1.0, 2), (5.0, 10)  # the least seconds and steps
# A loop has a model if it is slower than statistics of a batch are, or if it hardly computes, since then it
# waits for an accelerator. A quicker one has to step an optimiser.
_MODEL_SECONDS_A_STEP, _MODEL_SECONDS_A_VALUE, _IDLE_BELOW = 0.01, 1e-8, 0.05


class Watch:
    """Looks at each timed step until it has seen starvation."""

    def __init__(self, workers: int) -> None:
        self._workers, self._least = workers, _SHORT_SPELL
        self._spell, self._steps_with_model, self._starved_spells = LoaderStats(), 0, 0
        self._optimisers: _Optimisers | None = None

    def see(self, step: TimedStep) -> LoaderStats | None:
        """The second starved spell in a row, if this step ends it. Never more than once."""
        if self._starved_spells == 2:
            return None
        spell = self._spell = plus(self._spell, step)
        self._steps_with_model += _has_model(step)
        seconds, steps = self._least
        # Workers deliver in bursts of a batch each, and a spell has to span the waits between them.
        if spell.steps < max(steps, 2 * self._workers) or spell.wait_seconds + spell.model_seconds < seconds:
            return None
        has_model = 2 * self._steps_with_model > spell.steps
        if self._optimisers is not None:
            has_model |= self._optimisers.stop()
        self._spell, self._steps_with_model, self._optimisers = LoaderStats(), 0, None
        if spell.model_share >= _STARVED_BELOW or (self._starved_spells and not has_model):
            self._starved_spells, self._least = 0, _LONG_SPELL
            return None
        self._starved_spells += 1
        if not has_model:
            self._optimisers = _Optimisers()
        return spell if self._starved_spells == 2 else None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_optimisers": None}


class _Optimisers:
    """Notices whether any takes a step. Only for one spell at a time, as a hook changes what is compiled."""

    def __init__(self) -> None:
        stepped = self._stepped = [False]
        hook = register_optimizer_step_post_hook(lambda *_: stepped.__setitem__(0, True))
        self._remove = weakref.finalize(self, hook.remove)

    def stop(self) -> bool:
        self._remove()
        return self._stepped[0]


def _has_model(step: TimedStep) -> bool:
    is_idle = step.cpu_seconds < _IDLE_BELOW * step.model_seconds
    least = max(_MODEL_SECONDS_A_STEP, 0 if is_idle else _MODEL_SECONDS_A_VALUE * step.values)
    return step.model_seconds >= least


def warn(spell: LoaderStats, workers: int, identity: str, stored_at: tuple[str, str] | None) -> None:
    """Log it, unless that falls to another rank. `stored_at` is the root and split of a `ShardDataset`."""
    if not _speaks_for_the_job(identity):
        return
    if stored_at is None:
        remedy = "Try more workers or a cheaper transform, and watch loader.stats"
    else:
        root, split = (without_secrets(word) if word.isprintable() else "..." for word in stored_at)
        command = (
            f"python -m loaders bench {shlex.quote(root)} --split {shlex.quote(split)} "
            f"--batch-size {round(spell.images / spell.steps)} "
            f"--step-ms {max(1, round(1000 * spell.model_seconds / spell.steps))}"
        )
        remedy = f"To find the cause and better settings, run `{command}`"
    log.warning(
        "Training waits for data %.0f%% of the time, at %s images/s with num_workers=%d. %s. "
        "To silence this, set the %r logger to ERROR.",
        100 * (1 - spell.model_share),
        f"{spell.images_per_second:,.0f}",
        workers,
        remedy,
        log.name,
    )


def _speaks_for_the_job(identity: str) -> bool:
    """The first rank to starve does: the others may only be waiting for it, in what looks like the model."""
    ranks = find_ranks()
    if (store := group_store(ranks)) is None:
        return ranks.rank == 0
    return bool(store.add(f"shardprep/{identity}/starved", 1) == 1)
