"""What the split stage works on and what it arrives at, as arrays with one entry per row."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array

from prep.options.split import SplitOptions, read_ratios
from prep.stages.split.arrays import Ints, Mask
from prep.stages.split.ids import Ids
from prep.stages.split.links import Links

TRAIN, VAL, TEST = range(3)

_DEFAULT_RATIOS = (0.8, 0.1, 0.1)
_DEFAULT_CARVE = (0.9, 0.1, 0.0)


@dataclass(frozen=True)
class Settings:
    """The options that shape the result, as they are recorded."""

    ratios: tuple[float, float, float] | None = None
    group_by: tuple[str, ...] = ()
    group_pattern: str | None = None
    folds: int | None = None
    seed: int = 0
    on_leak: Literal["withhold", "keep"] | None = None
    ignore_given: bool = False

    @classmethod
    def of(cls, options: SplitOptions) -> "Settings":
        return cls(
            ratios=None if options.ratios is None else read_ratios(options.ratios),
            group_by=tuple(sorted(set(options.group_by))),
            group_pattern=options.group_pattern,
            folds=options.folds,
            seed=options.seed,
            on_leak=options.on_leak,
            ignore_given=options.resplit,
        )

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Settings":
        fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in values.items()}
        return cls(**fields)

    def to_json(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in dataclasses.asdict(self).items()}

    def shares(self, given: Ints) -> tuple[float, float, float]:
        """How the samples that are in no given val or test split are to be divided."""
        train, val, test = self.ratios or _DEFAULT_RATIOS
        if (given < 0).all():
            return (1 - test, 0.0, test) if self.folds else (train, val, test)
        if self.folds or (given == VAL).any():
            return 1.0, 0.0, 0.0
        return (train / (train + val), val / (train + val), 0.0) if self.ratios else _DEFAULT_CARVE

    @property
    def train_places(self) -> int:
        """Places are the folds of train (or train whole), then val, then test."""
        return self.folds or 1

    def place(self, splits: Ints, folds: Ints | int = 0) -> Ints:
        held_out = splits + (self.train_places - 1)
        return np.select([splits > TRAIN, splits == TRAIN], [held_out, np.maximum(folds, 0)], -1)

    def split_of(self, places: Ints) -> Ints:
        return np.where(places < 0, -1, np.maximum(places - (self.train_places - 1), TRAIN))

    def fold_of(self, places: Ints) -> Ints:
        return np.where(places < (self.folds or 0), places, -1)


@dataclass(frozen=True)
class Samples:
    kept: Mask
    """The rows to be split."""
    active: Mask
    """Those and their dropped copies, which still link groups."""
    classes: csr_array
    class_names: list[str]
    ids: list[Ids]
    links: Links
    placeholder: Mask
    given: Ints
    """The split that the source gives each row."""
    for_prediction: Mask
    """The rows of a given test split that lacks the annotations of train."""


@dataclass(frozen=True)
class Earlier:
    """What earlier runs decided."""

    places: Ints
    """For each row."""
    claims: Ints
    """For each link of a declared id, whether or not any of its images are left."""


@dataclass(frozen=True)
class Placement:
    places: Ints
    """A withheld row has a place only if it had one before, or its declared group has."""
    leaks: Mask
    """The rows that would join two places."""
    withheld: Mask
    """The same, or none of them under `--on-leak keep`."""
    groups: Ints
    shares: tuple[float, float, float]
