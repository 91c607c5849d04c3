"""Looking through what the user passed as a dataset: `Subset`s, subclasses and other people's classes."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Subset

from loaders.dataset import ShardDataset
from loaders.hashing import Integers, Keys
from loaders.order import Strata
from loaders.samples import FOR_A_BATCH
from loaders.schedule import Step
from loaders.stored import StoredSplit


@dataclass(frozen=True, eq=False)
class View:
    """A map-style dataset, as the innermost one and the indices of it that are in use."""

    base: Any
    indices: Integers | None
    size: int
    whole: int
    """The size of what the outermost `Subset` was taken from."""

    @classmethod
    def of(cls, dataset: Any) -> "View":
        parent: Any = dataset.dataset if type(dataset) is Subset else dataset
        indices = None
        while type(dataset) is Subset:
            chosen = np.asarray(dataset.indices, np.int64).copy()  # the user may change theirs
            indices = chosen if indices is None else chosen[indices]
            dataset = dataset.dataset
        return cls(dataset, indices, len(dataset if indices is None else indices), len(parent))

    def __len__(self) -> int:
        return self.size

    def check_unchanged(self, dataset: Any) -> None:
        """Raise `ValueError` if the dataset that this was made of now has other samples."""
        for part in self.shard_datasets():
            part._stored.reader.check_index()
        now = View.of(dataset)
        same = now.base is self.base and now.size == self.size
        if not same or not np.array_equal(np.asarray(now.indices), np.asarray(self.indices)):
            raise ValueError(
                f"The samples of this {type(dataset).__name__} have changed since its loader was built "
                f"({self.size:,} then, {now.size:,} now): build a new ShardLoader after each change."
            )

    @property
    def stored(self) -> StoredSplit | None:
        return self.base._stored if isinstance(self.base, ShardDataset) else None

    @property
    def has_records(self) -> bool:
        """Whether samples may be built from records, bypassing `__getitem__`."""
        return type(self.base).__getitem__ is ShardDataset.__getitem__

    @property
    def is_train(self) -> bool:
        if isinstance(self.base, ConcatDataset):
            return all(View.of(part).is_train for part in self.base.datasets)
        return self.stored is not None and self.stored.split == "train"

    @property
    def split(self) -> str:
        return " + ".join(sorted({dataset.split for dataset in self.shard_datasets()}))

    @property
    def fields(self) -> tuple[str, ...] | None:
        """What a sample holds, unless the user's own `__getitem__` decides that."""
        if isinstance(self.base, ConcatDataset):
            found = {View.of(part).fields for part in self.base.datasets}
            return found.pop() if len(found) == 1 else None
        return self.base.fields if self.has_records else None

    def check_labelled(self, chosen: Integers | None = None) -> None:
        """Raise `ValueError` if these samples, or all, would bring a target of -1 that nobody asked for."""
        if self.indices is not None:
            chosen = self.indices if chosen is None else self.indices[chosen]
        if isinstance(self.base, ShardDataset):
            self.base._check_labelled(chosen)
        elif isinstance(self.base, ConcatDataset):
            starts = [0, *self.base.cumulative_sizes]
            for part, (start, stop) in zip(self.base.datasets, pairwise(starts), strict=True):
                inside = None if chosen is None else chosen[(start <= chosen) & (chosen < stop)] - start
                View.of(part).check_labelled(inside)

    @property
    def identity(self) -> str:
        if self.stored is not None:
            name = self.stored.identity
        elif isinstance(self.base, ConcatDataset):
            name = " + ".join(View.of(part).identity for part in self.base.datasets)
        else:
            name = f"{type(self.base).__name__} of {len(self.base)}"
        if self.indices is None:
            return name
        return f"{name} subset {hashlib.sha256(self.indices.astype('<i8').tobytes()).hexdigest()[:12]}"

    def shard_datasets(self) -> list[ShardDataset]:
        if isinstance(self.base, ConcatDataset):
            return [dataset for part in self.base.datasets for dataset in View.of(part).shard_datasets()]
        return [] if self.stored is None else [self.base]

    def read(self, step: Step) -> tuple[Sequence[Any], Keys]:
        indices, seeds = step.indices, step.seeds
        if len(indices) == 0:
            indices, seeds = np.zeros(1, np.int64), np.zeros(1, np.uint64)
        chosen = (indices if self.indices is None else self.indices[indices]).tolist()
        if self.stored is not None:
            self.stored.reader.check_index()
            self.stored.fetched = step.fetched
        if self.has_records:
            return [self.base._stored.record(index) for index in chosen], seeds
        return [partial(self._sample, index) for index in chosen], seeds

    def _sample(self, index: int) -> Any:
        token = FOR_A_BATCH.set(True)
        try:
            return self.base[index]
        finally:
            FOR_A_BATCH.reset(token)

    def strata(self, *, overlapping: bool) -> Strata:
        """The samples by class. Those without any class form one more stratum.

        A multi-label sample is in all of its classes if `overlapping`, or else in the rarest.
        """
        samples, classes = self._memberships()
        if not len(samples):
            raise ValueError(f"Sampling by class needs labels, and {self.base!r} has none.")
        if not overlapping and (samples[1:] == samples[:-1]).any():
            rarest_first = np.lexsort((np.bincount(classes)[classes], samples))
            samples, firsts = np.unique(samples[rarest_first], return_index=True)
            classes = classes[rarest_first[firsts]]
        rest = np.flatnonzero(np.bincount(samples, minlength=len(self)) == 0)
        return Strata.of(np.append(samples, rest), np.append(classes, np.full(len(rest), -1)))

    def _memberships(self) -> tuple[Integers, Integers]:
        if self.stored is not None:
            samples, classes = self.stored.memberships()
        elif isinstance(self.base, ConcatDataset):
            parts = [View.of(part)._memberships() for part in self.base.datasets]
            starts = [0, *self.base.cumulative_sizes]
            samples = np.concatenate([part[0] + start for part, start in zip(parts, starts, strict=False)])
            classes = np.concatenate([part[1] for part in parts])
        else:
            classes = np.asarray(getattr(self.base, "targets", ()), np.int64)
            if classes.shape != (len(self.base),):
                raise ValueError(f"Sampling by class needs {type(self.base).__name__}.targets, an id each.")
            samples = np.arange(len(classes))
        if self.indices is None:
            return samples, classes
        chosen = self.indices % len(self.base)
        firsts = np.searchsorted(samples, chosen)
        counts = np.searchsorted(samples, chosen, side="right") - firsts
        pairs = np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
        return np.repeat(np.arange(len(chosen)), counts), classes[pairs]
