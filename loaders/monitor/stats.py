"""How the time of a training loop divides between waiting for data and everything else.

The loader sees two moments of each step: the loop asks for a batch, and it gets one.

    asks       gets      asks    gets      asks    gets      asks    gets
      |-start-up-|warm-up--|-wait--|--model--|-wait--|--model--|-wait--|  validation, a checkpoint, ...
                           |      step       |      step       |

The first batch pays for starting workers and compiling the model, and after the last one the loop does
other things. So a step is counted once another batch has followed it, and the first is left out.
"""

import math
from dataclasses import asdict, dataclass
from time import perf_counter, thread_time
from typing import Any, NamedTuple

import torch


@dataclass(frozen=True)
class LoaderStats:
    """One rank's steps in one epoch, but for the first and the latest. Rates are NaN until there is one.

    Attributes:
        steps, images: What was timed.
        wait_seconds: From asking for a batch to getting it, summed.
        model_seconds: From getting a batch to asking for the next, summed. Work that the loop has only
            queued on a GPU is not in it.
        startup_seconds: The wait for the epoch's first batch, which is in no other figure.
    """

    steps: int = 0
    images: int = 0
    wait_seconds: float = 0.0
    model_seconds: float = 0.0
    startup_seconds: float = 0.0

    @property
    def images_per_second(self) -> float:
        return self._per_second(self.images)

    @property
    def model_share(self) -> float:
        """The share of each step left to the model, from 0 to 1."""
        return self._per_second(self.model_seconds)

    def as_dict(self, prefix: str = "") -> dict[str, float]:
        """Every figure by its name, for a metrics logger."""
        rates = {"images_per_second": self.images_per_second, "model_share": self.model_share}
        return {prefix + name: value for name, value in {**rates, **asdict(self)}.items()}

    def __str__(self) -> str:
        if not self.steps:
            return "no step timed yet: that takes three batches of an epoch"
        step = (self.wait_seconds + self.model_seconds) / self.steps
        return (
            f"{self.images_per_second:,.{0 if self.images_per_second >= 10 else 1}f} images/s, "
            f"{self.model_share:.0%} of each {_duration(step)} step left to the model, "
            f"{_duration(self.wait_seconds)} waiting for data in {self.steps:,} step{'s' * (self.steps > 1)} "
            f"(start-up {_duration(self.startup_seconds)})"
        )

    def _per_second(self, amount: float) -> float:
        seconds = self.wait_seconds + self.model_seconds
        return amount / seconds if seconds else math.nan


def _duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:,.1f} s"
    return f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"


class TimedStep(NamedTuple):
    images: int
    values: int
    """The numbers in the batch's tensors."""
    wait_seconds: float
    model_seconds: float
    cpu_seconds: float
    """How much of `model_seconds` the loop's thread was computing."""


def plus(stats: LoaderStats, step: TimedStep) -> LoaderStats:
    return LoaderStats(
        stats.steps + 1,
        stats.images + step.images,
        stats.wait_seconds + step.wait_seconds,
        stats.model_seconds + step.model_seconds,
        stats.startup_seconds,
    )


class Stopwatch:
    """Times one iterator, from the moment that it is made."""

    def __init__(self) -> None:
        self.stats = LoaderStats()
        self._batches = 0
        self._since = perf_counter()
        self._held = (0, 0, 0.0)  # the images, values and wait of the batch that the loop has
        self._cpu = 0.0  # as it stood when the loop got it
        self._finished: TimedStep | None = None

    def gets(self, images: int, batch: Any) -> TimedStep | None:
        """The loop gets a batch. Returns the step before, if that counts."""
        wait = self._lap()
        self._batches += 1
        self._held = (images, _values(batch), wait)
        self._cpu = thread_time()
        if self._batches == 1:
            self.stats = LoaderStats(startup_seconds=wait)
        elif self._finished is not None:
            self.stats = plus(self.stats, self._finished)
        return self._finished

    def asks(self) -> None:
        """The loop asks for another."""
        model = self._lap()
        if self._batches > 1:
            self._finished = TimedStep(*self._held, model, thread_time() - self._cpu)

    def _lap(self) -> float:
        before, self._since = self._since, perf_counter()
        return self._since - before


def _values(batch: Any) -> int:
    parts = (
        batch.values() if isinstance(batch, dict) else batch if isinstance(batch, list | tuple) else [batch]
    )
    return sum(part.numel() for part in parts if isinstance(part, torch.Tensor))
