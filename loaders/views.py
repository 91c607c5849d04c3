"""Looking through what the user passed as a dataset: `Subset`s, subclasses and other people's classes."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Subset

from loaders.dataset import ShardDataset
from loaders.fields.base import Kind
from loaders.order.hashing import Integers
from loaders.order.ordered import Selection
from loaders.order.orders import Strata, spread
from loaders.read.stored import StoredSplit
from prep.format import TRAIN


@dataclass(frozen=True, eq=False)
class View:
    """A map-style dataset, as the innermost one and the indices of it that are in use."""

    base: Any
    size: int
    selection: Selection | None
    parts: tuple["View", ...]
    """Of a `ConcatDataset`."""

    @classmethod
    def of(cls, dataset: Any) -> "View":
        base, indices = dataset, None
        while type(base) is Subset:
            chosen = np.asarray(base.indices, np.int64).copy()  # the user may change theirs
            base, indices = base.dataset, chosen if indices is None else chosen[indices]
        selection = None if indices is None else Selection(indices, len(base), len(dataset.dataset))
        parts = tuple(map(cls.of, base.datasets)) if isinstance(base, ConcatDataset) else ()
        return cls(base, len(dataset), selection, parts)

    @property
    def indices(self) -> Integers | None:
        return self.selection.indices if self.selection else None

    def inner(self, indices: Integers) -> Integers:
        """Where these samples stand in the innermost dataset."""
        return self.selection.indices[indices] if self.selection else indices

    @property
    def stored(self) -> StoredSplit | None:
        return self.base._stored if isinstance(self.base, ShardDataset) else None

    @property
    def has_records(self) -> bool:
        """Whether samples may be built from records, bypassing `__getitem__`."""
        return type(self.base).__getitem__ is ShardDataset.__getitem__

    @property
    def shard_datasets(self) -> list[ShardDataset]:
        if self.stored is not None:
            return [self.base]
        return [dataset for part in self.parts for dataset in part.shard_datasets]

    @property
    def is_train(self) -> bool:
        if self.parts:
            return all(part.is_train for part in self.parts)
        return self.stored is not None and self.stored.split == TRAIN

    @property
    def split(self) -> str:
        return " + ".join(sorted({dataset.split for dataset in self.shard_datasets}))

    @property
    def fields(self) -> Sequence[Kind] | None:
        """What a sample holds, unless the user's own `__getitem__` decides that."""
        if not self.parts:
            return self.base._catalogue.pick(self.base.fields) if self.has_records else None
        names = {tuple(field.name for field in part.fields or ()) for part in self.parts}
        return self.parts[0].fields if len(names) == 1 else None

    @property
    def identity(self) -> str:
        if self.stored is not None:
            name = self.stored.identity
        elif self.parts:
            name = " + ".join(part.identity for part in self.parts)
        else:
            name = f"{type(self.base).__name__} of {len(self.base)}"
        if self.indices is None:
            return name
        return f"{name} subset {hashlib.sha256(self.indices.astype('<i8').tobytes()).hexdigest()[:12]}"

    def check_labelled(self, chosen: Integers | None = None) -> None:
        """Raise `ValueError` if these samples, or all, would bring a target of -1 that nobody asked for."""
        chosen = self.indices if chosen is None else self.inner(chosen)
        if self.stored is not None:
            self.base._check_labelled(chosen)
        for part, start in self._placed_parts():
            own = None if chosen is None else chosen[(start <= chosen) & (chosen < start + part.size)] - start
            part.check_labelled(own)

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
        rest = np.flatnonzero(np.bincount(samples, minlength=self.size) == 0)
        return Strata.of(np.append(samples, rest), np.append(classes, np.full(len(rest), -1)))

    def _placed_parts(self) -> list[tuple["View", int]]:
        starts = [0, *self.base.cumulative_sizes[:-1]] if self.parts else []
        return list(zip(self.parts, starts, strict=True))

    def _memberships(self) -> tuple[Integers, Integers]:
        if self.stored is not None:
            samples, classes = self.base._catalogue.label.memberships(self.stored)
        elif self.parts:
            found = [(*part._memberships(), start) for part, start in self._placed_parts()]
            samples = np.concatenate([own + start for own, _, start in found])
            classes = np.concatenate([own for _, own, _ in found])
        else:
            classes = np.asarray(getattr(self.base, "targets", ()), np.int64)
            if classes.shape != (len(self.base),):
                raise ValueError(f"Sampling by class needs {type(self.base).__name__}.targets, an id each.")
            samples = np.arange(len(classes))
        if self.indices is None:
            return samples, classes
        chosen = self.indices % len(self.base)
        firsts = np.searchsorted(samples, chosen)
        owners, pairs = spread(firsts, np.searchsorted(samples, chosen, side="right") - firsts)
        return owners, classes[pairs]
