"""What the bench measured, and what that predicts for a model with a given step.

Workers build batches while the model runs, so the slower of the two sets the pace. Without workers they
take turns. Either way the prediction is for a model that leaves the CPUs to the loader.
"""

from dataclasses import dataclass

HEADROOM = 1.2  # training takes some CPU as well, and batches vary
_AS_GOOD = 0.95  # of the best rate: closer than this is noise


@dataclass(frozen=True)
class Setup:
    """What was measured."""

    path: str
    split: str
    images: int
    container: str
    encoding: str
    remote: bool
    stored_side: int
    """The median shorter side."""
    stored_bytes: int
    decoded_bytes: int
    batch_size: int
    transform: str
    """A Python expression."""
    transform_module: str
    """Where its first name is imported from."""
    device: str | None
    cpus: int
    free_memory: int
    needs_fold: bool
    no_kernel: str | None = None
    """Why the reference runs in place of the pixel kernel, if it does."""


@dataclass(frozen=True)
class Costs:
    """Seconds an image on one CPU. For a URL, `read` is the link's pace instead, and takes no worker."""

    read: float
    decode: float
    transform: float
    side: int
    """The shorter side of what the transform gives."""
    output_bytes: int
    remedies: dict[str, float]
    """Decode and transform together, under each change that applies: see `costs.measure_costs`."""


@dataclass(frozen=True)
class Trial:
    workers: int
    images_per_second: float


@dataclass(frozen=True)
class Findings:
    setup: Setup
    costs: Costs
    trials: tuple[Trial, ...]
    """By rising number of workers. At least one has workers."""
    step_ms: float | None

    @property
    def needed(self) -> float | None:
        """The images a second that the model can take."""
        return None if self.step_ms is None else 1000 * self.setup.batch_size / self.step_ms

    @property
    def best(self) -> Trial:
        """The fewest workers that feed the model with headroom, or else are as fast as any."""
        parallel = [trial for trial in self.trials if trial.workers]
        enough = _AS_GOOD * max(trial.images_per_second for trial in parallel)
        if self.needed is not None:
            enough = min(enough, HEADROOM * self.needed)
        return next(trial for trial in parallel if trial.images_per_second >= enough)

    @property
    def keeps_up(self) -> bool:
        return self.needed is not None and self.best.images_per_second >= self.needed

    def batch_ms(self, trial: Trial) -> float:
        return 1000 * self.setup.batch_size / trial.images_per_second

    def utilisation(self, trial: Trial, step_ms: float) -> float:
        """The share of the time that the model would be at work."""
        load = self.batch_ms(trial)
        return step_ms / (max(step_ms, load) if trial.workers else step_ms + load)


def side_to_store(side: int) -> int:
    """The usual stored size for training at `side`, such as 256 for 224."""
    return round(side / 0.875)
