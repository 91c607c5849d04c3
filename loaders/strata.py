"""A dataset's samples by the labels that they are delivered with, for sampling by class."""

from collections.abc import Hashable, Sequence

import numpy as np
import torch

from loaders.fields import names_in
from loaders.fields.base import LABEL
from loaders.nesting import Leaf, Nest
from loaders.order.hashing import Integers
from loaders.order.orders import Strata, spread
from loaders.order.seeding import preserved, seed_globals

_MOST_SOURCES = 2**20


def by_class(nest: Nest, *, overlapping: bool) -> Strata:
    """Those without any class form one more stratum.

    A multi-label sample is in all of its classes if `overlapping`, or else in the rarest.
    """
    sources: list[Leaf | None] = []
    samples, keys = _memberships(nest, sources)
    if not len(samples):
        raise ValueError(f"Sampling by class needs labels, and {nest.base!r} has none.")
    classes = _delivered(keys, sources)
    if any(leaf and leaf.dataset.target_transform for leaf in sources):  # which may merge a sample's classes
        samples, classes = np.divmod(np.unique(samples * len(keys) + classes), len(keys))
    if not overlapping and (samples[1:] == samples[:-1]).any():
        rarest_first = np.lexsort((np.bincount(classes)[classes], samples))
        samples, firsts = np.unique(samples[rarest_first], return_index=True)
        classes = classes[rarest_first[firsts]]
    rest = np.flatnonzero(np.bincount(samples, minlength=nest.size) == 0)
    return Strata.of(np.append(samples, rest), np.append(classes, np.full(len(rest), -1)))


def _memberships(nest: Nest, sources: list[Leaf | None]) -> tuple[Integers, Integers]:
    """Every (sample, key) pair, by sample. A key holds a class id, and its dataset's place in `sources`."""
    if nest.parts:
        found = [(*_memberships(part, sources), start) for part, start in nest.placed_parts()]
        samples = np.concatenate([own + start for own, _, start in found])
        keys = np.concatenate([own for _, own, _ in found])
    else:
        is_ours = nest.stored is not None and (nest.has_records or "targets" not in vars(nest.base))
        leaf = nest.leaves[0] if is_ours else None
        samples, classes = leaf.catalogue.label.memberships(leaf.dataset._stored) if leaf else _targets(nest)
        keys = classes * _MOST_SOURCES + len(sources)
        sources.append(leaf)
    if nest.indices is None:
        return samples, keys
    chosen = nest.indices % len(nest.base)
    firsts = np.searchsorted(samples, chosen)
    owners, pairs = spread(firsts, np.searchsorted(samples, chosen, side="right") - firsts)
    return owners, keys[pairs]


def _targets(nest: Nest) -> tuple[Integers, Integers]:
    classes = np.asarray(getattr(nest.base, "targets", ()), np.int64)
    if classes.ndim == 2 and len(classes) == len(nest.base):
        samples, classes = np.nonzero(classes > 0)
        return samples, classes
    if classes.shape != (len(nest.base),):
        raise ValueError(f"Sampling by class needs {type(nest.base).__name__}.targets, an id each.")
    return np.arange(len(classes)), classes


def _delivered(keys: Integers, sources: Sequence[Leaf | None]) -> Integers:
    """A number for each label, in the order of the class ids, which saved states depend on."""
    present, places = np.unique(keys, return_inverse=True)
    with preserved():
        seed_globals(0)  # so that ranks agree even on a transform that is random
        labels = [_label(sources[key % _MOST_SOURCES], key // _MOST_SOURCES) for key in present.tolist()]
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    return np.array([numbers[label] for label in labels])[places]


def _label(leaf: Leaf | None, class_id: int) -> Hashable:
    if leaf is None or leaf.dataset.target_transform is None or LABEL not in names_in(leaf.dataset.fields):
        return class_id
    label = leaf.dataset.target_transform(leaf.catalogue.label.of_class(class_id))
    plain = label.tolist() if isinstance(label, torch.Tensor | np.ndarray | np.generic) else label
    return plain if isinstance(plain, int | float) else repr(plain)
