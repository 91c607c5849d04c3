"""Looking through what the user passed as a dataset: subsets, unions and their own classes."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import ConcatDataset, Subset

from loaders.base import StoredDataset
from loaders.fields import Catalogue
from loaders.fields.base import Kind, Place
from loaders.order.hashing import Integers
from loaders.order.ordered import Selection
from loaders.read.stored import StoredSplit
from prep.format import TRAIN


class Union(ConcatDataset[Any]):
    """What a loader needs to know of a `Mix`."""

    field_classes: Mapping[str, Sequence[str]]
    weights: Sequence[float] | None

    def __getitem__(self, index: int) -> Any:
        nest = self._nest
        if not -nest.size <= index < nest.size:
            raise IndexError(f"Index {index} is outside the {nest.size} samples of {self!r}.")
        (number,), (inner,), (shown,) = (places.tolist() for places in nest.locate(np.array([index])))
        leaf = nest.leaves[number]
        return leaf.dataset._sample(inner, leaf.catalogue, shown)

    @cached_property
    def _nest(self) -> "Nest":
        return Nest.of(self)


_BYPASSED = (StoredDataset.__getitem__, ConcatDataset.__getitem__, Union.__getitem__)


class Leaf(NamedTuple):
    """One of our datasets, and its fields with the class ids that they have in the whole."""

    dataset: StoredDataset
    catalogue: Catalogue


class Places(NamedTuple):
    """Where samples lie."""

    leaves: Integers
    indices: Integers
    """In their leaves."""
    shown: Integers
    """As the field `index`: in the outermost mix, or else in their leaves."""


@dataclass(frozen=True, eq=False)
class Nest:
    """A map-style dataset, as the innermost one and the indices of it that are in use."""

    base: Any
    size: int
    selection: Selection | None
    parts: tuple["Nest", ...]
    """Of a `ConcatDataset` or a `Mix`."""
    union: Union | None
    """The outermost mix around it, whose class ids hold."""

    @classmethod
    def of(cls, dataset: Any, union: Union | None = None) -> "Nest":
        base, indices = dataset, None
        while type(base) is Subset:
            chosen = np.asarray(base.indices, np.int64).copy()  # the user may change theirs
            base, indices = base.dataset, chosen if indices is None else chosen[indices]
        selection = None if indices is None else Selection(indices, len(base), len(dataset.dataset))
        union = base if union is None and isinstance(base, Union) else union
        parts = (
            tuple(cls.of(part, union) for part in base.datasets) if isinstance(base, ConcatDataset) else ()
        )
        return cls(base, len(dataset), selection, parts, union)

    @property
    def indices(self) -> Integers | None:
        return self.selection.indices if self.selection else None

    def inner(self, indices: Integers) -> Integers:
        """Where these samples stand in the innermost dataset."""
        return self.selection.indices[indices] if self.selection else indices

    def walk(self) -> Iterator["Nest"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def is_like(self, other: "Nest") -> bool:
        """Whether both have the same samples of the same objects."""
        return (
            (self.base is other.base and self.size == other.size and len(self.parts) == len(other.parts))
            and np.array_equal(np.asarray(self.indices), np.asarray(other.indices))
            and all(map(Nest.is_like, self.parts, other.parts))
        )

    @property
    def stored(self) -> StoredSplit | None:
        return self.base._stored if isinstance(self.base, StoredDataset) else None

    @cached_property
    def leaves(self) -> list[Leaf]:
        if self.stored is None:
            return [leaf for part in self.parts for leaf in part.leaves]
        own = self.base._catalogue
        return [Leaf(self.base, own if self.union is None else own.renumbered(self.union.field_classes))]

    @cached_property
    def has_records(self) -> bool:
        """Whether samples may be built from records, bypassing `__getitem__`."""
        return all(type(nest.base).__getitem__ in _BYPASSED for nest in self.walk()) and bool(self.fields)

    @cached_property
    def fields(self) -> Mapping[Place, Kind] | None:
        """What every sample holds, unless they differ or the user's own `__getitem__` decides that."""
        if not all(type(nest.base).__getitem__ in _BYPASSED for nest in self.walk() if not nest.parts):
            return None
        each = [leaf.catalogue.pick(leaf.dataset.fields) for leaf in self.leaves]
        forms = {tuple((place, field.name, field.form) for place, field in one.items()) for one in each}
        return each[0] if len(forms) == 1 else None

    def locate(self, indices: Integers) -> Places:
        """Of a nest that holds only our datasets."""
        inner, total = self.inner(indices), len(self.base)
        if len(outside := inner[(inner < -total) | (inner >= total)]):
            raise IndexError(f"Index {outside[0]} is outside the {total} samples of {self.base!r}.")
        inner = inner % max(total, 1)
        found, first_leaf = Places(np.zeros_like(inner), inner.copy(), inner.copy()), 0
        for part, start in self.placed_parts():
            if (here := (start <= inner) & (inner < start + part.size)).any():
                own = part.locate(inner[here] - start)
                found.leaves[here], found.indices[here] = first_leaf + own.leaves, own.indices
                if self.base is not self.union:
                    found.shown[here] = own.shown
            first_leaf += len(part.leaves)
        return found

    def placed_parts(self) -> list[tuple["Nest", int]]:
        starts = [0, *self.base.cumulative_sizes[:-1]] if self.parts else []
        return list(zip(self.parts, starts, strict=True))

    @property
    def is_train(self) -> bool:
        """Splits that were mixed with a train split are for training too."""
        if self.parts:
            return (any if isinstance(self.base, Union) else all)(part.is_train for part in self.parts)
        return self.stored is not None and self.stored.split == TRAIN

    @property
    def split(self) -> str:
        return " + ".join(sorted({leaf.dataset.split for leaf in self.leaves}))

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
        for part, start in self.placed_parts():
            own = None if chosen is None else chosen[(start <= chosen) & (chosen < start + part.size)] - start
            part.check_labelled(own)
