"""A dataset's samples by the labels that they are delivered with, for sampling by class."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import torch

from loaders.fields import names_in
from loaders.fields.base import LABEL
from loaders.nesting import Leaf, Nest
from loaders.order.hashing import Integers
from loaders.order.orders import Strata, spread
from loaders.order.seeding import preserved, seed_globals


def by_class(nest: Nest, *, overlapping: bool) -> Strata:
    """Those without any class form one more stratum.

    A multi-label sample is in all of its classes if `overlapping`, or else in the rarest.
    """
    samples, classes = _memberships(nest, {})
    if not len(samples):
        raise ValueError(f"Sampling by class needs labels, and {nest.base!r} has none.")
    if not overlapping and (samples[1:] == samples[:-1]).any():
        rarest_first = np.lexsort((np.bincount(classes)[classes], samples))
        samples, firsts = np.unique(samples[rarest_first], return_index=True)
        classes = classes[rarest_first[firsts]]
    rest = np.flatnonzero(np.bincount(samples, minlength=nest.size) == 0)
    return Strata.of(np.append(samples, rest), np.append(classes, np.full(len(rest), -1)))


def _memberships(nest: Nest, numbers: dict[Hashable, int]) -> tuple[Integers, Integers]:
    """Every (sample, class) pair, by sample. `numbers` stand for the labels that are no plain ids."""
    if nest.parts:
        found = [(*_memberships(part, numbers), start) for part, start in nest.placed_parts()]
        samples = np.concatenate([own + start for own, _, start in found])
        classes = np.concatenate([own for _, own, _ in found])
    elif nest.stored is not None and (nest.has_records or "targets" not in vars(nest.base)):
        samples, classes = _delivered(nest.leaves[0], numbers)
    else:
        classes = np.asarray(getattr(nest.base, "targets", ()), np.int64)
        samples = np.arange(len(classes))
        if classes.ndim == 2 and len(classes) == len(nest.base):
            samples, classes = np.nonzero(classes > 0)
        elif classes.shape != (len(nest.base),):
            raise ValueError(f"Sampling by class needs {type(nest.base).__name__}.targets, an id each.")
    if nest.indices is None:
        return samples, classes
    chosen = nest.indices % len(nest.base)
    firsts = np.searchsorted(samples, chosen)
    owners, pairs = spread(firsts, np.searchsorted(samples, chosen, side="right") - firsts)
    return owners, classes[pairs]


def _delivered(leaf: Leaf, numbers: dict[Hashable, int]) -> tuple[Integers, Integers]:
    """A `target_transform` may merge classes, so each is put through it."""
    label, transform = leaf.catalogue.label, leaf.dataset.target_transform
    samples, classes = label.memberships(leaf.dataset._stored)
    if transform is None or LABEL not in names_in(leaf.dataset.fields):
        return samples, classes
    present, renumbered = np.unique(classes), np.zeros(len(label.classes), np.int64)
    with preserved():
        seed_globals(0)  # so that ranks agree even on a transform that is random
        for number in present.tolist():
            renumbered[number] = _number(transform(label.of_class(number)), numbers)
    pairs = np.unique(np.stack([samples, renumbered[classes]], 1), axis=0)
    return pairs[:, 0], pairs[:, 1]


def _number(label: Any, numbers: dict[Hashable, int]) -> int:
    plain = label.tolist() if isinstance(label, torch.Tensor | np.ndarray | np.generic) else label
    if isinstance(plain, int) and plain >= 0:
        return plain
    return numbers.setdefault(repr(plain), len(numbers))
