"""The mean and the standard deviation of train's pixels, to normalise with."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from loaders.order.hashing import Integers
from loaders.read.readahead import read_ahead
from loaders.read.stored import StoredSplit
from prep.format import TRAIN

Channels = tuple[float, ...]

_RUNS, _IN_A_RUN = 128, 32


class HasLevels(ABC):
    """Every split answers with train's figures, so that val is normalised alike and lends nothing to them.

    They are exact up to 4,096 images. Beyond that they come from so many, which are always the same ones.
    """

    @abstractmethod
    def _splits(self) -> Sequence[StoredSplit]:
        """Those that it is made of."""

    @property
    def mean(self) -> Channels:
        """Of train's stored pixels: red, green and blue, from 0 to 1."""
        return self._levels[0]

    @property
    def std(self) -> Channels:
        """Their standard deviation about that mean."""
        return self._levels[1]

    @cached_property
    def _levels(self) -> tuple[Channels, Channels]:
        found = map(_train_of, self._splits())
        trains = {train.identity: train for train in found if train is not None and len(train)}
        if not trains:
            raise ValueError(f"{self!r} has no train split: take mean and std from the training data.")
        pixels = [train.column("width") @ train.column("height") for train in trains.values()]
        mean, square = np.average(list(map(_moments, trains.values())), axis=0, weights=pixels)
        std = np.sqrt(np.maximum(square - mean**2, 0))
        return tuple(mean.tolist()), tuple(std.tolist())


def _train_of(stored: StoredSplit) -> StoredSplit | None:
    """A split of its own, since the dataset's may leave out the unlabelled samples."""
    if TRAIN not in stored.reader.manifest.splits:
        return None
    fold = "all" if stored.fold is None else stored.fold
    train = StoredSplit(stored.reader.root, TRAIN, fold, stored.reader.manifest.id)
    train.reader.cache = stored.reader.cache
    return train


def _moments(train: StoredSplit) -> NDArray[Any]:
    """By channel, the mean of the pixels and that of their squares."""
    runs, members = _runs(len(train)), ["image"] if train.reader.is_remote else []
    fetched = read_ahead(train.reader, map(train.rows, runs), members)
    sums, count = np.zeros((2, 3)), 0
    for index, found in zip(np.concatenate(runs).tolist(), fetched, strict=True):
        pixels = train.record(index, found).picture().pixels()
        mean, std = (np.ravel(values) / 255 for values in cv2.meanStdDev(pixels))
        sums += pixels.size * np.array([mean, std**2 + mean**2])
        count += pixels.size
    return sums / count


def _runs(count: int) -> list[Integers]:
    """A shard is stored in shuffled order, so neighbours are a fair sample, and take one request to read."""
    stretches = np.arange(_RUNS + 1) * count // _RUNS
    runs = (np.arange(start, min(stop, start + _IN_A_RUN)) for start, stop in pairwise(stretches))
    return [run for run in runs if len(run)]
