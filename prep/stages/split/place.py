"""Give every sample its place: its own, its group's, or the one that restores the balance."""

import numpy as np

from prep.stages.split.arrays import Ints, Mask, highest, look_up
from prep.stages.split.balance import balance
from prep.stages.split.links import Links, throughout
from prep.stages.split.mend import admit, outranked
from prep.stages.split.model import TEST, TRAIN, VAL, Earlier, Placement, Samples, Settings


def place(samples: Samples, earlier: Earlier, settings: Settings) -> Placement:
    """A pure function of its arguments, which leaves no group and no cluster in two places."""
    shares = settings.shares(samples.given)
    links = samples.links.without_clusters(samples.placeholder).apart(samples.for_prediction)
    # Given train is not final, as val or the folds may yet be cut from it.
    held_out = samples.given > (VAL if settings.folds else TRAIN)
    fixed = np.where(held_out, settings.place(samples.given), earlier.places)
    open_places = settings.train_places + (bool(shares[VAL]) if (samples.given >= 0).any() else 2)

    losers = outranked(links, fixed)
    claims = _claims(links, fixed, losers, earlier.claims, open_places)
    inherited, refused = admit(links, claims, fixed < 0, open_places)
    places, leaks = np.maximum(fixed, inherited), losers | refused

    keep = settings.on_leak == "keep"
    if keep:
        in_train = links.highest(np.where(places < settings.train_places, places, -1))
        places = np.where(refused, look_up(in_train, links.codes).max(axis=0), places)
    groups = links.apart(leaks).groups()
    places = _fill(samples, groups, places, leaks, shares, settings)
    places, strays = _gather_placeholders(samples, places, leaks, fixed >= 0, open_places)
    leaks |= strays
    return Placement(places, leaks, leaks & (not keep), links.groups() if keep else groups, shares)


def _claims(links: Links, places: Ints, losers: Mask, remembered: Ints, open_places: int) -> Ints:
    """The place that each link belongs to."""
    claims = np.full(links.count, -1)
    # The source alone says who is in its held-out splits, so an id that has left one is free again.
    claims[: len(remembered)] = np.where(remembered < open_places, remembered, -1)
    # A link whose samples are all withheld admits nobody.
    claims[links.highest(np.where(losers, places, -1)) >= 0] = open_places
    standing = links.highest(np.where(losers, -1, places))
    return np.where(standing >= 0, standing, claims)


def _fill(
    samples: Samples,
    groups: Ints,
    places: Ints,
    leaks: Mask,
    shares: tuple[float, float, float],
    settings: Settings,
) -> Ints:
    """Balance the free groups over the splits, and then those of train over the folds."""
    takes_part = ~leaks | (settings.on_leak == "keep")
    rows = np.flatnonzero(samples.kept & takes_part)
    split_seed, fold_seed = np.random.SeedSequence(settings.seed).spawn(2)
    bound = np.where(leaks & (places < 0), TRAIN, settings.split_of(places))
    splits = balance(groups[rows], samples.classes[rows], shares, split_seed, bound[rows])
    chosen = np.full(len(places), -1)
    chosen[rows] = settings.place(splits)
    if settings.folds:
        rows = rows[splits == TRAIN]
        folds = settings.fold_of(places[rows])
        chosen[rows] = balance(groups[rows], samples.classes[rows], [1] * settings.folds, fold_seed, folds)
    # Dropped copies follow their group.
    return np.where((places < 0) & takes_part, throughout(groups, chosen), places)


def _gather_placeholders(
    samples: Samples, places: Ints, leaks: Mask, fixed: Mask, open_places: int
) -> tuple[Ints, Mask]:
    """A placeholder joins no groups, yet its kept copies must lie in one place: find those that do not.

    That place is the highest that a copy had already, or else the lowest that one has now.
    """
    copies = samples.placeholder & samples.kept & ~leaks & ~samples.for_prediction
    clusters = np.where(copies, samples.links.codes[-1], -1)

    def top(values: Ints) -> Ints:
        return look_up(highest(clusters, values, samples.links.count), clusters)

    ceiling = places.max(initial=TEST)
    before = top(np.where(fixed, places, -1))
    home = np.where(before >= 0, before, ceiling - top(ceiling - places))
    # A new copy with no declared id is tied to nothing else.
    loose = copies & ~fixed & (samples.links.codes[:-1] < 0).all(axis=0)
    places = np.where(loose & (home < open_places), home, places)
    return places, copies & (places != home)
